"""Arithmetic on columns. A formula is parsed and walked; nothing in it is ever executed."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from shardfit.errors import suggest
from shardfit.prepare.step import Columns, RowStep
from shardfit.settings import Role

Term = Callable[[Mapping[str, Any]], Any]
_LONGEST = 1_000  # characters, which also keeps the nesting within Python's stack
_QUOTED = re.compile(r"`([^`]+)`")


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    """A test that gives 1 or 0, or a missing value where an operand is missing."""
    return lambda *operands: np.where(
        reduce(np.logical_or, map(np.isnan, operands)), np.nan, test(*operands)
    )


def _across(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: reduce(combine, operands)


def _where(test: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, chosen, otherwise))


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Lt: _truth(np.less),
    ast.LtE: _truth(np.less_equal),
    ast.Gt: _truth(np.greater),
    ast.GtE: _truth(np.greater_equal),
    ast.Eq: _truth(np.equal),
    ast.NotEq: _truth(np.not_equal),
    ast.Not: _truth(np.logical_not),
    ast.And: _across(_truth(np.logical_and)),
    ast.Or: _across(_truth(np.logical_or)),
}
# Each function with its number of arguments, or None for two or more.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    "abs": (np.abs, 1),
    "sqrt": (np.sqrt, 1),
    "log": (np.log, 1),
    "log1p": (np.log1p, 1),
    "exp": (np.exp, 1),
    "floor": (np.floor, 1),
    "round": (np.round, 1),
    "missing": (lambda value: np.isnan(value) * 1.0, 1),
    "min": (_across(np.fmin), None),
    "max": (_across(np.fmax), None),
    "first": (_across(lambda value, other: np.where(np.isnan(value), other, value)), None),
    "where": (_where, 3),
}


@dataclass(frozen=True)
class Parsed:
    columns: tuple[str, ...]
    compute: Term


@lru_cache(maxsize=4096)
def parse(formula: str) -> Parsed:
    if len(formula) > _LONGEST:
        raise ValueError(f"A formula has at most {_LONGEST:,} characters. Make it in parts.")
    quoted = {f"_quoted_{at}_": name for at, name in enumerate(_QUOTED.findall(formula))}
    stand_ins = iter(quoted)
    plain = " ".join(_QUOTED.sub(lambda _: f" {next(stand_ins)} ", formula).split())
    columns: list[str] = []

    def call(function: Callable[..., Any], *nodes: ast.expr) -> Term:
        operands = [build(node) for node in nodes]
        return lambda values: function(*(operand(values) for operand in operands))

    def build(node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() as number):
                constant = np.float64(number)
                return lambda values: constant
            case ast.Name(name):
                columns.append(column := quoted.get(name, name))
                return lambda values: values[column]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return call(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return call(_OPERATORS[type(sign)], operand)
            case ast.BoolOp(word, operands):
                return call(_OPERATORS[type(word)], *operands)
            case ast.Call(ast.Name(name), arguments, []):
                return call(_function(name, len(arguments)), *arguments)
        raise ValueError(
            f"{ast.unparse(node)!r} is not allowed in the formula {formula!r}. Use numbers, "
            f"columns, + - * / // % **, single comparisons, and, or, not, {', '.join(_FUNCTIONS)}."
        )

    try:
        compute = build(ast.parse(plain, mode="eval").body)
    except (SyntaxError, OverflowError, RecursionError):
        raise ValueError(
            f"The formula {formula!r} can't be read. Check its brackets, and put `backticks` "
            "round a column's name that has spaces or starts with a digit."
        ) from None
    return Parsed(tuple(dict.fromkeys(columns)), compute)


def _function(name: str, given: int) -> Callable[..., Any]:
    if name not in _FUNCTIONS:
        raise ValueError(f"There is no function {name!r}. {suggest(name, _FUNCTIONS)}")
    function, wanted = _FUNCTIONS[name]
    if given < 2 if wanted is None else given != wanted:
        raise ValueError(f"{name}() takes {wanted or '2 or more'} argument(s), not {given}.")
    return function


class Formula(RowStep):
    """Numbers computed from others, in order. A result that isn't finite is missing."""

    step: Literal["formula"]
    make: dict[str, str] = Field(min_length=1)

    @field_validator("make")
    @classmethod
    def _check_formulas(cls, make: dict[str, str]) -> dict[str, str]:
        for formula in make.values():
            parse(formula)
        return make

    @property
    def reads(self) -> Mapping[str, Role]:
        names = list(self.make)
        return {
            column: "number"
            for at, formula in enumerate(self.make.values())
            for column in parse(formula).columns
            if column not in names[:at]
        }

    @property
    def makes(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.make, "number")

    def apply(self, table: pa.Table) -> Columns:
        values = {name: table[name].to_numpy() for name in self.reads}
        with np.errstate(all="ignore"):
            for name, formula in self.make.items():
                result = np.broadcast_to(parse(formula).compute(values), len(table))
                values[name] = np.where(np.isfinite(result), result, np.nan)
        return {name: pa.array(values[name]) for name in self.make}
