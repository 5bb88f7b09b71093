"""The commands as a user meets them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import tomli_w

import shardfit
from shardfit import synthetic

SHARDFIT = [sys.executable, "-m", "shardfit"]
HEADER = "train_id,name,item_condition_id,category_name,brand_name,price,shipping,item_description"


def table(prices, **lines):
    """A row on each line, from line 2. `line_7="..."` replaces one."""
    rows = [f"{n},item {n % 7},1,A/B,Acme,{price},{n % 2},fine" for n, price in enumerate(prices)]
    return "".join(f"{lines.get(f'line_{n}', row)}\n" for n, row in enumerate([HEADER, *rows], 1))


def prices(rows=100, **replaced):
    return [replaced.get(f"line_{n + 2}", 5 + n % 7) for n in range(rows)]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train_on(command, client, quick_recipe_file):
    """Run `train` on this text, as data.csv, into the folder `run`."""

    def train_on(text, *options, recipe=quick_recipe_file):
        if text is not None:
            Path("data.csv").write_text(text)
        fixed = "--out", "run", "--preset", "fast", "--scheduler", client.scheduler.address
        return command("train", "data.csv", "--recipe", recipe, *fixed, *options)

    return train_on


class TestAsProcesses:
    def test_help_imports_nothing_heavy(self):
        arguments = [sys.executable, "-X", "importtime", "-m", "shardfit", "--help"]
        process = subprocess.run(arguments, capture_output=True, text=True, check=True)

        imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
        assert "typer" in imported
        heavy = "numpy", "pandas", "pyarrow", "numba", "dask", "distributed", "pydantic", "xgboost"
        assert not imported.intersection(heavy)
        assert all(name in process.stdout for name in ("train", "evaluate", "predict", "demo"))

    def test_demo_runs_the_main_job_on_a_cluster_of_its_own(self):
        Path("runs/demo").mkdir(parents=True)
        arguments = [*SHARDFIT, "demo", "--rows", "300", "--workers", "2"]
        process = subprocess.run(arguments, capture_output=True, text=True, check=False)

        assert process.returncode == 0, process.stderr
        run = shardfit.load("runs/demo-2")
        assert {m.kind for m in run.results.models.values()} >= {"ridge", "sgd", "net", "trees"}
        assert f"{run.results.score:.4f}" in process.stdout
        assert "synthetic" in process.stdout.splitlines()[-1]
        assert len(pd.read_csv("runs/demo-2/submission.csv")) == 1_000
        assert "Dashboard: http://127.0.0.1:" in process.stderr
        assert "Warning" not in process.stderr
        assert "Traceback" not in process.stderr

    @pytest.mark.skipif(sys.platform == "win32", reason="It signals a process group.")
    def test_ctrl_c_leaves_no_process_and_no_run(self, listings, quick_recipe):
        endless = {"kind": "net", "inputs": ["text"], "hidden": [16, 8], "epochs": 20_000}
        recipe = quick_recipe(presets={})
        recipe["models"] = {"ridge": recipe["models"]["ridge"], "endless": endless}
        Path("recipe.toml").write_text(tomli_w.dumps(recipe))
        options = "--recipe", "recipe.toml", "--out", "run", "--workers", "2"
        with subprocess.Popen(
            [*SHARDFIT, "train", listings.train, *options],
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell has its background jobs ignore the signal, and children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                assert any("ridge" in line for line in process.stderr)
                started = psutil.Process(process.pid).children(recursive=True)
                os.killpg(process.pid, signal.SIGINT)
                errors = process.communicate(timeout=120)[1]
                _, left = psutil.wait_procs(started, timeout=0)
                left = [each for each in left if not has_ended(each)]
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

        assert len(started) >= 2
        assert not left
        assert process.returncode == 130
        assert "Traceback" not in errors
        assert not Path("run").exists()


def has_ended(process):
    """Whether it ends by itself. An orphan stays a zombie where nothing reaps those."""
    with suppress(psutil.NoSuchProcess):
        for _ in range(300):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        return False
    return True


class TestGoodInput:
    def test_train_ends_with_scores_counts_and_files(self, train_on):
        Path("new.csv").write_text(table(prices(3)))
        done = train_on(table(prices(line_5=0, line_6=0)), "--predict", "new.csv")

        assert done.status == 0
        results = shardfit.load("run").results
        lines = [" ".join(line.split()) for line in done.out.splitlines()]
        ridge = results.models["ridge"]
        assert any(
            line.startswith(f"ridge ridge {ridge.score:.4f} {ridge.weight:.2f}") for line in lines
        )
        assert f"blend {results.score:.4f}" in lines
        assert "Used 98 of 100 rows. 2 failed price > 0." in lines
        assert f"Predictions: {Path('run/submission.csv').resolve()}" in lines

    def test_json_is_all_that_train_prints(self, train_on):
        done = train_on(table(prices()), "--json", "--metric", "mae")
        printed = json.loads(done.out)
        assert (printed["metric"], printed["score"]) == ("mae", shardfit.load("run").results.score)
        assert printed["run"] == str(Path("run").resolve())
        assert "ridge" in done.err

    def test_evaluate(self, command, quick_run, listings):
        expected = quick_run.evaluate(listings.valid, quiet=True)
        plain = command("evaluate", quick_run.place, listings.valid)
        printed = json.loads(command("evaluate", quick_run.place, listings.valid, "--json").out)

        assert plain.out.startswith(f"rmsle {expected.score:.4f} on {expected.rows:,} rows")
        assert (printed["metric"], printed["score"]) == ("rmsle", expected.score)

    def test_predict_writes_a_submission(self, command, quick_run, listings):
        done = command("predict", quick_run.place, listings.test, "--out", "out.csv")

        assert (done.status, done.out) == (0, "Wrote 1,500 predictions to out.csv\n")
        written = pd.read_csv("out.csv")
        assert list(written) == ["test_id", "price"]
        assert list(written["test_id"]) == list(range(100_000, 101_500))
        pd.testing.assert_frame_equal(written, pd.read_csv(f"{quick_run.place}/submission.csv"))


class TestBadInput:
    @pytest.mark.parametrize(
        ("text", "told"),
        [
            (None, ["data.csv"]),
            ("", ["data.csv", "empty"]),
            (table([]), ["data.csv", "no rows"]),
            (table(prices()).replace("brand_name", "brand"), ["data.csv", "'brand_name'"]),
            (table(prices()).replace("price", "cost"), ["data.csv", "'price'"]),
            (table(prices(), line_40="38,cut short"), ["data.csv", "line 40", "cut short"]),
            (table(prices(), line_9='7,"open,1,A,B,5,0,x'), ["data.csv", "line 9", "quote"]),
        ],
        ids=["no file", "empty", "header", "no column", "no target", "short row", "open quote"],
    )
    def test_a_bad_table_gets_one_message_and_leaves_no_run(self, train_on, text, told):
        message = train_on(text).message
        assert all(part in message for part in told), message
        assert not Path("run").exists()

    @pytest.mark.parametrize(
        ("options", "told"),
        [
            (["--metric", "rmlse"], ["--metric", "'rmlse'", "Did you mean"]),
            (["--seed", "-1"], ["--seed", "-1"]),
            (["--workers", "0"], ["--workers", "0"]),
            (["--cache-limit", "lots"], ["--cache-limit", "'lots'"]),
            (["--cache", "run/cache"], ["--cache", "inside the run"]),
            (["--cache", "data.csv"], ["data.csv"]),
            (["--predict", "absent.csv"], ["absent.csv"]),
            (["--recipe", "absent.toml"], ["absent.toml"]),
            (["--preset", "quick"], ["--preset", "'quick'"]),
            (["--out", "data.csv"], ["data.csv is a file"]),
            (["--out", "data.csv/run"], ["data.csv"]),
            (["--out", "nowhere://run"], ["nowhere"]),
            (["--recipe", "nowhere://recipe.toml"], ["nowhere"]),
        ],
        ids=lambda value: " ".join(value[:2]),
    )
    def test_a_bad_option_is_named(self, train_on, options, told):
        message = train_on(table(prices()), *options).message
        assert all(part in message for part in told), message
        assert not Path("run").exists()

    def test_a_bad_table_to_predict_is_found_before_training(self, train_on):
        Path("new.csv").write_text(table(prices(), line_90="88,cut short"))
        done = train_on(table(prices()), "--predict", "new.csv")

        assert "new.csv, line 90" in done.message
        assert "ridge" not in done.err
        assert not Path("run").exists()

    def test_a_failed_prediction_leaves_the_older_file(self, command, quick_run):
        Path("new.csv").write_text(table(prices(), line_90="88,cut short"))
        Path("out.csv").write_text("older")
        before = contents(".")

        assert (
            "line 90" in command("predict", quick_run.place, "new.csv", "--out", "out.csv").message
        )
        assert contents(".") == before

    def test_evaluate_needs_the_target(self, command, quick_run, listings):
        assert "'price'" in command("evaluate", quick_run.place, listings.test).message

    @pytest.mark.parametrize("run", ["absent", ".", "file.txt"])
    def test_what_is_not_a_run_is_told(self, command, listings, run):
        Path("file.txt").write_text("x")
        assert "is not a run" in command("evaluate", run, listings.valid).message


class TestRowsSetAside:
    def test_five_in_a_hundred_are_listed_and_counted(self, train_on):
        bad = {"line_3": "", "line_4": "-2", "line_50": "ask", "line_51": "=1+1", "line_101": "inf"}
        done = train_on(table(prices(**bad)))

        assert "Used 95 of 100 rows. 5 were set aside" in done.out
        listed = pd.read_csv("run/set-aside.csv", dtype=str, keep_default_na=False)
        assert listed[["row", "id", "reason"]].to_numpy().tolist() == [
            ["2", "1", "missing"],
            ["3", "2", "negative"],
            ["49", "48", "not a number"],
            ["50", "49", "not a number"],
            ["100", "99", "not a number"],
        ]
        assert list(listed["value"][2:]) == ["ask", "'=1+1", "inf"]

    def test_six_in_a_hundred_are_an_error_that_shows_the_first(self, train_on):
        # The line break in the first row puts the 30th on line 32.
        bad = {f"line_{line}": "ask" for line in range(31, 37)}
        text = table(prices(**bad), line_2='0,"two\nlines",1,A,B,5,0,x')
        message = train_on(text).message

        assert all(part in message for part in ["6 of 100", "data.csv, line 32", "'ask'"]), message
        assert not Path("run").exists()

    @pytest.fixture
    def lenient(self, quick_recipe):
        Path("lenient.toml").write_text(tomli_w.dumps(quick_recipe(read={"bad_rows": "set_aside"})))
        return "lenient.toml"

    def test_a_recipe_may_set_malformed_rows_aside(self, train_on, lenient):
        done = train_on(table(prices(), line_40="38,cut short"), "--json", recipe=lenient)

        assert json.loads(done.out)["rows"]["set_aside"] == 1
        listed = pd.read_csv("run/set-aside.csv")
        assert listed[["line", "value"]].to_numpy().tolist() == [[40, "38,cut short"]]

    def test_malformed_rows_and_bad_targets_count_together(self, train_on, lenient):
        malformed = {f"line_{line}": "1,cut short" for line in (40, 41, 42)}
        text = table(prices(line_5="ask", line_6="ask", line_7="ask", line_8="ask"), **malformed)
        message = train_on(text, recipe=lenient).message
        assert all(part in message for part in ["7 of 100", "line 5", "'ask'"]), message


class TestNothingIsOverwritten:
    def test_a_finished_run(self, train_on):
        assert train_on(table(prices())).status == 0
        before = contents("run")
        assert "holds a finished run" in train_on(table(prices(60))).message
        assert contents("run") == before

    @pytest.mark.parametrize("name", ["notes.txt", "recipe.toml", "model/mine.bin", ".hidden"])
    def test_a_foreign_folder(self, train_on, name):
        Path("run", name).parent.mkdir(parents=True)
        Path("run", name).write_text("mine")
        assert "didn't make" in train_on(table(prices())).message
        assert contents("run") == {Path("run", name): b"mine"}

    def test_an_empty_folder_is_taken_and_outlasts_a_failure(self, train_on):
        Path("run").mkdir()
        assert "9 usable rows" in train_on(table(prices(9))).message
        assert list(Path("run").iterdir()) == []
        assert train_on(table(prices())).status == 0

    def test_the_table_to_predict(self, command, quick_run):
        synthetic.listings(5).to_csv("new.csv", index=False)
        before = contents(".")
        done = command("predict", quick_run.place, "new.csv", "--out", "./new.csv")
        assert "would lose it" in done.message
        assert contents(".") == before

    def test_a_file_of_the_run(self, command, quick_run, listings):
        out = f"{quick_run.place}/submission.csv"
        done = command("predict", quick_run.place, listings.valid, "--out", out)
        assert "part of a finished run" in done.message


@pytest.mark.parametrize(
    "words",
    [
        "train DATA --target price --out new",
        "evaluate RUN DATA",
        "predict RUN DATA --out new.csv",
        "explain RUN DATA --out new.csv",
        "profile DATA --target price --out new.html",
        "tune DATA --recipe RECIPE --out new.toml",
        "blend RUN copy --out new",
        "demo --rows 100",
    ],
)
def test_every_command_that_computes_takes_a_cluster_profile(
    words, command, quick_run, listings, quick_recipe_file
):
    places = {"DATA": listings.valid, "RUN": quick_run.place, "RECIPE": quick_recipe_file}
    shutil.copytree(quick_run.place.url, "copy")
    Path("odd.toml").write_text('class = "no.Such"')
    arguments = [places.get(word, word) for word in words.split()]

    assert "odd.toml" in command(*arguments, "--cluster", "odd.toml").message
