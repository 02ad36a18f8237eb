"""The inner loop of a partition, as an intrinsic that only compiled code can call. Arrays are given by address.

With AVX-512 it takes sixteen rows at a time. Other processors get a plain loop with the same result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bspmine.backend.codegen import I32, I64, call, elements_at, splat, vectors_for
from bspmine.backend.pointers import int32s_at, words_at

MARK_BITS = 64

_LANES = 16
_ROWS = ir.VectorType(I32, _LANES)
_MASK = ir.VectorType(ir.IntType(1), _LANES)
_MASK_BITS = ir.IntType(_LANES)
_ALIGNMENT = I32(4)


def _has_avx512(context: Any) -> bool:
    _, _, processor_features = context.codegen().magic_tuple()
    return "+avx512bw" in processor_features


def _lanes_below(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """Return the mask of the first `count` lanes."""
    return builder.icmp_signed("<", _ROWS(list(range(_LANES))), splat(builder, builder.trunc(count, I32), _LANES))


def _split_one_by_one(rows: int, count: int, marks: int, others: int) -> int:
    n_marked = 0
    for first in range(0, count, MARK_BITS):
        word = words_at(marks)[first // MARK_BITS]
        for place in range(first, min(first + MARK_BITS, count)):
            # The row is written to both lists, and is overwritten in the one whose count stays.
            row = int32s_at(rows)[place]
            int32s_at(rows)[n_marked] = row
            int32s_at(others)[place - n_marked] = row
            n_marked += types.int64(word & types.uint64(1))
            word >>= types.uint64(1)
    return n_marked


@intrinsic
def split_by_bits(typing_context: Any, rows: Any, count: Any, marks: Any, others: Any) -> Any:
    """Move the marked ones of `count` int32 rows to the front, and the rest to `others`. Return how many are marked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _has_avx512(context):
            return context.compile_internal(builder, _split_one_by_one, signature, arguments)
        rows, count, marks, others = arguments
        n_marked = cgutils.alloca_once_value(builder, I64(0))
        n_others = cgutils.alloca_once_value(builder, I64(0))

        def append(vector: ir.Value, chosen: ir.Value, destination: ir.Value, length: ir.Value) -> None:
            packed = call(builder, "llvm.x86.avx512.mask.compress.v16i32", _ROWS, vector, vector, chosen)
            n_chosen = builder.zext(builder.ctpop(builder.bitcast(chosen, _MASK_BITS)), I64)
            (end,) = elements_at(builder, [destination], I32, builder.load(length))
            place = builder.bitcast(end, _ROWS.as_pointer())
            lanes = _lanes_below(builder, n_chosen)
            call(builder, "llvm.masked.store.v16i32.p0", ir.VoidType(), packed, place, _ALIGNMENT, lanes)
            builder.store(builder.add(builder.load(length), n_chosen), length)

        with cgutils.for_range(builder, vectors_for(builder, count, _LANES)) as loop:
            exists = _lanes_below(builder, builder.sub(count, builder.mul(loop.index, I64(_LANES))))
            (source,) = elements_at(builder, [rows], _ROWS, loop.index)
            vector = call(builder, "llvm.masked.load.v16i32.p0", _ROWS, source, _ALIGNMENT, exists, _ROWS(None))
            (place,) = elements_at(builder, [marks], _MASK_BITS, loop.index)
            is_marked = builder.bitcast(builder.load(place), _MASK)
            append(vector, is_marked, rows, n_marked)
            append(vector, builder.and_(builder.not_(is_marked), exists), others, n_others)
        return builder.load(n_marked)

    return types.int64(*[types.int64] * 4), generate
