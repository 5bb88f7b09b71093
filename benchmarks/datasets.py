"""Check, generate and subsample the files that entries run on."""

from pathlib import Path

from benchmarks.listings import COLUMNS, read_listings
from shardfit.errors import InputError
from shardfit.synthetic import write_listings

GENERATED_VALID_ROWS = 20_000


def count_rows(path: Path) -> int:
    """Count a file's listings, refusing one that would fail only after minutes of timing."""
    try:
        read_listings(path, usecols=COLUMNS, nrows=1)
        prices = read_listings(path, usecols=["price"])["price"]
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a priced file in Mercari's layout: {error}") from error
    if not (prices > 0).any():
        raise InputError(f"{path} has no listing priced above 0.")
    return len(prices)


def generate(folder: Path, rows: int) -> tuple[Path, Path]:
    train, valid = folder / "train.tsv", folder / "valid.tsv"
    write_listings(train, rows, seed=0)
    write_listings(valid, min(rows, GENERATED_VALID_ROWS), seed=1, first_id=rows)
    return train, valid


def write_subsets(train: Path, sizes: list[int], seed: int, folder: Path) -> list[Path]:
    """Write random subsets of a file, smallest first, each contained in the next."""
    shuffled = read_listings(train, dtype=str).sample(frac=1, random_state=seed)
    if max(sizes) >= len(shuffled):
        raise InputError(
            f"--rows {max(sizes)} must be below the {len(shuffled):,} rows of {train}."
        )
    paths = {rows: folder / f"train-{rows}.tsv" for rows in sorted(sizes)}
    for rows, path in paths.items():
        shuffled.head(rows).sort_index().to_csv(path, sep="\t", index=False)
    return list(paths.values())
