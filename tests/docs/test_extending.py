"""The architecture's model, feature and metric work once added to a copy of the package."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd

from tests.docs.manual import PAGES, ROOT


def apply_diff(diff, file):
    text = file.read_text(encoding="utf-8")
    for hunk in diff.partition("\n")[2].split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        before, after = ("".join(e[1:] for e in lines if e[0] != other) for other in "+-")
        assert text.count(before) == 1, before
        text = text.replace(before, after)
    file.write_text(text, encoding="utf-8")


def test_a_recipe_trains_with_all_three(inputs, tmp_path):
    page = PAGES["architecture"]
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    for name in ("train.tsv", "test.tsv"):
        shutil.copy(inputs / name, tmp_path)
    for example in page.examples("python", "toml"):
        (tmp_path / example.file).write_text(example.text, encoding="utf-8")
    for example in page.examples("diff"):
        apply_diff(example.text, tmp_path / example.file)
    [[words]] = [example.commands for example in page.examples("sh")]

    finished = subprocess.run(
        [sys.executable, "-m", *words, "--workers=1", "--json"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": f"{tmp_path / 'pipeline'}{os.pathsep}{ROOT / 'cluster'}"},
        capture_output=True,
        text=True,
    )

    assert finished.returncode == 0, finished.stderr
    results = json.loads(finished.stdout)
    assert results["metric"] == "mape"
    assert all(model["score"] < results["baseline"] for model in results["models"].values())
    assert pd.read_csv(f"{results['run']}/submission.csv")["price"].gt(0).all()
