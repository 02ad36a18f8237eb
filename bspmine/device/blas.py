"""Matrix products for compiled code, by the BLAS that SciPy ships."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_CHAR, _INT = ir.IntType(8), ir.IntType(32)
_ROUTINES = {types.float32: "sgemm", types.float64: "dgemm"}

THREADS = np.ones(1, np.int64)
"""The threads that BLAS may use, which like its own setting holds for the whole process."""

# By name, since cached code must not hold an address.
for _name in _ROUTINES.values():
    binding.add_symbol(f"bspmine_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name))
binding.add_symbol("bspmine_threads", THREADS.ctypes.data)


@intrinsic
def threads(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        known = builder.module.globals.get("bspmine_threads")
        return builder.load(known or ir.GlobalVariable(builder.module, ir.IntType(64), "bspmine_threads"))

    return types.int64(), generate


@intrinsic
def product(_: Any, out: Any, left: Any, right: Any, sizes: Any, turned: Any, adds: Any) -> Any:
    """As `products.product`, with its three `sizes`, and whether each factor is `turned`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        real = context.get_value_type(out.dtype)
        c, a, b = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in range(3))
        m, k, n = (builder.trunc(size, _INT) for size in cgutils.unpack_tuple(builder, arguments[3]))
        turns = cgutils.unpack_tuple(builder, arguments[4])
        flag_a, flag_b = (builder.select(turn, _CHAR(ord("T")), _CHAR(ord("N"))) for turn in turns)
        stride_a, stride_b = builder.select(turns[0], m, k), builder.select(turns[1], k, n)
        kept = builder.select(arguments[5], real(1), real(0))
        # Fortran stores by columns, and so sees the transposes: outᵀ = rightᵀ · leftᵀ.
        given = flag_b, flag_a, n, m, k, real(1), b, stride_b, a, stride_a, kept, c, n
        pointers = [
            v if any(v is array for array in (a, b, c)) else cgutils.alloca_once_value(builder, v) for v in given
        ]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, f"bspmine_{_ROUTINES[out.dtype]}"), pointers)

    shape, flags = types.UniTuple(types.int64, 3), types.UniTuple(types.boolean, 2)
    return types.none(out, left, right, shape, flags, types.boolean), generate
