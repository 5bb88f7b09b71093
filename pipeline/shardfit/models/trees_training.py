"""Training XGBoost: in one task where the rows are few, else across the workers."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, cycle
from math import ceil
from typing import Any

import dask.array as da
import numpy as np
import xgboost
import xgboost.dask
from dask.delayed import delayed
from distributed.comm.addressing import get_address_host
from scipy import sparse

from shardfit.features.blocks import Block
from shardfit.models.model import WORKER_BYTES, Problem, Training
from shardfit.models.trees import FILE, Trees
from shardfit.models.xgboost_sockets import confine_to_loopback
from shardfit.storage.place import Place
from shardfit_cluster import report_loss, stop_if_cancelled

_USABLE_SHARE = 0.6  # Dask spills a worker's results to disk past this share of its limit
_BYTES_PER_ROW = 60  # gradients, predictions and row positions
_COLUMNS = "target", "weights"
_PIECES_PER_WORKER = 4
_WHOLE = slice(None)
_ROWS_TO_STOP_BY = 100_000
_MORE_FOR_MORE_ROWS = 1.15  # the fit that follows a trial has a fold more to learn from
_CHECKPOINT_SECONDS = 5
_REPORT_ROUNDS = 10
_TIMEOUT_SECONDS = 120  # XGBoost would wait half an hour for a stalled worker


def fit_trees(model: Trees, problems: Sequence[Problem], training: Training) -> None:
    views = problems[0].blocks[0].load().views
    sample = model.matrix(views, model.prefers_dense(views))
    row_bytes = _training_bytes(sample) / sample.shape[0] + _BYTES_PER_ROW
    rooms = [
        max(_USABLE_SHARE * worker.memory_limit - WORKER_BYTES, model.memory(training.widths))
        if worker.memory_limit
        else np.inf
        for worker in training.cluster.workers
    ]
    fitter = _Fitter(model, training, sample[:0].copy(), row_bytes, min(rooms), len(rooms))
    del views, sample
    plans = [_Plan(problem, model.rounds) for problem in problems]
    if model.patience:
        trials = [p.trial(training.scratch / f"trial-{at}") for at, p in enumerate(problems)]
        best = fitter.fit([_Plan(trial, model.rounds, unseen) for trial, unseen in trials])
        plans = [
            _Plan(problem, min(model.rounds, ceil(rounds * _MORE_FOR_MORE_ROWS)))
            for problem, rounds in zip(problems, best, strict=True)
        ]
        rounds = [plan.rounds for plan in plans]
        training.chosen.update(rounds=round(sum(rounds) / len(rounds)), patience=None)
    fitter.fit(plans)


@dataclass(frozen=True)
class _Plan:
    """With `unseen`, training stops when the loss on those rows has stopped falling."""

    problem: Problem
    rounds: int
    unseen: Problem | None = None

    def options(self, model: Trees, trained_on: Any, matrix_of: Callable[[Problem], Any]) -> Any:
        watched = [(trained_on, "train")] if self.problem.is_first else []
        if self.unseen:
            watched = [(matrix_of(self.unseen.sample(_ROWS_TO_STOP_BY)), "unseen")]
        patience = model.patience if self.unseen else None
        return {"evals": watched, "early_stopping_rounds": patience, "verbose_eval": False}

    def finish(self, booster: Any) -> int:
        """Store the booster, or just say how many of a trial's rounds helped."""
        if self.unseen:
            return int(booster.best_iteration) + 1
        (self.problem.place / FILE).write_bytes(bytes(booster.save_raw()))
        return self.rounds


@dataclass(frozen=True)
class _Fitter:
    """`room` is the bytes that each of the `workers` has for its rows."""

    model: Trees
    training: Training
    no_rows: Any
    row_bytes: float
    room: float
    workers: int

    def fit(self, plans: list[_Plan]) -> list[int]:
        model, training = self.model, self.training
        rows_per_worker = self.room / self.row_bytes
        small = [p for p in plans if p.problem.rows <= min(model.one_task_rows, rows_per_worker)]
        memory = int(max((plan.problem.rows for plan in small), default=0) * self.row_bytes)
        parameters = model.parameters(training.seed, training.target)
        settings = model, self.no_rows, parameters, training.name
        alone = training.cluster.map(training.name, _fit_alone, small, *settings, memory=memory)
        rounds = dict(zip(small, alone, strict=True))
        for plan in plans:
            if plan not in rounds:
                sampled = plan.problem.sample(rows_per_worker * self.workers)
                if sampled.rows < plan.problem.rows and sampled.is_first:
                    training.cramped.append(sum(w.memory_limit for w in training.cluster.workers))
                    training.notes.append(
                        f"{training.name} trained on {sampled.rows:,} of {plan.problem.rows:,} "
                        "rows, as many as fit in the workers' memory."
                    )
                checkpoint = training.scratch / f"checkpoint-{uuid.uuid4().hex}.ubj"
                across = model, replace(plan, problem=sampled), self.no_rows, checkpoint, training
                rounds[plan] = training.cluster.collective(partial(_fit_across, *across))
        return [rounds[plan] for plan in plans]


def _training_bytes(matrix: Any) -> int:
    """The matrix itself, and XGBoost's two binned copies."""
    return int(16 * matrix.nnz if sparse.issparse(matrix) else 7 * matrix.size)


