"""Fitting one model straight on blocks of given numbers, to compare it with other libraries."""

from dataclasses import dataclass

import numpy as np
import pytest
from pydantic import TypeAdapter

from shardfit.features.blocks import Block, Loaded, write_block
from shardfit.features.sparse import Sparse
from shardfit.models.model import Fitted, Problem, Training
from shardfit.models.registry import AnyModel
from shardfit.prepare.moments import Moments
from shardfit.prepare.target import ClassTarget, NumberTarget
from shardfit.storage.place import Place
from shardfit_cluster import ClusterOptions, Progress, connect


def views_of(rows):
    return {"x": Sparse.from_dense(np.where(rows == 0, np.nan, rows))}


@dataclass(frozen=True)
class Fit:
    fitted: Fitted
    place: Place
    training: Training

    def __call__(self, rows):
        outputs = self.fitted(views_of(rows))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


@pytest.fixture(scope="package")
def fit(client, tmp_path_factory):
    """An integer target is classes. `blocks` is a count, or each block's rows."""
    models = TypeAdapter(AnyModel)

    def fit(settings, rows, target, weights=None, blocks=3, classes=None):
        folder = Place.at(tmp_path_factory.mktemp("fit"))
        weights = np.ones(len(rows)) if weights is None else weights
        if isinstance(blocks, int):
            blocks = np.array_split(np.arange(len(rows)), blocks)
        stored = []
        for number, at in enumerate(blocks):
            loaded = Loaded(views_of(rows[at]), target[at].astype("f4"), weights[at].astype("f4"))
            write_block(folder / number, loaded)
            stored.append(Block(number, 1 + 3 * number // len(blocks), len(at), (folder / number,)))
        kind = NumberTarget("none", Moments.of(target.astype(float)))
        if target.dtype.kind == "i":
            totals = np.bincount(target, weights, classes or 0)
            counts = {str(label): int(total) for label, total in enumerate(totals)}
            kind = ClassTarget(counts, counts)
        model = models.validate_python({"inputs": "x"} | settings)
        widths = {"x": rows.shape[1]}
        training = Training("model", 0, kind, widths, cluster, progress, folder / "scratch")
        model.fit([Problem(tuple(stored), folder / "fitted", is_first=True)], training)
        return Fit(model.load(folder / "fitted", kind), folder / "fitted", training)

    with Progress(True) as progress, connect(ClusterOptions(client=client), progress) as cluster:
        yield fit


@pytest.fixture(scope="package")
def drawn():
    """Sparse positive columns, and a target for each number of outputs."""
    random = np.random.default_rng(0)
    rows = (random.random((600, 12)) * (random.random((600, 12)) < 0.5)).astype("f4")
    number = rows @ (random.normal(size=12) * (np.arange(12) < 8)) + random.normal(0, 0.4, 600)
    number = (number - number.mean()) / number.std()
    return rows, {1: number, 2: (number > 0.3).astype(int), 3: np.digitize(number, [-0.5, 0.6])}
