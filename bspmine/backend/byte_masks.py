"""Compare 64 bytes of text at once. Only compiled code can call this, as it can those in `intrinsics`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bspmine.backend.codegen import I64, pointer_to, splat

MASK_BYTES = 64
_BYTE = ir.IntType(8)
_BYTES = ir.VectorType(_BYTE, MASK_BYTES)


@intrinsic
def equal_bytes(typing_context: Any, address: Any, byte: Any) -> Any:
    """Return a word whose bit i is set if this `byte` is at `address + i`. All `MASK_BYTES` bytes must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text = builder.load(pointer_to(builder, arguments[0], _BYTES), align=1)
        sought = splat(builder, builder.trunc(arguments[1], _BYTE), MASK_BYTES)
        return builder.bitcast(builder.icmp_unsigned("==", text, sought), I64)

    return types.uint64(types.int64, types.int64), generate
