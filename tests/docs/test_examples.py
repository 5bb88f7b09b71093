"""Each page's commands and Python run in order, as its reader would run them, in a new folder.

The jobs go to the suite's cluster, and buckets are local folders, so no example reaches a host.
"""

import re
import shutil
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import tomli_w

import shardfit
from shardfit import cli
from shardfit.api import demo
from shardfit.synthetic import listings
from shardfit_cluster import Cluster, connection
from tests.docs.manual import PAGES

# The architecture's examples change the package, so test_extending.py runs them on a copy.
RUN = {
    name: page
    for name, page in PAGES.items()
    if page.examples("sh", "console", "python") and name != "architecture"
}
BUCKETS, SCHEDULER = "s3://", "tcp://HOST:8786"
EARLIER_RUNS = "runs/mercari", "runs/week-51"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def earlier_run(inputs, client, cache, tmp_path_factory):
    out, recipe = tmp_path_factory.mktemp("earlier") / "run", inputs / "conf/mercari.toml"
    shardfit.train(inputs / "train.tsv", recipe=recipe, out=out, cache=cache, client=client)
    return out


def check_stays_here(text):
    others = text.replace(BUCKETS, "").replace(f"--scheduler {SCHEDULER}", "")
    assert not re.search(r"://|--(scheduler|cluster)|(scheduler|cluster)=|Client\(", others), text


class Reader:
    """Follows examples in the working folder."""

    def __init__(self, client, monkeypatch, capfd):
        self.scheduler, self.monkeypatch, self.capfd = client.scheduler.address, monkeypatch, capfd
        rows = listings(200)
        frame = rows[["name", "price"]]
        self.names = {
            "client": client,
            "frame": frame,
            "new_rows": frame[:5].drop(columns="price"),
            "X": frame[["name"]],
            "y": frame["price"],
            "listing": rows.drop(columns="price").iloc[0].to_dict(),
        }

    def follow(self, example):
        if example.language == "toml" and example.file:
            Path(example.file).write_text(tomli_w.dumps(example.recipe(Path("conf"))))
        elif example.language == "python":
            check_stays_here(example.text)
            exec(self.made_local(example.text), self.names)
        elif example.language == "console":
            [words], shown = example.commands, example.text.partition("\n")[2]
            assert self.run(words) == (2, shown)
        elif example.language == "sh":
            for words in (words for words in example.commands if words[0] == "shardfit"):
                status, said = self.run([*words, "--rows=100"] if "demo" in words else words)
                assert status == 0, f"{' '.join(words)}\n{said}"
                if "--out" in words:
                    assert Path(self.made_local(words[words.index("--out") + 1])).exists()

    def run(self, words):
        check_stays_here(" ".join(words))
        self.monkeypatch.setattr(sys, "argv", list(map(self.made_local, words)))
        self.capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, self.capfd.readouterr().err.replace(f"{Path.cwd()}/", "")

    def made_local(self, text):
        return text.replace(BUCKETS, f"{Path.cwd()}/s3/").replace(SCHEDULER, self.scheduler)


@pytest.fixture
def reader(inputs, client, cache, tmp_path, monkeypatch, capfd):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    for folder in (tmp_path / "runs", tmp_path / "s3/bucket/runs"):
        folder.mkdir()
        (folder / ".shardfit-cache").symlink_to(cache)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connection, "local_cluster", lambda arguments: nullcontext(client.cluster))
    # These are slow, and other tests cover them.
    monkeypatch.setattr(Cluster, "performance_report", lambda self: "")
    monkeypatch.setattr(connection, "add_dask_pages", lambda: None)
    monkeypatch.setattr(demo, "train", partial(shardfit.train, preset="fast"))
    return Reader(client, monkeypatch, capfd)


@pytest.mark.parametrize("page", RUN.values(), ids=RUN)
def test_the_examples_run(page, reader, request):
    for run in EARLIER_RUNS:
        if run in page.text and not re.search(rf'(--out |out="){run}\b', page.text):
            shutil.copytree(request.getfixturevalue("earlier_run"), run)
    for example in page.examples():
        reader.follow(example)
