"""Run one peer: python -m benchmarks.peers MODULE TRAIN VALID SUBMISSION."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.listings import read_listings

if __name__ == "__main__":
    module, train, valid, submission = sys.argv[1:]
    log_prices = import_module(f"benchmarks.peers.{module}").predict(Path(train), Path(valid))
    Path(submission).parent.mkdir(exist_ok=True)
    ids = read_listings(Path(valid), usecols=[0], dtype=str)
    ids.assign(price=np.expm1(log_prices).clip(min=0)).to_csv(submission, index=False)