def _pieces(problem: Problem, workers: int) -> list[tuple[Block, slice]]:
    """Blocks are cut up where they are too few to give every worker an even share."""
    cuts = min(workers, ceil(_PIECES_PER_WORKER * workers / len(problem.blocks)))
    return [(b, slice(at, None, cuts)) for b in problem.blocks for at in range(min(cuts, b.rows))]


def _matrix(block: Block, model: Trees, no_rows: Any, cut: slice = _WHOLE) -> Any:
    """In the form of `no_rows`, which all the blocks must share."""
    dense = not sparse.issparse(no_rows)
    rows = model.matrix(block.load().views, dense)[cut]
    return np.ascontiguousarray(rows) if dense else rows


def _column(block: Block, name: str, cut: slice = _WHOLE) -> np.ndarray:
    return np.array(getattr(block.load(), name)[cut])


def _fit_alone(
    plan: _Plan, model: Trees, no_rows: Any, parameters: dict[str, Any], name: str
) -> int:
    def matrix_of(problem: Problem, like: Any = None) -> Any:
        matrices = [_matrix(block, model, no_rows) for block in problem.blocks]
        stack = sparse.vstack if sparse.issparse(matrices[0]) else np.vstack
        target, weights = (
            np.concatenate([_column(b, n) for b in problem.blocks]) for n in _COLUMNS
        )
        return xgboost.QuantileDMatrix(
            stack(matrices), target, weight=weights, max_bin=model.bins, nthread=1, ref=like
        )

    matrix = matrix_of(plan.problem)
    booster = xgboost.train(
        parameters | {"nthread": 1},
        matrix,
        plan.rounds,
        callbacks=[_Watch(name, None)],
        **plan.options(model, matrix, partial(matrix_of, like=matrix)),
    )
    return plan.finish(booster)


def _fit_across(
    model: Trees,
    plan: _Plan,
    no_rows: Any,
    checkpoint: Place,
    training: Training,
    addresses: list[str],
) -> int:
    """Load the blocks evenly onto the workers, and go on from the checkpoint if there is one."""
    client, booster, done = training.cluster.client, None, 0
    scheduler = client.scheduler_info(n_workers=-1)
    # XGBoost ranks workers by name, and its bins depend on which rank holds which rows.
    addresses = sorted(addresses, key=lambda at: f"{scheduler['workers'][at]['name']}]")
    if checkpoint.exists():
        booster = xgboost.Booster(model_file=bytearray(checkpoint.read_bytes()))
        done = booster.num_boosted_rounds()
        training.progress.note(f"{training.name}: going on from round {done}")

    def matrix_of(problem: Problem, like: Any = None) -> Any:
        parts = []
        for (block, cut), address in zip(_pieces(problem, len(addresses)), cycle(addresses)):
            submit = partial(client.submit, workers=[address], pure=False)
            shape = len(range(block.rows)[cut]), no_rows.shape[1]
            matrix = da.from_delayed(
                delayed(submit(_matrix, block, model, no_rows, cut)), shape, meta=no_rows
            )
            columns = (delayed(submit(_column, block, name, cut)) for name in _COLUMNS)
            parts.append([matrix, *(da.from_delayed(c, shape[:1], np.float32) for c in columns)])
        rows, target, weights = map(da.concatenate, zip(*parts, strict=True))
        loaded = xgboost.dask.DaskQuantileDMatrix(
            client, rows, target, weight=weights, max_bin=model.bins, ref=like
        )
        _deal_evenly(loaded, addresses)
        return loaded

    matrix = matrix_of(plan.problem)
    # Left to itself, the tracker takes the machine's outward address, even on a local cluster.
    tracker_host = get_address_host(scheduler["address"]).strip("[]")
    trained = xgboost.dask.train(
        client,
        model.parameters(training.seed, training.target),
        matrix,
        plan.rounds - done,
        xgb_model=booster,
        callbacks=[_Watch(training.name, None if plan.unseen else checkpoint)],
        coll_cfg=xgboost.collective.Config(timeout=_TIMEOUT_SECONDS, tracker_host_ip=tracker_host),
        **plan.options(model, matrix, partial(matrix_of, like=matrix)),
    )
    return plan.finish(trained["booster"])


def _deal_evenly(matrix: Any, addresses: list[str]) -> None:
    """Give back the parts that idle workers stole while Dask put them together."""
    parts = sorted(chain(*matrix.worker_map.values()), key=lambda p: matrix.partition_order[p.key])
    hands = {address: parts[at :: len(addresses)] for at, address in enumerate(addresses)}
    matrix.worker_map = {address: hand for address, hand in hands.items() if hand}


class _Watch(xgboost.callback.TrainingCallback):
    """Reports the loss and saves checkpoints, from the first worker alone."""

    def __init__(self, name: str, checkpoint: Place | None) -> None:
        super().__init__()
        self._name, self._checkpoint, self._saved = name, checkpoint, -np.inf

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickling this is all that shardfit gets to do on a worker before XGBoost starts there.
        self.__dict__.update(state)
        confine_to_loopback()

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        stop_if_cancelled()
        rounds = model.num_boosted_rounds()
        if rounds % _REPORT_ROUNDS or xgboost.collective.get_rank() != 0:
            return False
        for metric, losses in evals_log.get("train", {}).items():
            report_loss(self._name, rounds, losses[-1] ** (2 if metric == "rmse" else 1))
        if self._checkpoint and time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
            self._checkpoint.write_bytes(bytes(model.save_raw()))
            self._saved = time.monotonic()
        return False
