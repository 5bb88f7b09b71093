"""What every model keeps to."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from shardfit.errors import InputError, suggest
from shardfit.features.blocks import Block, Views
from shardfit.features.sparse import Sparse
from shardfit.jit import Matrix
from shardfit.metrics import Task
from shardfit.models.roots import Root
from shardfit.prepare.target import NumberTarget, Target
from shardfit.settings import Settings
from shardfit.storage import Arrays, Place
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

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    def trial(self, place: Place) -> tuple["Problem", "Problem"]:
        """The problem without its last fold, and that fold, for a model to test itself on."""
        last = tuple(block for block in self.blocks if block.fold == self.blocks[-1].fold)
        others = tuple(block for block in self.blocks if block not in last)
        return Problem(others or last, place), Problem(last, place)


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
    chosen: dict[str, Any] = field(default_factory=dict)
    """Settings that the fit found for itself, and that a refit is to use as they are."""


def _unscaled_if_listed(names: Any) -> Any:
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

    kind: str
    blend: bool = True
    root: float | None = Field(None, ge=1)

    @property
    def is_blended(self) -> bool:
        return self.predicts and self.blend

    def recoding(self, target: Target) -> Root | None:
        return Root(target, self.root) if self.root and isinstance(target, NumberTarget) else None

    def open(self, place: Place, target: Target) -> Fitted:
        """A stored copy, predicting on the scale that all the models share."""
        fitted, root = self.load(place, target), self.recoding(target)
        return (lambda views: root.back(fitted(views))) if root and self.predicts else fitted

    @property
    def reads(self) -> list[str]:
        return list(self.inputs)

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
        raise InputError(f"The model {name!r} diverged: its weights are not finite. {cure}")
