"""An exponential that a loop can vectorise."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

LIMIT = 50
"""Arguments are cut off here, so that no result, nor its product with a weight, is denormal and slow."""

_F = np.float32
_LOG2_E, _LN_2_HIGH = _F(1 / math.log(2)), _F(355 / 512)
_LN_2_LOW = _F(math.log(2) - 355 / 512)
_ROUNDER = _F(1.5 * 2**23)
_C2, _C3, _C4, _C5, _C6, _C7 = (_F(1 / math.factorial(k)) for k in range(2, 8))


@intrinsic
def _power_of_two(_: Any, shifted: Any) -> Any:
    """2**k for the whole number k that adding `_ROUNDER` has left in a float's low bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        exponent = builder.add(builder.bitcast(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(exponent, word(23)), ir.FloatType())

    return types.float32(types.float32), generate


def _single(x: Any) -> Any:
    x = _F(-LIMIT) if x < _F(-LIMIT) else _F(LIMIT) if x > _F(LIMIT) else x
    shifted = x * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LN_2_HIGH - k * _LN_2_LOW
    tail = (_C2 + r * _C3) + r * r * ((_C4 + r * _C5) + r * r * (_C6 + r * _C7))
    return (_F(1) + (r + r * r * tail)) * _power_of_two(shifted)


def exp(x: Any) -> Any:
    """In the type of x, and as exact. NaN stays NaN."""
    return math.exp(-LIMIT if x < -LIMIT else LIMIT if x > LIMIT else x)


@overload(exp, jit_options={"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}})
def _typed(x: Any) -> Any:
    return _single if x == types.float32 else exp
