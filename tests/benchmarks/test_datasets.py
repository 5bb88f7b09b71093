from pathlib import Path

import pandas as pd
import pytest

from benchmarks.datasets import count_rows, write_subsets
from benchmarks.listings import read_listings
from shardfit.errors import InputError
from shardfit.synthetic import write_listings


def test_subsets_are_nested_seeded_and_unaltered(files: tuple[Path, Path], tmp_path: Path) -> None:
    def subsets(seed: int) -> list[pd.DataFrame]:
        paths = write_subsets(files[0], [600, 300], seed, tmp_path)
        return [read_listings(path, index_col=0) for path in paths]

    small, large = subsets(seed=0)
    assert (len(small), len(large)) == (300, 600)
    assert small.equals(large.loc[small.index])
    assert large.equals(read_listings(files[0], index_col=0).loc[large.index])
    assert small.equals(subsets(seed=0)[0])
    assert not small.equals(subsets(seed=1)[0])
    with pytest.raises(InputError, match="below the 800 rows"):
        write_subsets(files[0], [5_000], 0, tmp_path)


def test_a_file_without_prices_is_refused(tmp_path: Path) -> None:
    write_listings(tmp_path / "test.tsv", 10, priced=False)
    with pytest.raises(InputError, match=r"test\.tsv .*'price'"):
        count_rows(tmp_path / "test.tsv")
