"""How near the hot kernels come to the machine's memory bandwidth, on one core.

Run as `python -m benchmarks.kernels LISTINGS.tsv`.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer

from benchmarks.listings import read_listings
from shardfit.features import text
from shardfit.features.feature import Rows
from shardfit.features.hashed import Words
from shardfit.models.products import aligned_zeros, descend, gather, scatter

NET_WIDTH = 128
BATCH_ROWS = 256


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def main(listings: Path) -> None:
    """Time the kernels on the descriptions in LISTINGS, and a plain scan of 1 GB beside them."""
    ones = np.ones(2**28, np.int32)
    print(f"Reading memory in order: {ones.nbytes / best_seconds(ones.max) / 1e9:.1f} GB/s")

    cells = pa.array(read_listings(listings)["item_description"], pa.large_string())
    seconds = best_seconds(lambda: text.words(cells))
    print(f"Folding and hashing words: {cells.nbytes / seconds / 1e9:.2f} GB/s of text")

    feature = Words(kind="words", columns="text", ngrams=(1, 2), max_columns=300_000)
    rows = Rows(pa.table({"text": cells}))
    view = feature.load(feature.finish(feature.summarise(rows)))(rows)
    matrix, entries = (view.starts, view.columns, view.values), len(view.values)

    def report(name: str, work: Callable[[], object], bytes_each: int) -> None:
        each = best_seconds(work) / entries
        print(f"{name}: {each * 1e9:.1f} ns an entry, {bytes_each / each / 1e9:.1f} GB/s touched")

    def ridge_pass(weights: np.ndarray, by_row: np.ndarray) -> None:
        gather(weights.shape[1])(*matrix, weights, by_row)
        scatter(weights.shape[1])(*matrix, by_row, weights)

    for lanes in (1, 6):
        vectors = aligned_zeros(view.width, lanes), aligned_zeros(view.rows, lanes)
        report(f"A ridge pass for {lanes}", partial(ridge_pass, *vectors), 2 * 8 + 3 * 4 * lanes)

    table, history = aligned_zeros(view.width, NET_WIDTH), np.ones(view.width, np.float32)
    sums, energies = aligned_zeros(BATCH_ROWS, NET_WIDTH), np.zeros(BATCH_ROWS, np.float32)

    def first_layer() -> None:
        for start in range(0, view.rows, BATCH_ROWS):
            batch = view.starts[start : start + BATCH_ROWS + 1], view.columns, view.values
            gather(NET_WIDTH)(*batch, table, sums)
            descend(NET_WIDTH)(*batch, sums, energies, 0.1, table, history)

    report("A net's first layer, forward and back", first_layer, 2 * 8 + 3 * 4 * NET_WIDTH)


if __name__ == "__main__":
    typer.run(main)
