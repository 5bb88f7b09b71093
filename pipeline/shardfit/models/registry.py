"""The models that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.models.elastic_net import ElasticNet
from shardfit.models.encodings import CategoryEncoding, TermEncoding
from shardfit.models.forests import AdaBoost, Bagging, DecisionTree, Forest, GradientBoosting
from shardfit.models.naive_bayes import NaiveBayes
from shardfit.models.net import Net
from shardfit.models.penalised import Logistic, Ridge, Svm, Svr
from shardfit.models.plain import Mean, Rule
from shardfit.models.sgd import Sgd
from shardfit.models.trees import Trees

AnyModel = Annotated[
    Ridge
    | Svr
    | Logistic
    | Svm
    | Sgd
    | ElasticNet
    | NaiveBayes
    | Net
    | Trees
    | DecisionTree
    | Forest
    | Bagging
    | GradientBoosting
    | AdaBoost
    | CategoryEncoding
    | TermEncoding
    | Mean
    | Rule,
    Field(discriminator="kind"),
]
