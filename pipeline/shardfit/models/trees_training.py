"""Training XGBoost: in one task where the rows are few, else across the workers."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, cycle
from typing import Any

import dask.array as da
import numpy as np
import xgboost
import xgboost.dask
from dask import delayed
from distributed.comm import get_address_host
from scipy import sparse

from shardfit.features.blocks import Block
from shardfit.models.model import WORKER_BYTES, Problem, Training
from shardfit.models.trees import FILE, Trees
from shardfit.models.xgboost_sockets import confine_to_loopback
from shardfit.storage import Place
from shardfit_cluster import report_loss, stop_if_cancelled

_USABLE_SHARE = 0.6  # Dask spills a worker's results to disk past this share of its limit
_BYTES_PER_ROW = 60  # gradients, predictions and row positions
_CHECKPOINT_SECONDS = 5
_REPORT_ROUNDS = 10
_TIMEOUT_SECONDS = 120  # XGBoost would wait half an hour for a stalled worker


def fit_trees(model: Trees, problems: Sequence[Problem], training: Training) -> None:
    sample = _matrix(problems[0].blocks[0], model)
    row_bytes = _training_bytes(sample) / sample.shape[0] + _BYTES_PER_ROW
    rooms = [
        max(_USABLE_SHARE * worker.memory_limit - WORKER_BYTES, model.memory(training.widths))
        if worker.memory_limit
        else np.inf
        for worker in training.cluster.workers
    ]
    rows_per_worker = min(rooms) / row_bytes
    small = [p for p in problems if p.rows <= min(model.one_task_rows, rows_per_worker)]
    memory = int(max((problem.rows for problem in small), default=0) * row_bytes)
    training.cluster.map(
        training.name, _fit_alone, small, model, training.name, training.seed, memory=memory
    )
    for number, problem in enumerate(problems):
        if problem not in small:
            sampled = _sample(problem, rows_per_worker * len(rooms))
            if sampled.rows < problem.rows and problem.is_first:
                training.notes.append(
                    f"{training.name} trained on {sampled.rows:,} of {problem.rows:,} rows, "
                    "as many as fit in the workers' memory."
                )
            checkpoint = training.scratch / f"checkpoint-{number}.ubj"
            fit = partial(_fit_across, model, sampled, sample[:0], checkpoint, training)
            training.cluster.collective(fit)


def _training_bytes(matrix: Any) -> int:
    """The matrix itself, and XGBoost's two binned copies."""
    return int(16 * matrix.nnz if sparse.issparse(matrix) else 7 * matrix.size)


def _sample(problem: Problem, rows: float) -> Problem:
    """Whole blocks, which are random samples, taken evenly from the folds."""
    firsts = {block.fold: block.number for block in reversed(problem.blocks)}
    blocks = sorted(problem.blocks, key=lambda block: block.number - firsts[block.fold])
    fitting = sum(total <= rows for total in accumulate(block.rows for block in blocks))
    return replace(problem, blocks=tuple(blocks[: max(1, fitting)]))


def _matrix(block: Block, model: Trees) -> Any:
    return model.matrix(block.load()[0])


def _target(block: Block) -> np.ndarray:
    return block.load()[1].copy()


def _fit_alone(problem: Problem, model: Trees, name: str, seed: int) -> None:
    matrices = [_matrix(block, model) for block in problem.blocks]
    stack = sparse.vstack if sparse.issparse(matrices[0]) else np.vstack
    target = np.concatenate([_target(block) for block in problem.blocks])
    matrix = xgboost.QuantileDMatrix(stack(matrices), target, max_bin=model.bins, nthread=1)
    booster = xgboost.train(
        model.parameters(seed) | {"nthread": 1},
        matrix,
        model.rounds,
        evals=[(matrix, "train")] if problem.is_first else [],
        verbose_eval=False,
        callbacks=[_Watch(name, None)],
    )
    (problem.place / FILE).write_bytes(bytes(booster.save_raw()))


def _fit_across(
    model: Trees,
    problem: Problem,
    no_rows: Any,
    checkpoint: Place,
    training: Training,
    addresses: list[str],
) -> None:
    """Load the blocks evenly onto the workers, and go on from the checkpoint if there is one."""
    client, booster, done = training.cluster.client, None, 0
    if checkpoint.exists():
        booster = xgboost.Booster(model_file=bytearray(checkpoint.read_bytes()))
        done = booster.num_boosted_rounds()
        training.progress.note(f"{training.name}: going on from round {done}")
    matrices, targets = [], []
    for block, address in zip(problem.blocks, cycle(addresses)):
        submit = partial(client.submit, workers=[address], pure=False)
        shape = block.rows, no_rows.shape[1]
        matrices.append(
            da.from_delayed(delayed(submit(_matrix, block, model)), shape, meta=no_rows)
        )
        targets.append(da.from_delayed(delayed(submit(_target, block)), shape[:1], np.float32))
    matrix = xgboost.dask.DaskQuantileDMatrix(
        client, da.concatenate(matrices), da.concatenate(targets), max_bin=model.bins
    )
    # Left to itself, the tracker takes the machine's outward address, even on a local cluster.
    tracker_host = get_address_host(client.scheduler_info()["address"]).strip("[]")
    trained = xgboost.dask.train(
        client,
        model.parameters(training.seed),
        matrix,
        model.rounds - done,
        evals=[(matrix, "train")] if problem.is_first else [],
        verbose_eval=False,
        xgb_model=booster,
        callbacks=[_Watch(training.name, checkpoint)],
        coll_cfg=xgboost.collective.Config(timeout=_TIMEOUT_SECONDS, tracker_host_ip=tracker_host),
    )
    (problem.place / FILE).write_bytes(bytes(trained["booster"].save_raw()))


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
        if evals_log:
            report_loss(self._name, rounds, evals_log["train"]["rmse"][-1] ** 2)
        if self._checkpoint and time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
            self._checkpoint.write_bytes(bytes(model.save_raw()))
            self._saved = time.monotonic()
        return False
