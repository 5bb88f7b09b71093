"""What a file holds, going by its first bytes, and its bytes once unpacked."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal

from shardfit.errors import InputError
from shardfit.tables.limits import BATCH_BYTES, FREE_EXPANSION_BYTES, MEGABYTE, check_expansion
from shardfit.tables.sources import SourceFile, is_hidden
from shardfit_cluster.errors import without_credentials

# zipfile raises RuntimeError for a password and for a method that it lacks.
UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_ZIP = b"PK\x03\x04"
_USUAL_EXPANSION = 20
_GLANCE_BYTES = 1 << 16
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"ARROW1\0": "an Arrow file",
    b"SQLite format": "a database",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"7z\xbc\xaf": "a 7-Zip archive",
}


@contextmanager
def damage_errors(name: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """Report a library's failure to decode a file as a fault of the file."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(
            f"{name} is damaged or cut short ({without_credentials(str(error))[:200]}). "
            "Export or copy it again."
        ) from None


def identify(file: SourceFile) -> Literal["parquet", "xlsx", "text"]:
    """A file's format, whatever its name says. Text may be compressed."""
    with file.open(ahead=_GLANCE_BYTES) as stream, damage_errors(file.name, UNPACKING_ERRORS):
        start = stream.read(16)
        if start.startswith(_ZIP) and "xl/workbook.xml" in zipfile.ZipFile(stream).namelist():
            return "xlsx"
    for signature, kind in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise InputError(f"{file.name} is {kind}. Save the table as CSV, Parquet or xlsx.")
    return "parquet" if start.startswith((b"PAR1\x15", b"PAR1\x26")) else "text"


def unpacked_chunks(file: SourceFile, batches: int) -> Iterator[bytes]:
    """A file's bytes, out of gzip, bzip2, xz or a zip of one file, so many batches at a time."""
    with file.open() as packed, damage_errors(file.name, UNPACKING_ERRORS):
        yield from _chunks(packed, file.name, batches * BATCH_BYTES)


def first_chunk(file: SourceFile) -> tuple[bytes, bool]:
    """The start of a file's unpacked bytes, and whether that is all of them."""
    with file.open(ahead=MEGABYTE) as packed, damage_errors(file.name, UNPACKING_ERRORS):
        chunks = _chunks(packed, file.name, BATCH_BYTES)
        total = len(first := next(chunks, b""))
        # Unpacking ahead while a file is unusually repetitive refuses it before any parsing.
        while _USUAL_EXPANSION * packed.tell() < total <= FREE_EXPANSION_BYTES:
            if not (chunk := next(chunks, b"")):
                break
            total += len(chunk)
    return first, len(first) < BATCH_BYTES


def _chunks(packed: IO[bytes], name: str, size: int) -> Iterator[bytes]:
    stream, total = _unpacking(packed, name), 0
    while chunk := stream.read(size):
        if stream is not packed:
            if total == 0 and chunk.startswith((_ZIP, b"PAR1\x15", b"\x1f\x8b")):
                raise InputError(f"{name} holds a file that is not text. Unpack it first.")
            total += len(chunk)
            check_expansion(name, packed.tell(), total)
        yield chunk


def _unpacking(packed: IO[bytes], name: str) -> Any:
    start = packed.read(16)
    packed.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(packed)
    if re.match(rb"BZh\d1AY&SY", start):
        return bz2.open(packed)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(packed)
    if not start.startswith(_ZIP):
        return packed
    archive = zipfile.ZipFile(packed)
    members = [path for path in archive.namelist() if not (path.endswith("/") or is_hidden(path))]
    if len(members) != 1:
        raise InputError(
            f"{name} holds {len(members)} files, not one: {', '.join(members[:5])}. "
            "Unpack it and name the table that you mean."
        )
    return archive.open(members[0])
