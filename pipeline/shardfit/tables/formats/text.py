"""A text file as blocks of whole lines, in UTF-8, with plain line ends."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import chardet
import numpy as np

from shardfit.errors import InputError
from shardfit.tables.formats.content import first_chunk, unpacked_chunks
from shardfit.tables.limits import BATCH_BYTES, MAX_ROW_BYTES, MEGABYTE
from shardfit.tables.sources import SourceFile

# Naming the candidates keeps ASCII that resembles UTF-7 or an escape code from being misread.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5"),
)


class TextFile:
    """A file's lines. Without `encoding`, its first few megabytes decide."""

    def __init__(self, file: SourceFile, encoding: str | None) -> None:
        self.name = file.name
        self._file = file
        start, is_whole = first_chunk(file)
        self._whole = [start] if is_whole else []
        if encoding is None:
            encoding = chardet.detect(
                start,
                max_bytes=BATCH_BYTES,
                include_encodings=_ENCODINGS,
                prefer_superset=False,
                compat_names=False,
            )["encoding"]
        self._encoding = codecs.lookup(encoding or "ascii").name.replace("ascii", "utf-8")
        later = () if is_whole else islice(unpacked_chunks(file, 1), 1, None)
        self.head = self.decode(next(self._blocks(chain([start], later)), (1, b""))[1], 1)

    def blocks(self, batches: int = 1) -> Iterator[tuple[int, bytes]]:
        """Blocks of so many batches that end with a newline, each after its first line's number."""
        return self._blocks(self._whole or unpacked_chunks(self._file, batches))

    def _blocks(self, chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        line, rest = 1, b""
        try:
            for chunk in self._plain(chunks):
                end = chunk.rfind(b"\n") + 1
                if len(rest) + (chunk.find(b"\n") if end else len(chunk)) > MAX_ROW_BYTES:
                    raise InputError(
                        f"{self.name}, line {line} is over the limit of "
                        f"{MAX_ROW_BYTES // MEGABYTE} MB. Save the table with one row on each line."
                    )
                if end:
                    block, rest = b"".join((rest, memoryview(chunk)[:end])), b""
                    yield line, block
                    line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                rest += chunk[end:]
        except UnicodeError as error:
            raise self._undecodable(error, line) from None
        if rest:
            yield line, rest + b"\n"

    def decode(self, block: bytes, first_line: int) -> str:
        try:
            return block.decode()
        except UnicodeError as error:
            raise self._undecodable(error, first_line) from None

    def _plain(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        # UTF-8 is passed on as it is, to be checked by whatever parses it.
        if not self._encoding.startswith("utf-8"):
            chunks = map(str.encode, codecs.iterdecode(chunks, self._encoding))
        continuation = codecs.BOM_UTF8
        for chunk in chunks:
            chunk = chunk.removeprefix(continuation)
            continuation = b"\n" if chunk.endswith(b"\r") else b""
            yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk

    def _undecodable(self, error: UnicodeError, line: int) -> InputError:
        culprit = "the text"
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
            culprit = repr(error.object[max(error.start - 20, 0) : error.end + 20])[1:]
        return InputError(
            f"{self.name}, line {line}: {culprit} is not {self._encoding} text. Save the file as "
            'UTF-8, or name its encoding under [read] in the recipe, as in encoding = "cp1252".'
        )
