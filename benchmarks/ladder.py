"""Train the ladder, then scikit-learn's linear models on the same features and settings.

python benchmarks/ladder.py TRAIN.tsv
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

import shardfit
from shardfit.cli.summaries.training import print_summary
from shardfit.features.blocks import Block
from shardfit.features.sparse import side_by_side
from shardfit.models.held_out import predictions_file
from shardfit.models.model import Model
from shardfit.models.penalised import Ridge, Svr
from shardfit.models.sgd import Sgd
from shardfit.storage.place import Place

RECIPE = Path(__file__).parents[1] / "conf" / "mercari-ladder.toml"


def peer_of(model: Model) -> Any:
    loss: dict[str, Any]
    match model:
        case Ridge():
            return linear_model.Ridge(model.alpha)
        case Svr():
            loss = {"loss": model.loss, "epsilon": model.epsilon}
            return svm.LinearSVR(**loss, C=1 / (2 * model.alpha), max_iter=5_000, random_state=0)
        case Sgd():
            loss = {"loss": model.loss, "epsilon": model.epsilon, "alpha": model.alpha}
            pace = {"learning_rate": "constant", "eta0": model.rate, "max_iter": model.epochs}
            return linear_model.SGDRegressor(**loss, **pace, average=True, tol=None, random_state=0)
    return None


def stacked(model: Model, files: list[Path]) -> tuple[Any, np.ndarray]:
    blocks = [Block(0, 0, 0, (Place.at(file),)).load() for file in files]
    rows = sparse.vstack([side_by_side(model.select_scaled(block.views)) for block in blocks])
    return rows.astype(np.float64), np.concatenate([block.target for block in blocks])


def main(data: str, folder: Path) -> None:
    run = shardfit.train(data, recipe=RECIPE, out=folder / "run", cache=folder / "cache", workers=2)
    print_summary(run)
    design = run.manifest.design
    files = sorted(file for file in folder.glob("cache/featurize*/*.arrow") if file.stem.isdigit())
    scored = {file.name for file in (run.place / "predictions" / "blend").children()}
    held_out = [f for f in files if predictions_file(run.place, int(f.stem)).name in scored]
    print(f"{'RMSLE':16} shardfit  scikit-learn")
    for name, model in design.recipe.models.items():
        peer = peer_of(model)
        if peer is not None and model.inputs.keys() <= design.recipe.features.keys():
            peer.fit(*stacked(model, [file for file in files if file not in held_out]))
            rows, truth = stacked(model, held_out)
            logs = [np.log1p(design.target.decode(y)) for y in (truth, peer.predict(rows))]
            score = np.sqrt(np.mean((logs[0] - logs[1]) ** 2))
            print(f"{name:16} {run.results.models[name].score:8.4f}  {score:12.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
