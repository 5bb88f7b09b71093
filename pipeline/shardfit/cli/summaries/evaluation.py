"""An evaluation, as the command line shows it."""

import sys
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table

from shardfit.scoring.evaluation import Errors, Evaluation

_SEGMENTS_SHOWN = 25
_PIPED_WIDTH = 160


def print_evaluation(result: Evaluation, by: str | None) -> None:
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    for line in _lines(result):
        console.print(line, soft_wrap=True)
    if by is not None:
        console.print(_segments(result, by))
        if (more := len(result.segments) - _SEGMENTS_SHOWN) > 0:
            console.print(f"{more:,} smaller segments are not shown; --json has them all.")


def _lines(result: Evaluation) -> Iterator[str]:
    yield (
        f"{result.metric} {result.score:.4f} on {result.rows:,} rows "
        f"({result.filtered:,} more filtered out, {result.set_aside:,} unreadable)"
    )
    if result.bias is not None:
        yield f"Bias: {result.bias:+,.4g} a row" + (
            "."
            if result.relative_bias is None
            else f", so their sum is off by {result.relative_bias:+.1%}."
        )
    if result.log_bias is not None:
        yield (
            f"In logarithms it is {result.log_bias:+.4f}. A value taken back from logarithms is "
            "near the median, which is below the mean: mind that before adding predictions up."
        )
    seen = {"this run": result.trained_on}
    if other := result.against:
        seen[other.run] = other.trained_on
        yield f"{other.run}: {result.metric} {other.score:.4f}"
        yield (
            f"Difference: {other.difference:+.4f} (95% interval {other.low:+.4f} to "
            f"{other.high:+.4f}): {other.verdict}."
        )
    for run, rows in seen.items():
        if rows:
            yield f"{rows:,} rows were in the table that {run} was trained on, which flatters it."


def _segments(result: Evaluation, by: str) -> Table:
    headings = ["rows", result.metric]
    headings += ["other run", "difference"] if result.against else []
    headings += [] if result.bias is None else ["bias", "of sum"]
    headings += [] if result.log_bias is None else ["in logs"]
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(by, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for name, errors in list(result.segments.items())[:_SEGMENTS_SHOWN]:
        cells = [f"{errors.rows:,}", f"{errors.score:.4f}"]
        if result.against:
            other = result.against.segments.get(name)
            cells += (
                [f"{other.score:.4f}", f"{errors.score - other.score:+.4f}"] if other else ["", ""]
            )
        shown = "".join(c if c.isprintable() else " " for c in name) or "(blank)"
        table.add_row(shown, *cells, *_biases(errors))
    return table


def _biases(errors: Errors) -> list[str]:
    if errors.bias is None:
        return []
    relative = "" if errors.relative_bias is None else f"{errors.relative_bias:+.1%}"
    logs = [] if errors.log_bias is None else [f"{errors.log_bias:+.3f}"]
    return [f"{errors.bias:+,.4g}", relative, *logs]
