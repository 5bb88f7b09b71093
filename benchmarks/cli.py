"""The benchmark's commands. Results go to standard output, progress to standard error."""

import sys
import time
from dataclasses import asdict
from itertools import product
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Annotated

import rich
import typer
from typer import Argument, Option

from benchmarks import datasets, report
from benchmarks.cases.catalogue import CASES
from benchmarks.cases.running import Bench
from benchmarks.entries import NAMES, Entry
from benchmarks.measurement import measure
from benchmarks.trial import TrialError, run_trial
from shardfit.errors import InputError, suggest

app = typer.Typer(
    help="Time shardfit and its peers as whole processes, one after another.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

LOGS = Path("runs/benchmarks")
TRAIN = Argument(help="Priced listings in Mercari's layout, to train on.")
VALID = Argument(help="Priced listings to predict and score.")
Repeat = Annotated[int, Option(min=1, help="Rounds to run; figures are their medians.")]
Json = Annotated[Path | None, Option("--json", dir_okay=False, help="Also save the figures here.")]
Logs = Annotated[Path, Option(file_okay=False, help="Folder for logs and temporary files.")]
Workers = Annotated[int | None, Option(min=1, help="Passed to shardfit.")]
Passed = Annotated[str | None, Option(help="Passed to shardfit.")]


@app.command()
def compare(
    train: Annotated[Path | None, TRAIN] = None,
    valid: Annotated[Path | None, VALID] = None,
    rows: Annotated[int | None, Option(min=100, help="Generate this many listings.")] = None,
    only: Annotated[list[str] | None, Option(help=f"Any of {','.join(NAMES)}.")] = None,
    repeat: Repeat = 1,
    json_file: Json = None,
    logs: Logs = LOGS,
    workers: Workers = None,
    memory_limit: Passed = None,
    scheduler: Passed = None,
) -> None:
    """Compare the presets and the peers on TRAIN and VALID, or on generated listings."""
    if not (train and valid and not rows) and not (rows and not train):
        raise InputError("Give either TRAIN and VALID, or --rows N to generate listings.")
    options = _options(workers=workers, memory_limit=memory_limit, scheduler=scheduler)
    entries = _entries(",".join(only).split(",") if only else None, options)
    with _scratch(logs) as scratch:
        title = f"{rows:,} synthetic listings" if rows else str(train)
        if rows:
            train, valid = datasets.generate(Path(scratch), rows)
        _race(entries, [train], valid, repeat, logs, json_file, title, report.COMPARISON)


@app.command()
def growth(
    train: Annotated[Path, TRAIN],
    valid: Annotated[Path, VALID],
    rows: Annotated[list[int], Option(min=100, help="A subset's size; give one or more.")],
    seed: Annotated[int, Option(min=0, help="Chooses the subsets.")] = 0,
    repeat: Repeat = 1,
    json_file: Json = None,
    logs: Logs = LOGS,
    workers: Workers = None,
    memory_limit: Passed = None,
    scheduler: Passed = None,
) -> None:
    """Show `balanced` beside the winners' recipe on random subsets of TRAIN, and on all of it."""
    options = _options(workers=workers, memory_limit=memory_limit, scheduler=scheduler)
    entries = _entries(["balanced", "winners"], options)
    with _scratch(logs) as scratch:
        datasets.count_rows(train)  # refuses a bad file before it is sampled
        trains = [*datasets.write_subsets(train, rows, seed, Path(scratch)), train]
        title = f"{train}, subsets of seed {seed}"
        _race(entries, trains, valid, repeat, logs, json_file, title, report.GROWTH)


@app.command()
def cases(
    names: Annotated[list[str] | None, Argument(help=f"Any of {', '.join(CASES)}.")] = None,
    small: Annotated[bool, Option(help="Whether to run the small tables.")] = True,
    large: Annotated[bool, Option(help="Whether to run the large tables.")] = True,
    quarter: Annotated[bool, Option(help="Also time a quarter of each large table.")] = False,
    json_file: Json = None,
    logs: Logs = LOGS,
) -> None:
    """Time each feature beside the usual pandas and scikit-learn way, the worst gaps first."""
    for name in set(names or ()) - CASES.keys():
        raise InputError(f"There is no case {name!r}. {suggest(name, CASES)}")
    results: dict[str, list[report.Figures]] = {"Small tables": [], "Large tables": []}
    failures = []
    with _scratch(logs) as scratch:
        bench = Bench(Path(scratch).resolve(), _new_folder(logs))
        for case in (CASES[name] for name in names or CASES):
            for title, is_wanted, rows in zip(results, (small, large), case.rows, strict=False):
                if not is_wanted:
                    continue
                try:
                    results[title].append(figures := bench.compare(case, rows))
                    if quarter and rows != case.rows[0]:
                        fewer = bench.compare(case, rows // 4, with_usual=False)
                        figures["growth"] = figures["wall_seconds"] / fewer["wall_seconds"]
                    _say(report.line(figures))
                except TrialError as error:
                    failures.append(f"{case.name} failed on {rows:,} rows. {error}")
                    _say(failures[-1])
    for title, found in results.items():
        if ranked := sorted(found, key=lambda figures: figures.get("speed", inf)):
            rich.print(report.table(ranked, report.CASES, title))
    if json_file:
        report.write_json(json_file, results=results, failures=failures)
    _say(f"Logs are in {bench.logs}")
    raise typer.Exit(1 if failures else 0)


@app.command("measure", context_settings={"allow_interspersed_args": False})
def measure_command(command: list[str], json_file: Json = None) -> None:
    """Print the time and peak memory of any command, given after `--`, and exit as it did."""
    try:
        measurement = measure(command)
    except OSError as error:
        raise InputError(f"Cannot run {command[0]!r}: {error.strerror}.") from error
    rich.print(
        report.table([{"entry": Path(command[0]).name, **asdict(measurement)}], report.USAGE)
    )
    if json_file:
        report.write_json(json_file, command=command, measurement=measurement)
    status = measurement.exit_status
    raise typer.Exit(status if status >= 0 else 128 - status)  # a signal, as shells report it


def main() -> None:
    try:
        app(prog_name="python -m benchmarks")
    except InputError as error:
        _say(str(error))
        sys.exit(2)


def _race(
    entries: list[Entry],
    trains: list[Path],
    valid: Path,
    repeat: int,
    logs: Path,
    json_file: Path | None,
    title: str,
    columns: list[str],
) -> None:
    """Run every entry on every training file and report; one failure doesn't stop the rest."""
    rows = {path: datasets.count_rows(path) for path in [*trains, valid]}
    logs = _new_folder(logs)
    trials, failures = [], []
    # Rounds are outermost, so that a machine's slow spell is spread over the entries.
    for turn, train, entry in product(range(1, repeat + 1), trains, entries):
        _say(f"{entry.name} on {rows[train]:,} rows, round {turn} of {repeat}")
        log = logs / f"{entry.name}-{rows[train]}-{turn}.log"
        try:
            trials.append(trial := run_trial(entry, train, rows[train], valid, log))
            _say(f"  RMSLE {trial.rmsle:.4f} in {trial.measurement.wall_seconds:.1f} s")
        except TrialError as error:
            failures.append(f"{entry.name} failed. {error}")
            _say(failures[-1])
    if summary := report.summarise(trials):
        rich.print(report.table(summary, columns, title))
    if json_file:
        report.write_json(
            json_file,
            data=title,
            entries=entries,
            summary=summary,
            trials=trials,
            failures=failures,
        )
    _say(f"Logs are in {logs}")
    raise typer.Exit(1 if failures else 0)


def _entries(names: list[str] | None, shardfit_options: list[str]) -> list[Entry]:
    """Look entries up. A peer without its library is skipped, or refused if asked for by name."""
    entries = []
    for name in dict.fromkeys(names or NAMES):
        entry = Entry(name, shardfit_options)
        if not (reason := entry.why_unavailable()):
            entries.append(entry)
        elif names:
            raise InputError(reason)
        else:
            _say(f"Skipped: {reason}")
    return entries


def _options(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value]


def _scratch(logs: Path) -> TemporaryDirectory[str]:
    logs.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(dir=logs)


def _new_folder(logs: Path) -> Path:
    return Path(mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=logs))


def _say(message: str) -> None:
    typer.echo(message, err=True)
