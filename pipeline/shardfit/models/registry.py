"""The models that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.models.encodings import CategoryEncoding, TermEncoding
from shardfit.models.net import Net
from shardfit.models.ridge import Ridge
from shardfit.models.sgd import Sgd
from shardfit.models.trees import Trees

AnyModel = Annotated[
    Ridge | Sgd | Net | Trees | CategoryEncoding | TermEncoding, Field(discriminator="kind")
]
