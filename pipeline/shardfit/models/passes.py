"""Sums over blocks that several problems share: each is one lane of the same pass.

A sparse product waits on memory, not arithmetic, so fitting a model and its five cross-fitted
copies costs little more than fitting one.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from shardfit.features.blocks import Block, Views
from shardfit.jit import Floats, Matrix
from shardfit.models.model import Problem, Training
from shardfit.storage.place import Arrays, Place
from shardfit_cluster import report_loss, stop_if_cancelled

_MOST_LANES = 8
_ONE_TASK_BLOCKS = 10
_BLOCKS_PER_TASK = 12
_TASKS_AT_A_TIME = 4

Blocks = Iterator[tuple[Views, Floats, Matrix]]
"""Each block's views and target, and its rows' weights in each problem, 0 if left out."""
Sum = Callable[[Blocks, Arrays], Arrays]
_Group = list[tuple[Block, Floats]]


@dataclass(frozen=True)
class Passes:
    """`training` is None when all the blocks are read by the task that is doing the fit."""

    name: str
    problems: Sequence[Problem]
    training: Training | None
    memory: int

    def total(self, function: Sum, given: Arrays | None = None) -> Arrays:
        """The sum of `function(blocks, given)` over all the blocks."""
        groups = _groups(self.problems)
        if self.training is None:
            return function(_load(groups[0]), given or {})
        folder = self.training.scratch / uuid.uuid4().hex
        (folder / "given").write_arrays(given or {"nothing": np.zeros(0)})
        files = self.training.cluster.map(
            self.name, _sum_group, enumerate(groups), function, folder, memory=self.memory
        )
        totals = {name: array.copy() for name, array in files[0].read_arrays().items()}
        for file in files[1:]:
            for name, array in file.read_arrays().items():
                totals[name] += array
        folder.remove()
        return totals

    def report(self, step: int, loss: float) -> None:
        if self.problems[0].is_first:
            report = self.training.progress.loss if self.training else report_loss
            report(self.name, step, loss)


def fit_in_lanes(
    fit: Callable[[Passes], None],
    problems: Sequence[Problem],
    training: Training,
    memory: int,
    lanes_each: int = 1,
) -> None:
    """Call `fit` for a few problems at a time: here, or in a task where their blocks are few."""
    lanes = ceil(len(problems) / ceil(len(problems) / max(1, _MOST_LANES // lanes_each)))
    shared = [problems[start : start + lanes] for start in range(0, len(problems), lanes)]
    passes = partial(Passes, training.name, memory=memory)
    small = [passes(some, None) for some in shared if len(_groups(some)) == 1]
    training.cluster.map(training.name, fit, small, memory=memory)
    for some in shared:
        if len(_groups(some)) > 1:
            fit(passes(some, training))


def _groups(problems: Sequence[Problem]) -> list[_Group]:
    """The tasks of a pass. They follow from the data alone, so sums round alike on any cluster."""
    members = [set(problem.blocks) for problem in problems]
    blocks = dict.fromkeys(block for problem in problems for block in problem.blocks)
    masked = [(b, np.array([b in member for member in members], np.float32)) for b in blocks]
    if len(masked) <= _ONE_TASK_BLOCKS:
        return [masked]
    tasks = _TASKS_AT_A_TIME * ceil(len(masked) / _BLOCKS_PER_TASK / _TASKS_AT_A_TIME)
    return [masked[task::tasks] for task in range(tasks)]


def _load(group: _Group) -> Blocks:
    for block, mask in group:
        stop_if_cancelled()
        views, target, weights = block.load()
        yield views, target, weights[:, None] * mask


def _sum_group(numbered: tuple[int, _Group], function: Sum, folder: Place) -> Place:
    number, group = numbered
    (folder / number).write_arrays(function(_load(group), (folder / "given").read_arrays()))
    return folder / number
