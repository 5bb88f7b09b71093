"""Fitting the steps that learn, in as few passes over the rows as their order allows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardfit.prepare.step import Apply, Cleaner, Context, LearnedStep, Step, state_file

Summaries = dict[int, Any]


@dataclass(frozen=True)
class Pass:
    """The steps that one pass fits, and the earlier steps whose columns those read."""

    fitted: Mapping[int, LearnedStep]
    applied: Mapping[int, Step]
    context: Context

    def summarise(self, table: pa.Table, training_rows: Apply = lambda table: table) -> Summaries:
        summaries = {}
        for number in sorted({*self.fitted, *self.applied}):
            if number in self.fitted:
                summaries[number] = self.fitted[number].summarise(training_rows(table))
            else:
                table = Cleaner({number: self.applied[number]}, self.context)(table)
        return summaries

    def merge(self, parts: list[Summaries]) -> Summaries:
        return {n: step.merge([part[n] for part in parts]) for n, step in self.fitted.items()}


def learn(steps: Sequence[Step], context: Context, run: Callable[[Pass], Summaries]) -> None:
    """Store every step's state. `run` merges a pass's summaries of all the training rows."""
    needs = _dependencies(steps)
    waiting = {n: step for n, step in enumerate(steps) if isinstance(step, LearnedStep)}
    while waiting:
        fitted = {n: step for n, step in waiting.items() if not needs[n] & waiting.keys()}
        applied = {earlier: steps[earlier] for number in fitted for earlier in needs[number]}
        for number, summary in run(Pass(fitted, applied, context)).items():
            state_file(context, number).write_table(waiting.pop(number).finish(summary))


def _dependencies(steps: Sequence[Step]) -> list[set[int]]:
    """For each step, the earlier ones that it builds on, directly or not."""
    needs: list[set[int]] = []
    makers: dict[str, int] = {}
    for number, step in enumerate(steps):
        direct = {makers[name] for name in step.reads if name in makers}
        direct |= {earlier for earlier in range(number) if steps[earlier].reshapes}
        needs.append(direct.union(*(needs[earlier] for earlier in direct)))
        makers |= dict.fromkeys(step.makes, number)
    return needs
