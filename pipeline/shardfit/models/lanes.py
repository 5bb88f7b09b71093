"""A row of a weight matrix as one SIMD value, for numba kernels.

numba vectorises a loop over a row only with checks and remainders that cost more than the
arithmetic, and it can't keep a sum in registers across a sparse row. With the width known at
compile time, LLVM does both on any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_CACHE_LINE = 64
_INT = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        # LLVM breaks any other long vector into single numbers between the turns of a loop.
        self.padded = 1 << (width - 1).bit_length()
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.padded))


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """Where row `args[1]` of the matrix `args[0]` starts."""
    matrix, row = signature.args[:2]
    data = context.make_array(matrix)(context, builder, args[0]).data
    index = context.cast(builder, args[1], row, types.int64)
    start = builder.gep(data, [builder.mul(index, index.type(width))])
    element = context.get_data_type(matrix.dtype)
    return builder.bitcast(start, ir.VectorType(element, width).as_pointer())


def _resized(builder: Any, vector: Any, size: int) -> Any:
    """Cut short, or filled up with zeros."""
    positions = [min(at, vector.type.count) for at in range(size)]
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INT, size)(positions))


@intrinsic(prefer_literal=True)
def load(typing: Any, matrix: Any, row: Any, width: Any) -> Any:
    """A row of a float32 or int8 matrix, as floats."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_row_pointer(context, builder, signature, args, lanes.width), align=1)
        value = _resized(builder, value, lanes.padded)
        if matrix.dtype == types.float32:
            return value
        return builder.sitofp(value, context.get_value_type(lanes))

    return lanes(matrix, row, width), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _resized(builder, args[2], lanes.width)
        builder.store(value, _row_pointer(context, builder, signature, args, lanes.width), 1)

    return types.none(matrix, row, lanes), generate


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """`total + factor * lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(args[0].type(ir.Undefined), args[1], _INT(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes.padded)(None))
        product = builder.fmul(factors, args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return lanes(total, types.float32, lanes), generate


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, matrix: Any, row: Any, width: Any) -> Any:
    """Start bringing a row into cache, without waiting for it."""
    size = width.literal_value * matrix.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _row_pointer(context, builder, signature, args, width.literal_value)
        start = builder.bitcast(pointer, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, size, _CACHE_LINE):
            builder.call(function, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.none(matrix, row, width), generate
