from pathlib import Path

import numpy as np
import pytest

from benchmarks.trial import TrialError, rmsle


def score(folder: Path, submission: str) -> float:
    (folder / "valid.tsv").write_text("train_id\tprice\n007\t9\n8\t0\n9\t99\n10\t\n")
    (folder / "submission.csv").write_text(submission.replace(" ", "\n"))
    return rmsle(folder / "submission.csv", folder / "valid.tsv")


def test_only_priced_rows_are_scored(tmp_path: Path) -> None:
    assert score(tmp_path, "id,price 007,99 8,500 9,99 10,1") == pytest.approx(np.log(10) / 2**0.5)


@pytest.mark.parametrize(
    ("submission", "complaint"),
    [
        ("id,price 007,9 9,9 8,9 10,9", "in order"),
        ("id,price 007,9 8,9", "2 predictions"),
        ("id,price 007, 8,9 9,-2 10,9", "2 predicted prices"),
        ("id,cost 007,9", "can't be read"),
    ],
)
def test_faulty_predictions_get_no_score(tmp_path: Path, submission: str, complaint: str) -> None:
    with pytest.raises(TrialError, match=complaint):
        score(tmp_path, submission)
