"""Reaching a local or remote file system, with failures that users can read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import AfterValidator

from shardfit.errors import InputError
from shardfit_cluster.errors import without_credentials

_CHECKSUM_KEYS = ("ETag", "etag", "md5Hash", "crc32c", "Content-MD5", "Digest")


@contextmanager
def store_errors(url: str, action: str) -> Iterator[None]:
    """Report a store's failure as the user's to fix."""
    try:
        yield
    except InputError:
        raise
    # Each store's client has exceptions of its own, with no common base.
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(
            f"Can't {action} {without_credentials(url)}: {without_credentials(reason)}"
        ) from None


def open_store(url: str) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    from fsspec.core import url_to_fs

    with store_errors(url, "reach"):
        store, path = url_to_fs(url)
        store.invalidate_cache()  # A long-lived process must see files that have changed.
    return store, path


def store_checksum(details: dict[str, Any]) -> object:
    """The checksum that a store lists among a file's details, if it keeps one."""
    return next(filter(None, map(details.get, _CHECKSUM_KEYS)), None)


def is_local(store: Any) -> bool:
    return "local" in store.protocol


def _check_public(address: str) -> str:
    if without_credentials(address) != address:
        raise ValueError(
            f"{without_credentials(address)} has credentials, and a recipe is stored with its run. "
            "Give them in the environment or in fsspec's configuration."
        )
    return address


PublicAddress = Annotated[str, AfterValidator(_check_public)]
