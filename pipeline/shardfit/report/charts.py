"""Charts as plain data, which `draw.js` hands to Bokeh in the browser.

Bokeh's Python models would cost 25 ms a figure, and make a browser draw hundreds at once.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from shardfit.metrics import Numbers
from shardfit.report.wording import number, percent, short

BLUE, ORANGE, GREY = "#2f7ed8", "#e07b1a", "#7a8594"
_BINS = 40
_BANDS = 12
_MOST_POINTS = 200
_MOST_WRITTEN_CELLS = 12
_ROW_PIXELS = 22

Glyph = dict[str, Any]


@dataclass(frozen=True)
class Axis:
    """`log` is log(1 + x), mirrored below zero, so it takes any number.

    `ratio` is the usual log scale, for positive numbers along x. Dates are in days.
    """

    label: str = ""
    kind: Literal["linear", "log", "ratio", "date", "names"] = "linear"
    names: Sequence[str] = ()

    def place(self, values: ArrayLike) -> Numbers:
        numbers = np.asarray(values, np.float64)
        return np.sign(numbers) * np.log1p(np.abs(numbers)) if self.kind == "log" else numbers

    def value_at(self, places: Numbers) -> Numbers:
        return np.sign(places) * np.expm1(np.abs(places)) if self.kind == "log" else places

    def spell(self, value: float) -> str:
        if self.kind == "date" and np.isfinite(value):
            return str(np.datetime64(int(np.floor(value)), "D"))
        return number(value)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    glyphs: list[Glyph] = field(default_factory=list)
    height: int = 280

    def add(
        self, kind: str, style: Mapping[str, Any], tips: Sequence[str] = (), **data: ArrayLike
    ) -> "Chart":
        """Add one of Bokeh's glyphs, with its coordinates in the data's own units."""
        columns: dict[str, Sequence[Any]] = {"tip": list(tips)} if tips else {}
        for name, values in data.items():
            if name in ("x", "x0", "x1", "left", "right"):
                columns[name] = _rounded(self.x.place(values))
            elif name in ("y", "y0", "y1", "y2", "top", "bottom"):
                columns[name] = _rounded(self.y.place(values))
            else:
                columns[name] = np.asarray(values).tolist()
        self.glyphs.append({"kind": kind, "style": style, "data": columns})
        return self

    def diagonal(self, low: float, high: float) -> "Chart":
        style = {"line_color": GREY, "line_dash": "dashed"}
        return self.add("line", style, x=[low, high], y=[low, high])

    def curve(self, x: ArrayLike, y: ArrayLike, tips: Sequence[str], color: str = BLUE) -> "Chart":
        self.add("line", {"line_color": color, "line_width": 2}, x=x, y=y)
        return self.add(
            "scatter", {"color": color, "size": 7 if len(tips) < 50 else 2}, tips, x=x, y=y
        )

    @property
    def spec(self) -> dict[str, Any]:
        return {"x": vars(self.x), "y": vars(self.y), "glyphs": self.glyphs}


def _rounded(places: Numbers) -> list[float | None]:
    """To far less than a pixel, which keeps the page small."""
    known = places[np.isfinite(places)]
    span = (np.ptp(known) or np.abs(known).max()) if len(known) else 0
    digits = 6 + max(0, int(np.log10(np.abs(known).max() / span))) if span else 1
    return [float(f"{x:.{digits}g}") if math.isfinite(x) else None for x in places.tolist()]


def histogram(values: Numbers, axis: Axis) -> Chart:
    """Shares of the known values. A few whole numbers get a bar each."""
    places = axis.place(values[np.isfinite(values)])
    low, high = (places.min(), places.max()) if len(places) else (0, 0)
    if low == high or (high - low < 1e9 and (places == places.round()).all()):
        step = max(np.ceil((high - low + 1) / _BINS), np.spacing(abs(high)) * 4)
        edges = low - 0.5 + step * np.arange((high - low) // step + 2)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    shares = np.histogram(places, edges)[0] / max(1, len(places))
    edges, filled = axis.value_at(edges), shares > 0
    left, right, shares = edges[:-1][filled], edges[1:][filled], shares[filled]
    tips = [
        f"{axis.spell(a)} to {axis.spell(b)}: {percent(share)}"
        for a, b, share in zip(left, right, shares, strict=True)
    ]
    style = {"bottom": 0, "fill_color": BLUE, "line_color": BLUE, "fill_alpha": 0.7}
    chart = Chart(axis, Axis("% of rows"))
    return chart.add("quad", style, tips, left=left, right=right, top=100 * shares)


def bands(values: Numbers, count: int = _BANDS) -> list[np.ndarray]:
    """The positions of the known values, in rising bands of about equal size that keep ties."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return []
    if len(distinct := np.unique(values[known])) <= count:
        return [np.flatnonzero(values == each) for each in distinct]
    edges = np.unique(np.quantile(values[known], np.arange(1, count) / count, method="lower"))
    # A value that fills a band by itself, such as zero, gets one of its own.
    tied = edges[[np.mean(values[known] == edge) >= 1 / count for edge in edges]]
    band = np.searchsorted(edges, values[known]) + np.searchsorted(tied, values[known], "right")
    return [known[band == each] for each in np.unique(band)]


