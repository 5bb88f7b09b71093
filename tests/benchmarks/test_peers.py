from pathlib import Path

import pytest

from benchmarks.entries import PEERS, Entry
from benchmarks.listings import read_training
from benchmarks.trial import run_trial


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_beats_the_mean_price(name: str, files: tuple[Path, Path], tmp_path: Path) -> None:
    entry = Entry(name)
    if reason := entry.why_unavailable():
        pytest.skip(reason)
    train, valid = files
    trial = run_trial(entry, train, 800, valid, tmp_path / "log")
    _, target = read_training(valid)
    assert trial.rmsle < 0.97 * target.std()
