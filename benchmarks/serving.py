"""What a web process pays for a model: size, cold start, memory, and the time for one listing.

Run as `python -m benchmarks.serving MODEL LISTINGS.tsv`.
"""

import csv
import statistics
import time
from pathlib import Path

import psutil
import typer


def main(model: Path, listings: Path) -> None:
    """Load MODEL, and price each row of LISTINGS on its own."""
    with listings.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    started = time.perf_counter()
    import shardfit

    run = shardfit.load(model)
    run.predict(rows[0])
    cold = time.perf_counter() - started

    seconds, prices = [], []
    for row in rows:
        started = time.perf_counter()
        prices.append(run.predict(row).iloc[0])
        seconds.append(time.perf_counter() - started)
    memory = psutil.Process().memory_info()
    gap = abs(run.predict(rows) / prices - 1).max()
    size = sum(file.stat().st_size for file in (model / "model").rglob("*") if file.is_file())
    print(f"Size: {size / 1e6:,.0f} MB")
    print(f"Import, load and first price: {cold:.2f} s")
    mapped = getattr(memory, "shared", 0)
    print(f"Resident: {memory.rss / 1e6:,.0f} MB, of which {mapped / 1e6:,.0f} MB is mapped files")
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
    print(f"One of {len(rows):,} listings: median {median * 1e3:.2f} ms, p99 {slow * 1e3:.2f} ms")
    print(f"Largest relative difference from a batch: {gap:.1e}")


if __name__ == "__main__":
    typer.run(main)
