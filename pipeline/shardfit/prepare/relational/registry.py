"""The relational steps that a recipe can name."""

from shardfit.prepare.relational.grouping import RollUp, WithinGroup
from shardfit.prepare.relational.join import JoinTable
from shardfit.prepare.relational.unpivot import Unpivot

RelationalStep = JoinTable | Unpivot | RollUp | WithinGroup
