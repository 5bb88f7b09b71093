"""Compiling kernels with numba: on first use, for one signature, cached on disk."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Annotated, Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")


def _array(dtype: str, dimensions: int = 1, *, written: bool = False) -> Any:
    return numba.types.Array(getattr(numba, dtype), dimensions, "C", readonly=not written)


# A kernel's annotations are its numba signature. Arrays that it only reads are declared so,
# which lets one compilation serve memory-mapped and ordinary arrays.
Int = Annotated[int, numba.int64]
Float = Annotated[float, numba.float32]
Flag = Annotated[bool, numba.boolean]
Bytes = Annotated[NDArray[np.uint8], _array("uint8")]
Offsets = Annotated[NDArray[np.int64], _array("int64")]
Hashes = Annotated[NDArray[np.uint32], _array("uint32")]
Packed = Annotated[NDArray[np.uint64], _array("uint64")]
Indices = Annotated[NDArray[np.int32], _array("int32")]
Floats = Annotated[NDArray[np.float32], _array("float32")]
Matrix = Annotated[NDArray[np.float32], _array("float32", 2)]
ByteMatrix = Annotated[NDArray[np.int8], _array("int8", 2)]
OutFloats = Annotated[NDArray[np.float32], _array("float32", written=True)]
OutMatrix = Annotated[NDArray[np.float32], _array("float32", 2, written=True)]

# Fused multiply-adds and approximate roots, but NaN and infinity still behave.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "afn", "arcp", "nsz"}}
_compilers: list[Callable[[], object]] = []


def kernel(function: Callable[P, R], variant: str = "") -> Callable[P, R]:
    """Compile a hot loop that Python calls. It releases the GIL.

    Closures of one function must each name their `variant`: workers that compile at the same
    moment would otherwise write different code to one cache file.
    """
    function.__qualname__ += variant

    @cache
    def compiled() -> Callable[P, R]:
        parameters = inspect.signature(function).parameters.values()
        signature = tuple(parameter.annotation.__metadata__[0] for parameter in parameters)
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
        # On a read-only file system there is nowhere to cache, so each process compiles.
        with suppress(RuntimeError):
            dispatcher.enable_caching()
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast("Callable[P, R]", dispatcher)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return compiled()(*args, **kwargs)

    _compilers.append(compiled)
    return call


def compile_kernels() -> None:
    """Have every kernel that is defined so far ready to run."""
    for compiled in _compilers:
        compiled()


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a piece that only kernels call."""
    return cast("Callable[P, R]", numba.njit(inline="always", **_OPTIONS)(function))


@inline
def span(starts: Offsets, row: int) -> Any:
    """A sparse row's positions. They are unsigned to spare numba's test for negative indices."""
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
