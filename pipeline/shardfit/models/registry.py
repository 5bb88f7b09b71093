"""The models that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.models.encodings import CategoryEncoding, TermEncoding
from shardfit.models.net import Net
from shardfit.models.penalised import Logistic, Ridge, Svm, Svr
from shardfit.models.sgd import Sgd
from shardfit.models.trees import Trees

AnyModel = Annotated[
    Ridge | Svr | Logistic | Svm | Sgd | Net | Trees | CategoryEncoding | TermEncoding,
    Field(discriminator="kind"),
]
