import pytest

from benchmarks.measurement import Measurement
from benchmarks.report import summarise
from benchmarks.trial import Trial


def trial(entry: str, rows: int, rmsle: float, seconds: float) -> Trial:
    return Trial(entry, rows, rmsle, Measurement(0, seconds, seconds, 3, 2, 1))


def test_medians_are_compared_with_the_peer_on_the_same_rows() -> None:
    repeats = [trial("balanced", 100, 0.45, seconds) for seconds in (9, 2, 1)]
    others = [trial("winners", 100, 0.47, 8), trial("balanced", 200, 0.44, 3)]
    small, _, large = summarise(repeats + others)
    assert small["speed_vs_winners"] == 4
    assert small["lead_over_winners"] == pytest.approx(0.02)
    assert "speed_vs_winners" not in large
