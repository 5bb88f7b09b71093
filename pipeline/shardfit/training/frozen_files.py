"""The list of a table's files, held fixed from a run's start until it is finished."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shardfit.errors import InputError
from shardfit.storage.place import Place
from shardfit.tables.ingest import Listing
from shardfit.tables.sources import find_files
from shardfit_cluster.errors import without_credentials

# The run's folder takes a name like this for a trace of an unfinished run.
_LIST = ".shardfit-unfinished-files.json"


def list_files(data: str, run: Place) -> tuple[Listing, int]:
    """The files that an unfinished run began with, or else all; and how many came too late."""
    files = find_files(data)
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = (run / _LIST).read_json()
        names = set(stored["files"])
        kept = [file for file in files if without_credentials(file.url) in names]
        if stored["data"] == _address(data) and len(kept) == len(names):
            return Listing.of(data, kept), len(files) - len(kept)
    return Listing.of(data, files), 0


@contextmanager
def remembering(data: str, listing: Listing, run: Place) -> Iterator[None]:
    """Keep the list in the run's folder until the block ends well, or the input is refused."""
    file = run / _LIST
    names = [without_credentials(each.url) for each in listing.files]
    if names != [_address(data)]:
        file.write_json({"data": _address(data), "files": names})
    try:
        yield
    except InputError:
        file.remove()
        raise
    file.remove()


def _address(data: str) -> str:
    return without_credentials(Place.at(data).url)
