"""A run as a notebook shows it."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shardfit.serving.run import Run


def html_table(run: "Run") -> str:
    """The models' scores and weights. It has no styles of its own, so it follows the theme."""
    results = run.results
    rows = [("baseline", "", _number(results.baseline, 4), "")]
    rows += [
        (name, model.kind.replace("_", " "), _number(model.score, 4), _number(model.weight, 2))
        for name, model in results.models.items()
    ]
    head = _row("th", ("model", "kind", results.metric, "weight"))
    body = "".join(_row("td", row) for row in rows)
    blend = _row("th", ("blend", "", _number(results.score, 4), ""))
    lines = [
        f"Scores are on {results.rows['held_out']:,} held-out rows ({results.validation}).",
        *results.notes,
        f"Run: {run.place}",
    ]
    notes = "<br>".join(map(escape, lines))
    # Without these classes, text between two dollar signs would be set as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead>{head}</thead><tbody>{body}{blend}</tbody></table><p>{notes}</p></div>"
    )


def _row(tag: str, cells: tuple[str, ...]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"
