"""Numbers and users' text, at a length that suits a page."""

import math


def number(value: float) -> str:
    """About four significant digits, and a dash for what isn't known."""
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e15 else f"{value + 0:.4g}"


def score(value: float) -> str:
    """With its trailing zeros, so that scores line up."""
    return f"{value:#.4g}" if abs(value) < 999.9 else number(value)


def percent(share: float) -> str:
    """A share that isn't quite none or all is never rounded to that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def short(text: str, letters: int = 60) -> str:
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


def value_name(text: str) -> str:
    return short(text) or "(blank)"


def metric_name(metric: str) -> str:
    return metric.replace("_", " ") if metric in ("log_loss", "accuracy") else metric.upper()
