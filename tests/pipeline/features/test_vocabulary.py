from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from shardfit.features.vocabulary import Vocabulary, commonest, merge_tallies, tally

BITS = 10
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
buckets = st.sampled_from([0, 31, 32, 2**BITS - 1]) | st.integers(0, 2**BITS - 1)


@seeded
@given(st.lists(st.lists(buckets), min_size=1), st.integers(1, 3), st.integers(1, 20))
def test_the_commonest_are_counted_across_partitions(partitions, min_rows, max_columns):
    merged = merge_tallies([tally(np.array(part, np.uint32)) for part in partitions])
    kept, counts = commonest(merged, min_rows, max_columns)

    counted = Counter(bucket for part in partitions for bucket in part)
    ranked = sorted(counted.items(), key=lambda pair: (-pair[1], pair[0]))
    expected = [pair for pair in ranked if pair[1] >= min_rows][:max_columns]
    assert list(zip(kept, counts, strict=True)) == expected


@seeded
@given(st.lists(buckets, unique=True))
def test_every_bucket_finds_its_column_or_none(kept):
    found = Vocabulary(np.array(kept, np.uint32), BITS).columns(np.arange(2**BITS, dtype=np.uint32))
    assert found.tolist() == [kept.index(b) if b in kept else -1 for b in range(2**BITS)]