def trend(values: Numbers, target: Numbers, x: Axis, y: Axis, spread: bool = True) -> Chart:
    """The target by band of the values: its median and middle half, or else just its mean."""
    chart, groups = Chart(x, y), bands(np.where(np.isfinite(target), values, np.nan))
    centres = [float(np.median(values[rows])) for rows in groups]
    middles = [float(target[rows].mean()) for rows in groups]
    if spread and groups:
        low, middles, high = np.transpose([np.percentile(target[r], [25, 50, 75]) for r in groups])
        chart.add("varea", {"fill_color": BLUE, "fill_alpha": 0.18}, x=centres, y1=low, y2=high)
    tips = [f"around {x.spell(a)}: {number(b)}" for a, b in zip(centres, middles, strict=True)]
    return chart.curve(centres, middles, tips)


def boxes(groups: Sequence[tuple[str, Numbers]], axis: Axis) -> Chart:
    """For each group: the median, the middle half, and the 5th to the 95th percentile."""
    spreads = [np.percentile(values, [5, 25, 50, 75, 95]) for _, values in groups]
    least, low, middle, high, most = np.reshape(spreads, (-1, 5)).T
    tips = [
        f"{name}: median {number(each[2])}, middle half {number(each[1])} to {number(each[3])}"
        for (name, _), each in zip(groups, spreads, strict=True)
    ]
    y = np.arange(len(groups))
    names = _names("", [name for name, _ in groups])
    chart = Chart(axis, names, height=70 + _ROW_PIXELS * max(3, len(groups)))
    chart.add("segment", {"line_color": GREY}, x0=least, x1=most, y0=y, y1=y)
    box = {"height": 0.6, "fill_color": "#b9d4f3", "line_color": BLUE}
    chart.add("hbar", box, tips, y=y, left=low, right=high)
    median = {"line_color": "#17365d", "line_width": 2}
    return chart.add("segment", median, x0=middle, x1=middle, y0=y - 0.3, y1=y + 0.3)


def heatmap(
    names: Sequence[str], shades: Numbers, texts: list[list[str]], x: str = "", y: str = ""
) -> Chart:
    """A square grid, whose `shades` run from 0 to 1."""
    rows, columns = np.indices(shades.shape).reshape(2, -1)
    written = [text for row in texts for text in row]
    tips = [f"{names[r]} / {names[c]}: {texts[r][c]}" for r, c in zip(rows, columns, strict=True)]
    chart = Chart(_names(x, names), _names(y, names), height=max(300, 130 + 16 * len(names)))
    cell = {"width": 1, "height": 1, "fill_color": BLUE, "line_color": "white"}
    chart.add("rect", cell, tips, x=columns, y=rows, fill_alpha=(0.85 * shades.ravel()).round(2))
    if len(names) <= _MOST_WRITTEN_CELLS:
        font = {"text_align": "center", "text_baseline": "middle", "text_font_size": "11px"}
        chart.add("text", font | {"text_color": "#10151c"}, x=columns, y=rows, text=written)
    return chart


def line(points: Sequence[tuple[float, float]], x: str, y: str) -> Chart:
    kept = points[:: -(len(points) // _MOST_POINTS + 1)][::-1]
    steps, values = np.reshape(kept, (-1, 2)).T
    tips = [f"{x} {number(step)}: {number(value)}" for step, value in kept]
    return Chart(Axis(x), Axis(y), height=220).curve(steps, values, tips)


def _names(label: str, names: Sequence[str]) -> Axis:
    return Axis(label, "names", [short(name, 28) for name in names])
