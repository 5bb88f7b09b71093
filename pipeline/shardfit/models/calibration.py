"""Turning a linear classifier's scores into probabilities that mean what they say."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shardfit.jit import Floats, Matrix
from shardfit.models.linear import read_linear, store_linear
from shardfit.models.model import Inputs, Problem, Training
from shardfit.models.products import multiply

_MOST_SCORES = 4_000_000
_MOST_ROWS = 80_000
_LARGEST_FACTOR = 20
_WHOLE = "uncalibrated"


def fit_calibrated(
    model: Inputs,
    fit: Callable[[Sequence[Problem], Training], None],
    problems: Sequence[Problem],
    training: Training,
) -> None:
    """Fit each problem, and a trial without one fold, on which the scores are calibrated."""
    trials = [problem.trial(training.scratch / uuid.uuid4().hex) for problem in problems]
    whole = [replace(p, place=t.place / _WHOLE) for p, (t, _) in zip(problems, trials, strict=True)]
    fit([*whole, *(trial for trial, _ in trials)], training)
    tasks = list(zip(problems, trials, strict=True))
    training.cluster.map(f"calibrate {training.name}", _calibrate, tasks, model, training.name)


def _calibrate(task: tuple[Problem, tuple[Problem, Problem]], model: Inputs, name: str) -> None:
    problem, (trial, unseen) = task
    tried = read_linear(trial.place)
    rows = min(_MOST_ROWS, _MOST_SCORES // len(tried["intercept"]))
    blocks = [block.load() for block in unseen.sample(rows).blocks]
    scores = np.vstack([multiply(model.select(b.views), tried["weights"]) for b in blocks])
    factor, shifts = _factor_and_shifts(
        scores[:rows] + tried["intercept"],
        np.concatenate([b.target for b in blocks])[:rows].astype(int),
        np.concatenate([b.weights for b in blocks])[:rows],
    )
    fitted = read_linear(trial.place / _WHOLE)
    store_linear(
        name, problem.place, factor * fitted["weights"], factor * fitted["intercept"] + shifts
    )


def _factor_and_shifts(
    scores: Matrix, truth: np.ndarray, weights: Floats
) -> tuple[float, np.ndarray]:
    """Those with the least log loss, where each class has a shift. Shifts are kept small."""
    from scipy.optimize import minimize

    centres = scores.mean(axis=0)
    scores = scores - centres
    scores -= scores.mean(axis=1, keepdims=True)
    counts = np.bincount(truth, weights, scores.shape[1])
    earned = weights @ scores[np.arange(len(truth)), truth].astype(np.float64)
    # In these units the loss curves about equally every way, which spares most of the steps.
    units = 1 / np.sqrt(1 + np.append(weights.sum() * scores.var(), counts))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        factor, shifts = point[0] * units[0], point[1:] * units[1:]
        powers = scores * np.float32(factor)
        powers += shifts.astype(np.float32)
        tops = powers.max(axis=1, keepdims=True)
        np.exp(np.subtract(powers, tops, out=powers), out=powers)
        totals = powers.sum(axis=1)
        logs = np.log(totals, dtype=np.float64) + tops[:, 0]
        value = weights @ logs - factor * earned - counts @ shifts + shifts @ shifts / 2
        shares = weights / totals
        by_factor = shares @ np.vecdot(powers, scores).astype(np.float64) - earned
        return value, units * np.append(by_factor, shares @ powers - counts + shifts)

    bounds = [(0.0, _LARGEST_FACTOR / units[0]), *[(None, None)] * len(counts)]
    found = minimize(loss, np.zeros(len(units)), jac=True, bounds=bounds, tol=1e-5).x * units
    return float(found[0]), found[1:] - found[0] * centres
