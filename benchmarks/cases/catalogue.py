"""The cases of cases.toml."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

TRAIN = "shardfit train DATA --predict test.parquet --out run"
_FILE = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())


@dataclass(frozen=True)
class Case:
    """`before` is not timed. Where a case is `trained`, each side finds a model of its own.

    Models are named after their kind, and read all the `features` unless they say otherwise.
    """

    name: str
    rows: Sequence[int]
    table: str = "listings"
    data: str = "listings.tsv"
    features: str = ""
    models: dict[str, Any] = field(default_factory=dict)
    trained: bool = False
    before: Sequence[str] = ()
    ours: str = ""
    usual: str = "usual train DATA"

    @property
    def command(self) -> str:
        chosen = "--recipe recipe.toml" if self.models else "--target y --preset fast"
        return self.ours or f"{TRAIN} {chosen}"

    def recipe(self, table: pd.DataFrame) -> dict[str, Any]:
        numbers = {"numbers": {"kind": "numbers", "columns": list(table.columns.drop("y"))}}
        features = _FILE["features"].get(self.features, numbers)
        shared = {"inputs": list(features)}
        return {
            "target": "y",
            "metric": "rmse" if pd.api.types.is_numeric_dtype(table.y) else "log_loss",
            "features": features,
            "models": {kind: {"kind": kind} | shared | own for kind, own in self.models.items()},
        }


CASES = {name: Case(name, **keys) for name, keys in _FILE["cases"].items()}
TRAINING = Case("training", [60_000], features="listing", models={"ridge": {}})
