"""Following columns through a table's steps, to find what to read and what can't work."""

from collections.abc import Mapping, Sequence

from shardfit.errors import suggest
from shardfit.prepare.relational.grouping import GroupStep, RollUp
from shardfit.prepare.relational.unpivot import Unpivot
from shardfit.prepare.step import LEARNED, Step, strictest
from shardfit.settings import Role
from shardfit.tables.columns import FOLD, ID, TARGET, TARGET_TEXT, WEIGHT
from shardfit.tables.ingest import ROW

Roles = Mapping[str, Role]

_RESERVED = frozenset([ROW, ID, TARGET, TARGET_TEXT, WEIGHT, FOLD, LEARNED])


def input_roles(
    steps: Sequence[Step],
    uses: Mapping[str, Roles],
    key: Sequence[str],
    target: str,
    prefix: str = "",
) -> dict[str, Role]:
    """The columns that the steps and then the uses read before a step makes them.

    `uses` go by their keys in the recipe, and `prefix` leads to the table's own.
    """
    flow = _Flow(key, target)
    flow.read(f"{prefix}key", dict.fromkeys(key, "text"))
    unpivoted = None
    for number, step in enumerate(steps, 1):
        where = f"{prefix}clean[{number}]"
        flow.follow(where, step)
        if step.reshapes:
            unpivoted = where if isinstance(step, Unpivot) else None
    if unpivoted:
        raise ValueError(f"{unpivoted}: unpivot multiplies rows. Follow it with a roll_up step.")
    for where, reads in uses.items():
        flow.read(where, reads)
    return flow.inputs


def same_column(name: str, other: str) -> bool:
    return name.strip().casefold() == other.strip().casefold()


def named(roles: Roles, role: Role) -> tuple[str, ...]:
    return tuple(name for name in roles if roles[name] == role)


class _Flow:
    def __init__(self, key: Sequence[str], target: str) -> None:
        self.inputs: dict[str, Role] = {}
        self._made: dict[str, Role] = {}
        self._is_rolled_up = False
        self._key, self._target = key, target

    def follow(self, where: str, step: Step) -> None:
        if isinstance(step, GroupStep) and not self._key:
            raise ValueError(f"{where}: This step needs key, the column that makes rows a group.")
        if isinstance(step, GroupStep) and self._is_rolled_up:
            raise ValueError(f"{where}: The rows are rolled up already, so each group has one.")
        self.read(where, step.reads)
        for name in step.makes:
            _check_not_reserved(where, name)
            if name in self._key:
                raise ValueError(f"{where}: {name!r} is the key, which no step may change.")
        if isinstance(step, RollUp):
            self._made, self._is_rolled_up = {}, True
        self._made |= step.makes

    def read(self, where: str, reads: Roles) -> None:
        for name, role in reads.items():
            _check_not_reserved(where, name)
            made = self._made.get(name)
            if same_column(name, self._target):
                raise ValueError(f"{where}: {name!r} is the target, so it can't be an input.")
            if self._is_rolled_up and not made and name not in self._key:
                raise ValueError(
                    f"{where}: roll_up leaves no column {name!r}. {suggest(name, self._made)}"
                )
            if role == "bag" and made != "bag":
                raise ValueError(f"{where}: {name!r} is not a bag. Make one with roll_up.")
            if made in ("text", "bag") and role != made:
                raise ValueError(f"{where}: {name!r} must be a {role}, but a step made it {made}.")
        unmade = {name: role for name, role in reads.items() if name not in self._made}
        earlier = {name: self.inputs[name] for name in unmade if name in self.inputs}
        self.inputs |= strictest(earlier, unmade)


def _check_not_reserved(where: str, name: str) -> None:
    if name in _RESERVED:
        raise ValueError(f"{where}: shardfit uses the name {name!r}. Rename it.")
