"""Ridge, linear SVR, logistic regression and the linear SVM: one solver, four losses."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shardfit.metrics import Task
from shardfit.models.calibration import fit_calibrated
from shardfit.models.gram import grams_of
from shardfit.models.linear import Linear, store_linear
from shardfit.models.losses import CrossEntropy, EpsilonInsensitive, Loss, Squared, SquaredHinge
from shardfit.models.model import Problem, Training
from shardfit.models.newton import Newton
from shardfit.models.passes import Passes, fit_in_lanes
from shardfit.models.preconditioners import Axes
from shardfit.models.products import is_dense

_WIDEST_GRAM = 1_100
_VECTORS = 9  # that the solver holds at once
_CORNER = 0.1  # the plain epsilon-insensitive loss is rounded off over this much, to be smooth


class Penalised(Linear):
    """The loss over all rows plus `alpha` times the squared weights; the intercept is free."""

    alpha: PositiveFloat = 3.0
    tolerance: float = Field(1e-3, ge=0)
    max_steps: PositiveInt = 200

    @abstractmethod
    def objective(self) -> tuple[Loss, float]:
        """The solver's loss, and the factor that makes it this model's."""

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        outputs, width = training.target.outputs, self.width(training.widths)
        by_gram = width <= _WIDEST_GRAM and is_dense(self.select(problems[0].blocks[0].load()[0]))
        scales = self.scale_by_column(training.widths)
        solve = partial(self._solve, scales=scales, outputs=outputs, by_gram=by_gram)
        memory = max(self.memory(training.widths), 4 * _VECTORS * width * outputs)
        fit_in_lanes(solve, problems, training, memory, outputs)

    def _solve(self, passes: Passes, *, scales: np.ndarray, outputs: int, by_gram: bool) -> None:
        loss, factor = self.objective()
        # Scaling a column up is the same as lowering its penalty.
        penalty = np.append(2 * self.alpha / factor / scales**2, 0)[:, None]
        penalty = np.array([penalty * p.penalty_scale for p in passes.problems], np.float32)
        axes = Axes.of(grams_of(passes, self, len(scales)), penalty) if by_gram else None
        solver = Newton(passes, self, loss, outputs, penalty, self.tolerance, self.max_steps, axes)
        for problem, solved in zip(passes.problems, solver.solve(), strict=True):
            store_linear(passes.name, problem.place, solved[:-1], solved[-1])


class Ridge(Penalised):
    """Squared error."""

    tasks: ClassVar[tuple[Task, ...]] = ("regression",)

    kind: Literal["ridge"]

    def objective(self) -> tuple[Loss, float]:
        return Squared(), 2


class Svr(Penalised):
    """The error beyond `epsilon` standard deviations of the target, or its square."""

    tasks: ClassVar[tuple[Task, ...]] = ("regression",)

    kind: Literal["svr"]
    loss: Literal["epsilon_insensitive", "squared_epsilon_insensitive"] = "epsilon_insensitive"
    epsilon: float = Field(0.0, ge=0)

    def objective(self) -> tuple[Loss, float]:
        if self.loss == "epsilon_insensitive":
            return EpsilonInsensitive(self.epsilon, _CORNER), 1 / _CORNER
        return EpsilonInsensitive(self.epsilon, np.inf), 2


class Logistic(Penalised):
    """Log loss under softmax."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification",)

    kind: Literal["logistic"]
    alpha: PositiveFloat = 0.5

    def objective(self) -> tuple[Loss, float]:
        return CrossEntropy(), 1


class Svm(Penalised):
    """Squared hinge loss for each class against the rest, calibrated into probabilities."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification",)

    kind: Literal["svm"]

    def objective(self) -> tuple[Loss, float]:
        return SquaredHinge(), 2

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        fit_calibrated(self, super().fit, problems, training)
