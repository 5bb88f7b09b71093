"""A folder for a run that its caller gave no place."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self, TypeVar

Owner = TypeVar("Owner")


class TemporaryRun:
    """When the block ends, its cache goes. So does the run, unless it was given an owner."""

    def __enter__(self) -> Self:
        self._root = Path(tempfile.mkdtemp(prefix="shardfit-"))
        self._has_owner = False
        self.folder = self._root / "run"
        return self

    def __exit__(self, *exception: object) -> None:
        beside = [path for path in self._root.iterdir() if path != self.folder]
        for path in beside if self._has_owner else [self._root]:
            shutil.rmtree(path, ignore_errors=True)

    def lasting_as_long_as(self, owner: Owner) -> Owner:
        weakref.finalize(owner, _remove, self._root, os.getpid())
        self._has_owner = True
        return owner


def _remove(folder: Path, creator: int) -> None:
    if os.getpid() == creator:  # and not a fork of it
        shutil.rmtree(folder, ignore_errors=True)
