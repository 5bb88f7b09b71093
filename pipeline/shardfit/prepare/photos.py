"""The cleaning step that turns photos into numbers."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from shardfit.errors import InputError
from shardfit.metrics import Numbers
from shardfit.prepare.photo_measures import Measures, decode, measure
from shardfit.prepare.photo_net import PhotoNet, load_net
from shardfit.prepare.photo_store import Read, open_photos, stamp
from shardfit.prepare.step import Apply, Context, Step, with_columns
from shardfit.settings import OneOrMore, Role
from shardfit.storage.place import Place
from shardfit.storage.stores import PublicAddress
from shardfit.tables.values import as_text

MISSING, BROKEN = "photos were missing", "photos were broken"
_BATCH = 8
_WEIGHTS = "model.safetensors"


class Photos(Step):
    """Measures the photo that a cell names, in the first `folder` or zip file that has it."""

    step: Literal["photos"]
    columns: OneOrMore[str]
    folder: OneOrMore[PublicAddress] = (".",)
    extension: str = ""
    net: PublicAddress | None = None
    dimensions: int = Field(64, ge=1, le=4_096)

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "text")

    @property
    def makes(self) -> Mapping[str, Role]:
        return {f"{name}_{part}": "number" for name in self.columns for part in self._parts}

    @property
    def _parts(self) -> list[str]:
        embedding = [f"embedding_{at}" for at in range(1, self.dimensions + 1)]
        return [*Measures._fields, *(["confidence", *embedding] if self.net else [])]

    def fingerprint(self, data: Place | None) -> object:
        return [stamp(place) for place in self._folders(data)], self._find_net(data)

    def load(self, number: int, context: Context) -> Apply:
        # Not before there are rows: a run may be opened where its photos are not.
        @cache
        def tools() -> tuple[list[Read], PhotoNet | None]:
            stores = [open_photos(place) for place in self._folders(context.data)]
            net = self._find_net(context.data)
            return stores, load_net(*net) if net else None

        def apply(table: pa.Table) -> pa.Table:
            made = [
                pa.array(numbers)
                for name in dict.fromkeys(self.columns)
                for numbers in self._describe(as_text(table[name]), *tools(), context.counts)
            ]
            return with_columns(table, dict(zip(self.makes, made, strict=True)))

        return apply

    def _describe(
        self, cells: pa.Array, stores: Sequence[Read], net: PhotoNet | None, counts: Counter[str]
    ) -> Numbers:
        """A row for each of the parts, and a column for each cell."""
        names, measures = cells.to_pylist(), len(Measures._fields)
        numbers = np.full((len(self._parts), len(names)), np.nan)
        for start in range(0, len(names), _BATCH):
            crops = {}
            for row, name in enumerate(names[start : start + _BATCH], start):
                if (content := self._read(name.strip(), stores)) is None:
                    counts[MISSING] += 1
                elif (decoded := decode(content)) is None:
                    counts[BROKEN] += 1
                else:
                    numbers[:measures, row] = measure(*decoded)
                    if net and (larger := decode(content, net.side)):
                        crops[row] = net.crop(larger[0])
            if net and crops:
                numbers[measures:, list(crops)] = net.describe([*crops.values()], self.dimensions).T
        return numbers

    def _read(self, name: str, stores: Sequence[Read]) -> bytes | None:
        contents = (read(name + self.extension) for read in stores if name)
        return next((content for content in contents if content is not None), None)

    def _folders(self, data: Place | None) -> list[Place]:
        places = [_beside(data, folder) for folder in self.folder]
        if not (found := [place for place in places if place.exists()]):
            raise InputError(
                f"There is no folder or zip file of photos at {' or '.join(map(str, places))}. "
                "Put the photos there, or change `folder` in the recipe's photos step."
            )
        return found

    def _find_net(self, data: Place | None) -> tuple[str, str] | None:
        """The net's name for timm, and its stamp if it is in a folder."""
        if self.net is None:
            return None
        folder = _beside(data, self.net.removeprefix("local-dir:"))
        if not (folder.is_local and folder.exists()):
            return self.net, ""
        if not (folder / _WEIGHTS).exists():
            raise InputError(f"The net's folder {folder} has no {_WEIGHTS}. Save it in that form.")
        return f"local-dir:{folder.url}", str(stamp(folder, (".json", ".safetensors")))


def _beside(data: Place | None, path: str) -> Place:
    """A recipe's path, which counts from the table's folder, or else from the working one."""
    if data is None or "://" in path or os.path.isabs(path):
        return Place.at(path)
    return data if path == "." else data / path.rstrip("/")
