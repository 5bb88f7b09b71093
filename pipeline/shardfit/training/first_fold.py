"""Scoring on the first fold alone: the rows that tuning keeps from its trials."""

from collections.abc import Iterable, Mapping

from shardfit.ensemble.blend import Blended, Blender
from shardfit.prepare.stage import BlockRows
from shardfit.prepare.target import Target
from shardfit.recipes.recipe import Recipe
from shardfit.storage.place import Place
from shardfit_cluster import Cluster

ON_FIRST_FOLD = "Scores are on the first fold alone, since the others chose the tuned settings."
OTHER_SPLIT = (
    "The settings were tuned under another validation. If that was on these rows, the scores "
    "include rows that chose them, and flatter them: tune again, or evaluate on new rows."
)


def folded_by(recipe: Recipe) -> tuple[str, ...]:
    """The columns that deal rows into folds where the validation names none."""
    validation = recipe.splitting
    if validation.group or validation.column or validation.duplicates:
        return ()
    return recipe.id or recipe.columns("predict").required


def score_first_fold(
    places: Mapping[str, Place],
    blocks: Iterable[BlockRows],
    target: Target,
    metric: str,
    cluster: Cluster,
    scratch: Place,
) -> dict[str, Blended]:
    """Score the held-out predictions in each folder, as a blend of themselves alone."""
    blocks = list(blocks)
    first = min(block.fold for block in blocks)
    rows = {block.number: block.rows for block in blocks if block.fold == first}
    return {
        name: Blender({name: place}, target, metric).fit(rows, cluster, scratch, equal=True)
        for name, place in places.items()
    }
