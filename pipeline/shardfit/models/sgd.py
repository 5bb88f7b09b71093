"""Linear models by stochastic gradient descent."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from shardfit.metrics import Task
from shardfit.models.linear import Linear
from shardfit.models.model import Problem, Training
from shardfit.models.threads import in_threads


class Sgd(Linear):
    """scikit-learn's averaged `SGDRegressor`, shown one block at a time through dask-ml."""

    tasks: ClassVar[tuple[Task, ...]] = ("regression",)

    kind: Literal["sgd"]
    loss: Literal[
        "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"
    ] = "squared_error"
    epsilon: float = Field(0.1, ge=0)
    alpha: float = Field(1e-7, ge=0)
    rate: PositiveFloat = 0.02
    epochs: PositiveInt = 2

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        # dask-ml and scikit-learn take a second to import, and predicting needs neither.
        from shardfit.models.sgd_training import fit_sgd

        # One fit is a serial chain of tasks, so several problems are fitted at once.
        with training.cluster.scope():
            in_threads(partial(fit_sgd, self, training=training), problems, training.cluster.slots)
