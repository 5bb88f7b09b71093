"""What a user asked `train` for, and the recipe that follows from it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardfit.errors import InputError
from shardfit.recipes.file import read_recipe
from shardfit.recipes.recipe import Recipe
from shardfit.tables.columns import ReadSettings
from shardfit.tables.conditions import Condition
from shardfit.tables.header import Header
from shardfit.tables.ingest import Listing
from shardfit.tables.reading import column_names
from shardfit.tables.selection import Selection

if TYPE_CHECKING:
    from shardfit.inference.choices import Choices


@dataclass(frozen=True)
class Request:
    """Either a `recipe` or a `target`. The other fields replace the recipe's keys where given."""

    recipe: str | os.PathLike[str] | Mapping[str, Any] | None = None
    target: str | None = None
    ignore: Sequence[str] = ()
    use: Sequence[str] = ()
    metric: str | None = None
    seed: int | None = None
    folds: int | None = None
    refit: bool | None = None
    where: Sequence[str] = ()
    sample: float | None = None

    def __post_init__(self) -> None:
        if (self.recipe is None) == (self.target is None):
            raise InputError("Give either --target, the column to predict, or --recipe.")
        if (self.ignore or self.use) and self.recipe is not None:
            raise InputError("--ignore and --use go with --target. A recipe names its columns.")
        for written in self.where:
            try:
                Condition.parse(written)
            except ValueError as error:
                raise InputError(f"--where: {error}") from None
        if self.sample is not None and not 0 < self.sample <= 1:
            raise InputError(f"--sample must be a share such as 0.02, not {self.sample!r}.")

    def apply(self, recipe: str | os.PathLike[str] | Mapping[str, Any]) -> Recipe:
        return read_recipe(
            recipe,
            metric=self.metric,
            seed=self.seed,
            refit=self.refit,
            folds=self.folds,
            where=list(self.where) or None,
            sample=self.sample,
        )

    def infer(self, listing: Listing, to_predict: Listing | None = None) -> "Choices":
        """Work out a recipe from the table."""
        from shardfit.inference.choices import choose
        from shardfit.tables.sampling import sample_files

        assert self.target is not None
        selection = Selection(tuple(self.where), self.sample)
        sample = sample_files(listing.within(selection).files, ReadSettings(), selection)
        for column in selection.columns:
            Header(sample.table.column_names, listing.name).position(column)
        if self.where and not len(sample.table):
            raise InputError(f"No row of {listing.name} meets {' and '.join(self.where)}.")
        choices = choose(
            sample,
            self.target,
            ignore=_split_names(self.ignore, sample.table.column_names),
            use=_split_names(self.use, sample.table.column_names),
            metric=self.metric,
            folds=self.folds,
            origin=listing.name,
            folder=listing.folder,
        )
        if to_predict and (id_column := choices.recipe.get("id")):
            ours, theirs = (
                sample.table.column_names,
                column_names(to_predict.files[0], ReadSettings()),
            )
            # Competitions call it train_id in one file and test_id in the other.
            if ours[0] == id_column and id_column not in theirs and theirs[0] not in ours:
                choices.recipe["id"] = [id_column, theirs[0]]
        return choices


def _split_names(given: Sequence[str], known: Sequence[str]) -> list[str]:
    """Commas separate names, except in a column's own."""
    parts = [part for each in given for part in ([each] if each in known else each.split(","))]
    return [part.strip() for part in parts if part.strip()]
