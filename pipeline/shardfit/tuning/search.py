"""One model's search: Optuna proposes and prunes, a round of trials at a time.

Rounds don't depend on the workers or on which trial ends first. So a search that is repeated asks
for the same rounds, and finds those that it finished in the cache.
"""

import json
import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import optuna
from optuna.trial import TrialState

from shardfit.errors import InputError
from shardfit.metrics import METRICS
from shardfit.models.model import Model
from shardfit.models.penalised import Penalised
from shardfit.recipes.recipe import Recipe
from shardfit.recipes.tuning import (
    Choice,
    Range,
    Trial,
    Tune,
    current,
    takes_whole_numbers,
    tidy,
    with_choice,
)
from shardfit.tuning.trials import Round

TryOut = Callable[[Sequence[Model], bool], Round]

_TRIALS = 20
_PATH_LENGTH = 8
_RANDOM_FIRST = 8
_MOST_REPEATS = 50  # in a row: then the ranges hold nothing new


class Search:
    """The recipe's own settings are tried too, and win unless something beats them."""

    def __init__(
        self, name: str, ranges: dict[str, Range], recipe: Recipe, try_out: TryOut
    ) -> None:
        self.seconds = 0.0
        self._name, self._model, self._try_out = name, recipe.models[name], try_out
        self._tune = recipe.tune or Tune()
        self._sign = -1 if METRICS[recipe.metric].higher_is_better else 1
        # With `alpha` last, a grid's neighbours can share their passes.
        self._ranges = dict(sorted(ranges.items(), key=lambda item: item[0] == "alpha"))
        self._whole = {k: takes_whole_numbers(self._model, k, r) for k, r in self._ranges.items()}
        self._grid = product(*(each.grid(self._whole[key]) for key, each in self._ranges.items()))
        self._is_path = isinstance(self._model, Penalised) and ranges.keys() == {"alpha"}
        self._trials: dict[str, Trial] = {}
        self._failures: list[str] = []
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_FIRST, seed=recipe.seed)
            if self._tune.search == "adaptive"
            else optuna.samplers.RandomSampler(recipe.seed),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
        )

    def run(self, seconds: float) -> list[Trial]:
        """Start rounds until the trials or the seconds are used up, and mark the winner."""
        tune, own = self._tune, current(self._model)
        left = tune.trials or (math.inf if tune.seconds or tune.search == "grid" else _TRIALS)
        width = _PATH_LENGTH if self._is_path else tune.side_by_side
        asked: list[tuple[Choice, optuna.Trial | None]]
        asked = [({key: own[key] for key in self._ranges if own[key] is not None}, None)]
        while left and (asked or self.seconds < seconds):
            self._propose(asked, min(width, left))
            if not asked:
                break
            self._run_round(asked)
            left, asked = left - len(asked), []
        trials = list(self._trials.values())
        if not (done := [trial for trial in trials if trial.state == "done"]):
            raise InputError(f"Every trial of {self._name!r} failed. {self._failures[0]}")
        best = min(done, key=self._loss)
        return [trial.model_copy(update={"won": trial is best}) for trial in trials]

    def _propose(self, asked: list[tuple[Choice, optuna.Trial | None]], count: float) -> None:
        """Fill the round with settings that haven't been tried."""
        repeats = 0
        while len(asked) < count and repeats < _MOST_REPEATS:
            trial = None
            if self._tune.search != "grid":
                trial = self._study.ask()
                choice = {key: self._suggest(trial, key) for key in self._ranges}
            elif point := next(self._grid, None):
                choice = dict(zip(self._ranges, point, strict=True))
            else:
                return
            tried = [*(each.settings for each in self._trials.values()), *(c for c, _ in asked)]
            repeats = repeats + 1 if choice in tried else 0
            if not repeats:
                asked.append((choice, trial))
            elif trial:
                self._study.tell(trial, state=TrialState.FAIL)

    def _suggest(self, trial: optuna.Trial, key: str) -> Any:
        searched = self._ranges[key]
        if searched.values:
            # By position, since Optuna's choices can't be lists.
            return searched.values[trial.suggest_categorical(key, range(len(searched.values)))]
        low, high = searched.ends
        if self._whole[key]:
            return trial.suggest_int(key, int(low), int(high), log=searched.log)
        return min(high, max(low, tidy(trial.suggest_float(key, low, high, log=searched.log))))

    def _run_round(self, asked: list[tuple[Choice, optuna.Trial | None]]) -> None:
        # A path's extra lanes cost less than a preview would.
        if self._tune.search == "adaptive" and not self._is_path:
            previews = self._measure([choice for choice, _ in asked], preview=True)
            for (_, trial), found in zip(asked, previews, strict=True):
                if trial and found.state == "done":
                    trial.report(self._loss(found), 0)
                    if trial.should_prune():
                        self._record(found.model_copy(update={"state": "pruned"}), trial)
            asked = [(choice, trial) for choice, trial in asked if _key(choice) not in self._trials]
        if asked:
            finished = self._measure([choice for choice, _ in asked], preview=False)
            for (_, trial), found in zip(asked, finished, strict=True):
                self._record(found, trial)

    def _measure(self, choices: list[Choice], preview: bool) -> list[Trial]:
        finished = self._try_out([with_choice(self._model, choice) for choice in choices], preview)
        self.seconds += finished.seconds
        self._failures += [outcome.failure for outcome in finished.outcomes if outcome.failure]
        return [
            Trial(
                model=self._name,
                settings=choice,
                state="failed" if outcome.failure else "done",
                training=outcome.training,
                validation=outcome.validation,
            )
            for choice, outcome in zip(choices, finished.outcomes, strict=True)
        ]

    def _record(self, found: Trial, trial: optuna.Trial | None) -> None:
        self._trials[_key(found.settings)] = found
        if trial and found.state == "done":
            self._study.tell(trial, self._loss(found))
        elif trial:
            self._study.tell(
                trial, state=TrialState.PRUNED if found.state == "pruned" else TrialState.FAIL
            )

    def _loss(self, trial: Trial) -> float:
        return math.inf if trial.validation is None else self._sign * trial.validation


def _key(choice: Choice) -> str:
    return json.dumps(choice)
