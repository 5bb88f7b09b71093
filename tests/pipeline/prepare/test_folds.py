import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shardfit.prepare.folds import Validation
from shardfit.tables.hashing import hash_strings, scramble

IDS = pa.chunked_array([np.arange(50_000)])


@pytest.mark.parametrize(
    ("settings", "rows", "described"),
    [
        ({}, 49_999, "5 folds"),
        ({}, 50_000, "5.0% holdout"),
        ({}, 10_000_000, "1.0% holdout"),
        ({"folds": 3}, 10_000_000, "3 folds"),
        ({"holdout": 0.25}, 100, "25.0% holdout"),
    ],
)
def test_the_scheme_follows_the_size_unless_it_is_given(settings, rows, described):
    assert Validation(**settings).scheme(rows).describe() == described


@pytest.mark.parametrize(
    ("settings", "shares"), [({"folds": 4}, [0.25] * 4), ({"holdout": 0.1}, [0.1] + [0.18] * 5)]
)
def test_folds_get_their_shares_of_consecutive_ids(settings, shares):
    validation = Validation(**settings)
    folds = validation.assign([IDS], validation.scheme(len(IDS)))
    assert_allclose(np.bincount(folds) / len(IDS), shares, atol=0.006)


def test_a_fold_depends_on_the_key_and_the_seed_alone():
    validation = Validation(folds=5)
    scheme = validation.scheme(len(IDS))
    folds = validation.assign([IDS], scheme)

    respelled = pa.chunked_array([[f"{number}.0" for number in range(200, 100, -1)]])
    assert_array_equal(validation.assign([respelled], scheme), folds[200:100:-1])
    agreement = np.mean(Validation(folds=5, seed=1).assign([IDS], scheme) == folds)
    assert agreement == pytest.approx(0.2, abs=0.01)


def test_hashes_are_the_published_ones():
    """Stored runs depend on them: SplitMix64, and FNV-1a before it."""
    assert scramble(np.array([0])).tolist() == [0xE220A8397B1DCDAF]
    strings = pa.array(["skipped", "", "a", "foobar"], pa.large_string()).slice(1)
    fnv = np.array([0xCBF29CE484222325, 0xAF63DC4C8601EC8C, 0x85944171F73967E8], np.uint64)
    assert_array_equal(hash_strings(strings), scramble(fnv))
