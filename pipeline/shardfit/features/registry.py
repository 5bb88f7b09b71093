"""The feature views that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.features.bags import Bag
from shardfit.features.hashed import Categories, Characters, Words
from shardfit.features.numbers import Numbers
from shardfit.features.svd import Svd

AnyFeature = Annotated[
    Words | Characters | Categories | Numbers | Svd | Bag, Field(discriminator="kind")
]
