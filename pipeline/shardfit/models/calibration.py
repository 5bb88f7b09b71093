"""Turning a linear classifier's scores into probabilities that mean what they say."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shardfit.models.linear import read_linear, store_linear
from shardfit.models.losses import one_hot, softmax
from shardfit.models.model import Inputs, Problem, Training
from shardfit.models.products import multiply

_MOST_ROWS = 80_000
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
    from scipy.optimize import minimize

    problem, (trial, unseen) = task
    tried = read_linear(trial.place)
    blocks = [block.load() for block in unseen.sample(_MOST_ROWS).blocks]
    scores: np.ndarray = np.vstack(
        [multiply(model.select(b.views), tried["weights"]) for b in blocks]
    )
    scores = scores.astype(np.float64) + tried["intercept"]
    truth = one_hot(np.concatenate([b.target for b in blocks]), scores.shape[1])
    weights = np.concatenate([b.weights for b in blocks])[:, None]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Log loss for one factor and a shift for each class. Shifts are kept small."""
        factor, shifts = parameters[0], parameters[1:]
        shares = softmax(factor * scores + shifts)
        slopes = weights * (shares - truth)
        value = shifts @ shifts / 2 - np.vdot(weights * truth, np.log(shares + 1e-300))
        return value, np.append(np.vdot(slopes, scores), slopes.sum(axis=0) + shifts)

    bounds = [(0.0, 20.0), *[(None, None)] * scores.shape[1]]
    factor, *shifts = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    fitted = read_linear(trial.place / _WHOLE)
    store_linear(
        name, problem.place, factor * fitted["weights"], factor * fitted["intercept"] + shifts
    )
