"""Bounds on what is read, far above real use, that keep memory bounded on any file."""

from shardfit.errors import InputError

MEGABYTE = 1 << 20

BATCH_BYTES = 4 * MEGABYTE
MAX_CELL_BYTES = 4 * MEGABYTE
MAX_ROW_BYTES = 16 * MEGABYTE
MAX_COLUMNS = 20_000
MAX_SET_ASIDE_BYTES = 64 * MEGABYTE
MAX_WORKBOOK_BYTES = 2048 * MEGABYTE
MAX_EXPANSION = 200
# Tiny files can be repetitive enough to pass any ratio, and do no harm.
FREE_EXPANSION_BYTES = 64 * MEGABYTE


def batches_at_once(columns: int) -> int:
    """Each column of each batch has a fixed cost, so a wide table is read in larger ones."""
    return min(1 + columns // 200, 8)


def check_expansion(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuse a file that unpacks to far more than real tables do."""
    if unpacked_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes):
        raise InputError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it is a real table, save it without compression."
        )
