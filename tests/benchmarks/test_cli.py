import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner, Result

from benchmarks import entries
from benchmarks.cli import app
from shardfit.errors import InputError

# Takes shardfit's arguments; `best` crashes, and the other presets answer 20 for every row.
STAND_IN = """
import csv, pathlib, sys
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
print(*sys.argv, file=sys.stderr)
if options["--preset"] == "best":
    sys.exit("out of luck")
rows = csv.reader(open(options["--predict"], newline="", encoding="utf-8"), delimiter="\\t")
run = pathlib.Path(options["--out"])
run.mkdir()
ids = [row[0] for row in rows][1:]
(run / "submission.csv").write_text("id,price\\n" + "".join(f"{id},20\\n" for id in ids))
"""


@pytest.fixture(autouse=True)
def stand_in(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def command(entry: entries.Entry, *paths: Path) -> list[str | Path]:
        preset = entry if entry.name in entries.PRESETS else entries.Entry("fast")
        return [sys.executable, "-c", STAND_IN, *real_command(preset, *paths)[1:]]

    real_command = entries.Entry.command
    monkeypatch.setattr(entries.Entry, "command", command)
    monkeypatch.setitem(entries.PEERS, "winners", ("winners", "json"))
    monkeypatch.setitem(entries.PEERS, "vowpal", ("vowpal", "not_installed"))
    monkeypatch.chdir(tmp_path)


def run(*arguments: object) -> Result:
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def saved() -> dict:
    return json.loads(Path("figures.json").read_text())


def test_compare_reports_every_entry_that_can_run() -> None:
    result = run("compare", "--rows=200", "--repeat=2", "--workers=3", "--json=figures.json")
    assert result.exit_code == 1
    assert "out of luck" in result.stderr
    assert "Skipped: vowpal needs not_installed: pip install" in result.stderr
    assert "200 synthetic listings" in result.stdout
    summary = {row["entry"]: row for row in saved()["summary"]}
    assert list(summary) == ["fast", "balanced", "dask-sgd", "ridge", "winners"]
    assert len(saved()["trials"]) == 10
    assert f"{summary['fast']['rmsle']:.4f}" in result.stdout
    assert "--workers=3" in next(Path("runs").rglob("fast-200-2.log")).read_text()
    assert {path.suffix for path in Path("runs").rglob("*") if path.is_file()} == {".log"}


def test_growth_runs_both_entries_at_every_size(files: tuple[Path, Path]) -> None:
    assert run("growth", *files, "--rows=500", "--json=figures.json").exit_code == 0
    runs = [(row["entry"], row["train_rows"]) for row in saved()["summary"]]
    assert runs == [("balanced", 500), ("winners", 500), ("balanced", 800), ("winners", 800)]


def test_measure_exits_as_its_command_did() -> None:
    result = run("measure", "--json=figures.json", "--", sys.executable, "-c", "exit(7)")
    assert result.exit_code == saved()["measurement"]["exit_status"] == 7
    assert "Private" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("compare train.tsv", "either TRAIN and VALID"),
        ("compare train.tsv valid.tsv", "train.tsv is not"),
        ("compare --rows 200 --only fast,winner", "Did you mean 'winners'"),
        ("compare --rows 200 --only vowpal", "vowpal needs not_installed"),
        ("measure -- no-such-program", "Cannot run 'no-such-program'"),
    ],
)
def test_mistakes_are_explained(arguments: str, complaint: str) -> None:
    with pytest.raises(InputError, match=complaint):
        run(*arguments.split())
