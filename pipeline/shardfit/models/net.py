"""An ensemble of neural nets with sparse inputs, whose members train side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Annotated, Literal
from zlib import crc32

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shardfit.features.blocks import Block, Views
from shardfit.jit import Matrix
from shardfit.models.model import Fitted, Inputs, Model, Problem, Training, refuse_if_diverged
from shardfit.models.net_layers import Layers
from shardfit.models.net_member import Member, Pace, predict_stored
from shardfit.prepare.target import Target
from shardfit.settings import OneOrMore
from shardfit.storage.place import Place
from shardfit_cluster import report_done, report_loss, stop_if_cancelled

_STEPS_PER_EPOCH = 500
_BATCH_ROWS = 16, 256  # a larger batch's weights leave the cache before they are updated


class Net(Model):
    """The mean of `members` nets, which take the model's own inputs and its `variants` in turn.

    With `shards` above 1, each net trains on that many workers at once, whose copies are
    averaged after every `average_every` blocks.
    """

    kind: Literal["net"]
    variants: tuple[Inputs, ...] = ()
    members: int = Field(4, ge=1, le=64)
    hidden: OneOrMore[Annotated[int, Field(ge=1, le=512)]] = (128, 32)
    epochs: PositiveInt = 2
    sparse_rate: PositiveFloat = 0.09
    dense_rate: PositiveFloat = 3e-3
    huber: PositiveFloat = 0.7
    dropout: float = Field(0.0, ge=0, lt=1)
    shards: PositiveInt = 1
    average_every: PositiveInt = 1

    @property
    def reads(self) -> list[str]:
        varied = (name for variant in self.variants for name in variant.inputs)
        return list(dict.fromkeys([*super().reads, *varied]))

    def inputs_of(self, member: int) -> Inputs:
        return (self, *self.variants)[member % (1 + len(self.variants))]

    def memory(self, widths: Mapping[str, int]) -> int:
        # Float weights and their bytes; with shards, also a mapped copy.
        per_weight = 5 if self.shards == 1 else 8
        columns = max(each.width(widths) for each in (self, *self.variants))
        return per_weight * self.hidden[0] * columns

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        outputs = training.target.outputs
        courses = [
            _Course(self, problem, member, training.name, training.seed, training.widths, outputs)
            for problem in problems
            for member in range(self.members)
        ]
        memory = self.memory(training.widths)
        if self.shards == 1:
            training.cluster.map(training.name, _Course.train_alone, courses, memory=memory)
            return
        rounds = max(course.rounds for course in courses)
        for number in range(rounds):
            turns = [
                _Round(course, number, training.scratch / index)
                for index, course in enumerate(courses)
                if number < course.rounds
            ]
            shards = [(turn, shard) for turn in turns for shard in range(self.shards)]
            training.cluster.map(training.name, _train_shard, shards, memory=memory)
            training.cluster.map(f"average {training.name}", _Round.average, turns, memory=memory)
            for turn in turns:
                turn.folder(number - 1).remove()

    def load(self, place: Place, target: Target) -> Fitted:
        stored = [_member_file(place, member).read_arrays() for member in range(self.members)]
        layers = [Layers((*self.hidden, target.outputs), arrays["dense"]) for arrays in stored]

        def predict(views: Views) -> Matrix:
            outputs = [
                predict_stored(stored[m], layers[m], self.inputs_of(m).select_scaled(views))
                for m in range(self.members)
            ]
            mean: Matrix = np.mean(outputs, axis=0)
            return mean

        return predict


@dataclass(frozen=True)
class _Course:
    """The training of one member on one problem. It is the same wherever it runs, or reruns."""

    net: Net
    problem: Problem
    member: int
    name: str
    seed: int
    widths: Mapping[str, int]
    outputs: int

    @property
    def rounds(self) -> int:
        return ceil(len(self.schedule()) / self.net.shards / self.net.average_every)

    def random(self, *purpose: int) -> np.random.Generator:
        folds = sum({1 << block.fold for block in self.problem.blocks})
        return np.random.default_rng(
            [self.seed, crc32(self.name.encode()), self.member, folds, *purpose]
        )

    def schedule(self) -> list[tuple[int, Block]]:
        """The blocks of all the epochs, numbered in the order in which they are met."""
        blocks, random = self.problem.blocks, self.random(0)
        epochs = [random.permutation(len(blocks)) for _ in range(self.net.epochs)]
        return list(enumerate(blocks[at] for at in np.concatenate(epochs)))

    def start(self) -> Member:
        columns = self.net.inputs_of(self.member).width(self.widths)
        return Member(columns, (*self.net.hidden, self.outputs), self.random(1))

    def teach(self, member: Member, lessons: Sequence[tuple[int, Block]]) -> None:
        net, rows = self.net, self.problem.rows
        batch = int(np.clip(rows // net.shards // _STEPS_PER_EPOCH, *_BATCH_ROWS))
        total_rows = ceil(rows * net.epochs / net.shards)
        pace = Pace(net.sparse_rate, net.dense_rate, net.huber, net.dropout, batch, total_rows)
        for done, (number, block) in enumerate(lessons, 1):
            stop_if_cancelled()
            views, target, weights = block.load()
            inputs = net.inputs_of(self.member).select_scaled(views)
            loss = member.learn(inputs, target, weights, pace, self.random(2, number))
            report_done(done / len(lessons))
            if self.problem.is_first and self.member == 0:
                report_loss(self.name, (number + 1) / len(self.problem.blocks), loss)

    def store(self, member: Member) -> None:
        stored = member.stored()
        scales = {name: stored[name] for name in ("steps", "dense")}
        refuse_if_diverged(self.name, scales, "Lower its sparse_rate and dense_rate.")
        _member_file(self.problem.place, self.member).write_arrays(stored)

    def train_alone(self) -> None:
        member = self.start()
        self.teach(member, self.schedule())
        self.store(member)


@dataclass(frozen=True)
class _Round:
    """A stretch of a course that shards train apart, from the last round's mean."""

    course: _Course
    number: int
    scratch: Place

    def folder(self, number: int) -> Place:
        return self.scratch / f"round-{number}"

    def resume(self) -> Member:
        member = self.course.start()
        if self.number:
            member.restore((self.folder(self.number - 1) / "mean").read_arrays())
        return member

    def lessons(self, shard: int) -> list[tuple[int, Block]]:
        every = self.course.net.average_every
        own = self.course.schedule()[shard :: self.course.net.shards]
        return own[self.number * every : (self.number + 1) * every]

    def average(self) -> None:
        member, folder = self.resume(), self.folder(self.number)
        shards = filter(self.lessons, range(self.course.net.shards))
        member.average((folder / shard).read_arrays() for shard in shards)
        if self.number + 1 < self.course.rounds:
            (folder / "mean").write_arrays(member.state)
        else:
            self.course.store(member)


def _train_shard(task: tuple[_Round, int]) -> None:
    turn, shard = task
    if lessons := turn.lessons(shard):
        member = turn.resume()
        turn.course.teach(member, lessons)
        (turn.folder(turn.number) / shard).write_arrays(member.state)


def _member_file(place: Place, member: int) -> Place:
    return place / f"member-{member}.arrow"
