"""Numba set-up, and the machine operations that NumPy lacks.

NumPy has no 128-bit integer, so an element mod 2^128 travels as the 16 bytes of a complex128, low word
first. NumPy only ever copies such elements. `plus`, `minus` and `times` do integer arithmetic on them and
on uint64 alike, so one kernel serves both rings.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

if os.path.expanduser("~") == "~":  # an account with no home, for which Numba would make a folder named ~
    os.environ.setdefault("XDG_CACHE_HOME", os.devnull)

_WORD = ir.IntType(64)
_DOUBLE_WORD = ir.IntType(128)


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL. Floats stay strict IEEE on every machine."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """For kernels to call. Each call is compiled with the constants that it passes."""
    return cast(Function, numba.njit(inline="always")(function))


def _as_integer(builder: Any, element: Any) -> Any:
    if element.type == _WORD:
        return element
    low, high = (
        builder.zext(builder.bitcast(builder.extract_value(element, half), _WORD), _DOUBLE_WORD)
        for half in (0, 1)
    )
    return builder.or_(low, builder.shl(high, _DOUBLE_WORD(64)))


def _as_element(builder: Any, integer: Any, element_type: Any) -> Any:
    if element_type == _WORD:
        return integer
    element = element_type(ir.Undefined)
    for half in (0, 1):
        word = builder.trunc(builder.lshr(integer, _DOUBLE_WORD(64 * half)), _WORD)
        element = builder.insert_value(element, builder.bitcast(word, ir.DoubleType()), half)
    return element


def _ring_operation(instruction: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        result = getattr(builder, instruction)(*(_as_integer(builder, operand) for operand in operands))
        return _as_element(builder, result, operands[0].type)

    return intrinsic(lambda context, x, y: (x(x, x), generate))


def _generate_count(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    return builder.ctpop(operands[0])


plus = _ring_operation("add")
minus = _ring_operation("sub")
times = _ring_operation("mul")
shifted_right = _ring_operation("lshr")
count_ones: Any = intrinsic(lambda context, word: (numba.uint64(numba.uint64), _generate_count))
