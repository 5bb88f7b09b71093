"""What to search for each model: the recipe's ranges, else those of its kind."""

from shardfit.errors import InputError
from shardfit.recipes.recipe import Recipe
from shardfit.recipes.tuning import Range


def _log(low: float, high: float, points: int = 4) -> Range:
    return Range(low=low, high=high, log=True, points=points)


_PENALTY = {"alpha": _log(0.03, 100, points=8)}
_LEAVES = {"min_leaf_rows": _log(1, 50)}
_BOOSTED = {"depth": Range(low=2, high=8), "rate": _log(0.02, 0.3)}
DEFAULT_RANGES = {
    "ridge": _PENALTY,
    "svr": _PENALTY,
    "logistic": _PENALTY,
    "svm": _PENALTY,
    "sgd": {"rate": _log(0.003, 0.1), "alpha": _log(1e-8, 1e-4)},
    "elastic_net": {"alpha": _log(1e-4, 0.1), "l1_share": Range(low=0.1, high=1)},
    "naive_bayes": {"alpha": _log(0.01, 10)},
    "net": {"sparse_rate": _log(0.02, 0.3), "dense_rate": _log(1e-3, 0.01, points=3)},
    "trees": _BOOSTED | {"min_leaf_rows": _log(2, 100, points=3)},
    "decision_tree": {"depth": _log(3, 32)} | _LEAVES,
    "forest": _LEAVES | {"column_share": Range(low=0.1, high=1)},
    "bagging": _LEAVES | {"row_share": Range(low=0.3, high=1)},
    "gradient_boosting": _BOOSTED,
    "adaboost": {"depth": Range(low=2, high=8), "rate": _log(0.05, 1)},
}


def ranges_of(recipe: Recipe) -> dict[str, dict[str, Range]]:
    """By model, inputs first. If the recipe names models to search, the others stay as they are."""
    named = recipe.tune.ranges if recipe.tune else {}
    ranges = {
        name: named.get(name) or DEFAULT_RANGES.get(recipe.models[name].kind, {})
        for name in recipe.in_order(recipe.models)
        if name in named or not named
    }
    if not any(ranges.values()):
        raise InputError(
            f"None of the preset's models ({', '.join(recipe.models)}) has anything to search. "
            "Give one a table under [tune.ranges], or choose another --preset."
        )
    return {name: searched for name, searched in ranges.items() if searched}
