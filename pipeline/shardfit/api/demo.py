"""The main job on generated listings, for a first look without any data."""

import tempfile
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Unpack

from shardfit.api.training import train
from shardfit.launch import Where
from shardfit.serving.run import Run
from shardfit.synthetic import write_listings

_ROWS_TO_PRICE = 1_000


def run_demo(rows: int, out: str | None, **where: Unpack[Where]) -> Run:
    """Without `out`, the run goes to the first of runs/demo, runs/demo-2, ... that is free."""
    if out is None:
        names = ("runs/demo" + (f"-{number}" if number > 1 else "") for number in count(1))
        out = next(name for name in names if not Path(name).exists())
    with tempfile.TemporaryDirectory(prefix="shardfit-") as folder:
        priced, unpriced = Path(folder, "synthetic-train.tsv"), Path(folder, "synthetic-test.tsv")
        write_listings(priced, rows)
        write_listings(unpriced, _ROWS_TO_PRICE, seed=1, priced=False)
        recipe = str(files("shardfit") / "demo.toml")
        return train(priced, recipe=recipe, out=out, predict=unpriced, **where)
