"""The feature views that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.features.hashed import Categories, Characters, Words
from shardfit.features.numbers import Numbers

AnyFeature = Annotated[Words | Characters | Categories | Numbers, Field(discriminator="kind")]
