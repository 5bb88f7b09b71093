"""What every model keeps to."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from shardfit.errors import InputError, suggest
from shardfit.features.blocks import Block, Views
from shardfit.features.feature import Feature
from shardfit.features.sparse import Sparse
from shardfit.jit import Matrix
from shardfit.metrics import Task
from shardfit.models.roots import Root
from shardfit.models.selection import SELECTED, Narrowing, Selection
from shardfit.prepare.target import NumberTarget, Target
from shardfit.settings import Settings
from shardfit.storage.place import Arrays, Place
from shardfit_cluster import Progress

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

Fitted = Callable[[Views], Matrix]
"""A row of outputs for each row. The first are the prediction: a standardised value, or each
class's probability. Models that stack on it get them all."""

WORKER_BYTES = 500 * 10**6
"""What a worker holds besides a model: its libraries, and a block with its temporaries."""


@dataclass(frozen=True)
class Problem:
    """Blocks to fit one copy of a model on, and the folder to store it in.

    The model's loss curve is that of the problem which `is_first`.
    """

    blocks: tuple[Block, ...]
    place: Place
    is_first: bool = False
    penalty_scale: float = 1.0
    """Multiplies a penalised model's alpha, so that a path of penalties shares its passes."""

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    def trial(self, place: Place) -> tuple["Problem", "Problem"]:
        """The problem without its last fold, and that fold, for a model to test itself on."""
        last = tuple(block for block in self.blocks if block.fold == self.blocks[-1].fold)
        others = tuple(block for block in self.blocks if block not in last)
        return Problem(others or last, place, penalty_scale=self.penalty_scale), Problem(
            last, place
        )

    def sample(self, rows: float) -> "Problem":
        """Whole blocks, which are random samples, taken evenly from the folds. At least one."""
        if self.rows <= rows:
            return self
        firsts = {block.fold: block.number for block in reversed(self.blocks)}
        blocks = sorted(self.blocks, key=lambda block: block.number - firsts[block.fold])
        fitting = sum(total <= rows for total in accumulate(block.rows for block in blocks))
        return replace(self, blocks=tuple(blocks[: max(1, fitting)]))

    def parts(self, rows: int) -> list["Problem"]:
        """All the blocks, dealt into even parts of at most about so many rows."""
        count = min(len(self.blocks), -(-self.rows // rows)) or 1
        return [replace(self, blocks=self.blocks[first::count]) for first in range(count)]


@dataclass(frozen=True)
class Training:
    """What a fit has at hand. `scratch` is a folder that the workers share until it ends."""

    name: str
    seed: int
    target: Target
    widths: Mapping[str, int]
    cluster: "Cluster"
    progress: Progress
    scratch: Place
    notes: list[str] = field(default_factory=list)
    cramped: list[int] = field(default_factory=list)
    """The workers' memory in all, each time that it was too little for the rows."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """Settings that the fit found for itself, and that a refit is to use as they are."""
    features: Place | None = None
    """The folder that holds what the features learned."""

    def sample(self, problem: Problem, rows: int) -> Problem:
        """The problem cut down to a model's `max_rows`, which the run will mention."""
        sampled = problem.sample(rows)
        if problem.is_first and sampled.rows < problem.rows:
            self.notes.append(
                f"{self.name} only approximates its single-machine form: it trained on "
                f"{sampled.rows:,} of {problem.rows:,} rows (max_rows)."
            )
        return sampled


def _unscaled_if_listed(names: Any) -> Any:
    names = [names] if isinstance(names, str) else names
    is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return dict.fromkeys(names, 1.0) if is_list else names


class Inputs(Settings):
    """Features or other models by name, each with a scale. Those in `binary` count presence."""

    inputs: Annotated[
        dict[str, PositiveFloat], BeforeValidator(_unscaled_if_listed), Field(min_length=1)
    ]
    binary: tuple[str, ...] = ()

    def model_post_init(self, context: object) -> None:
        for name in self.binary:
            if name not in self.inputs:
                raise ValueError(f"binary: {name!r} is not an input. {suggest(name, self.inputs)}")

    def select(self, views: Views) -> list[Sparse]:
        """The inputs' views, not yet scaled."""
        return [views[n].binary() if n in self.binary else views[n] for n in self.inputs]

    def select_scaled(self, views: Views) -> list[Sparse]:
        pairs = zip(self.select(views), self.inputs.values(), strict=True)
        return [view.scaled(np.float32(scale)) for view, scale in pairs]

    def width(self, widths: Mapping[str, int]) -> int:
        return sum(widths[name] for name in self.inputs)

    def scale_by_column(self, widths: Mapping[str, int]) -> np.ndarray:
        scales = np.array(list(self.inputs.values()), np.float32)
        return np.repeat(scales, [widths[name] for name in self.inputs])


class Model(Inputs):
    """Settings that fit themselves on blocks, and load what they stored.

    With `blend` off, it is scored for comparison only. With `root`, it learns that root of the
    target in place of the recipe's transform.
    """

    tasks: ClassVar[tuple[Task, ...]] = "regression", "classification"
    is_linear: ClassVar[bool] = False
    predicts: ClassVar[bool] = True
    """Whether its first outputs are a prediction. If not, it only feeds other models."""
    threshold: ClassVar[float | None] = None
    """The probability from which it chooses the last class, if that isn't to be tuned."""

    kind: str
    blend: bool = True
    root: float | None = Field(None, ge=1)
    selection: Selection | None = None

    @property
    def is_blended(self) -> bool:
        return self.predicts and self.blend

    def recoding(self, target: Target) -> Root | None:
        return Root(target, self.root) if self.root and isinstance(target, NumberTarget) else None

    def open(self, place: Place, target: Target) -> Fitted:
        """A stored copy, predicting on the scale that all the models share."""
        fitted, root = self.load(place, target), self.recoding(target)
        if self.selection:
            on_selected, narrow = fitted, Narrowing.read(place / SELECTED)
            fitted = lambda views: on_selected(narrow(views))  # noqa: E731
        return (lambda views: root.back(fitted(views))) if root and self.predicts else fitted

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys([*self.inputs, *([self.selection.by] if self.selection else [])]))

    def check_inputs(self, features: Mapping[str, Feature], models: Mapping[str, "Model"]) -> None:
        """Raise ValueError if something that it reads is of a kind that it can't use."""
        if not self.selection:
            return
        name, by = self.selection.by, models.get(self.selection.by)
        if by is None or not by.is_linear or by.selection:
            raise ValueError(
                f"selection.by must be a linear model with no selection, and {name!r} is not."
            )
        if not by.inputs.keys() & self.inputs.keys():
            raise ValueError(f"It shares no input with {name!r}, so there is nothing to select.")

    @abstractmethod
    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        """Store a fitted copy for each problem. They come together so as to share the work."""

    @abstractmethod
    def load(self, place: Place, target: Target) -> Fitted: ...

    def memory(self, widths: Mapping[str, int]) -> int:
        """The bytes that one of its tasks holds, besides a block."""
        return 100 * self.width(widths)


def refuse_if_diverged(name: str, arrays: Arrays, cure: str) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise diverged(name, cure)


def diverged(name: str, cure: str) -> InputError:
    return InputError(f"The model {name!r} diverged: its weights are not finite. {cure}")
