"""A page of figures and tables, as one HTML file that needs no network."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from shardfit.report.charts import Chart

_SECTION_BYTES = 8_000_000  # with BokehJS, a page stays under 10 MB
_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Bar:
    """A figure in a table, beside a bar that fills `share` of the room. Negative is orange."""

    text: str
    share: float


Cell = str | Bar | dict[str, str]


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold words, and the others figures. A dict is a row's fields."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1


@dataclass(frozen=True)
class Panel:
    """`note` says how to read it."""

    title: str
    content: Chart | Table
    note: str
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    panels: Sequence[Panel]
    lead: str = ""


def render(
    title: str, lead: str, headlines: Sequence[tuple[str, str]], sections: Iterable[Section]
) -> bytes:
    """Sections that would make the page too large are left out, and the page says so."""
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template, shown, left_out, room = (
        environment.get_template("section.html"),
        [],
        0,
        _SECTION_BYTES,
    )
    for section in (each for each in sections if each.panels):
        html = template.render(section=section)
        if (size := len(html.encode(errors="replace"))) > room:
            left_out += 1
        else:
            room -= size
            shown.append((section.title, Markup(html)))
    page = environment.get_template("page.html").render(
        title=title,
        lead=lead,
        headlines=headlines,
        sections=shown,
        left_out=left_out,
        scripts=[Markup(file.read_text("utf-8")) for file in _scripts()],
    )
    return page.encode(errors="replace")


def _scripts() -> list[Path]:
    """BokehJS is found without importing bokeh, which takes as long as the whole report."""
    bokeh = find_spec("bokeh")
    if bokeh is None or bokeh.origin is None:
        raise ModuleNotFoundError("Reports need the package bokeh.", name="bokeh")
    folder = Path(bokeh.origin).parent / "server" / "static" / "js"
    return [folder / "bokeh.min.js", folder / "bokeh-api.min.js", _TEMPLATES / "draw.js"]


def bars(values: Sequence[float], texts: Iterable[str]) -> list[Bar]:
    """Bars on one scale."""
    lengths = [value if math.isfinite(value) else 0 for value in values]
    longest = max(map(abs, lengths), default=0) or 1
    return [Bar(text, length / longest) for length, text in zip(lengths, texts, strict=True)]


def by_column(columns: dict[str, Sequence[Cell]], labels: int = 1) -> Table:
    return Table(list(columns), list(zip(*columns.values(), strict=True)), labels)
