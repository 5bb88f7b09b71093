"""A recipe's fitted features, applied alike to a block in training and to one row in use."""

from collections.abc import Mapping

import pyarrow as pa

from shardfit.features.blocks import Views
from shardfit.features.feature import Feature, Rows
from shardfit.storage.place import Place, unnest

STATE_FILE = "features.arrow"


class Featurizer:
    def __init__(self, features: Mapping[str, Feature], folder: Place) -> None:
        states = unnest((folder / STATE_FILE).read_arrays())
        self._views = {name: feature.load(states[name]) for name, feature in features.items()}

    def __call__(self, cleaned: pa.Table) -> Views:
        rows = Rows(cleaned)
        return {name: view(rows) for name, view in self._views.items()}
