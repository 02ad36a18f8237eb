"""The two inner loops of a partition, as intrinsics that only compiled code can call. Arrays are given by address.

With AVX-512 they take sixteen rows at a time. Other processors get plain loops with the same results.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bspmine.backend.codegen import I32, I64, call, elements_at, pointer_to, splat, vectors_for
from bspmine.backend.intrinsics import word_at
from bspmine.backend.pointers import int32s_at, words_at

MARK_BITS = 64
COLUMN_PADDING = 7
"""A bin is read with the bytes that follow it, so a column must have this many after its last row."""

_LANES = 16
_ROWS = ir.VectorType(I32, _LANES)
_MASK = ir.VectorType(ir.IntType(1), _LANES)
_MASK_BITS = ir.IntType(_LANES)
_SET_WORDS = ir.VectorType(I32, 8)
_ALIGNMENT = I32(4)


def _has_avx512(context: Any) -> bool:
    _, _, processor_features = context.codegen().magic_tuple()
    return "+avx512bw" in processor_features


def _lanes_below(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """Return the mask of the first `count` lanes."""
    return builder.icmp_signed("<", _ROWS(list(range(_LANES))), splat(builder, builder.trunc(count, I32), _LANES))


def _each_vector(
    builder: ir.IRBuilder, rows: ir.Value, count: ir.Value, body: Callable[[ir.Value, ir.Value, ir.Value], object]
) -> None:
    """Emit `body(vector's number, its rows, the mask of those that exist)` for a list of rows."""
    with cgutils.for_range(builder, vectors_for(builder, count, _LANES)) as loop:
        exists = _lanes_below(builder, builder.sub(count, builder.mul(loop.index, I64(_LANES))))
        (source,) = elements_at(builder, [rows], _ROWS, loop.index)
        vector = call(builder, "llvm.masked.load.v16i32.p0", _ROWS, source, _ALIGNMENT, exists, _ROWS(None))
        body(loop.index, vector, exists)


def _look_up_one_by_one(marks: int, rows: int, count: int, column: int, bin_set: int) -> None:
    for first in range(0, count, MARK_BITS):
        word = types.uint64(0)
        for bit in range(min(MARK_BITS, count - first)):
            its_bin = word_at(column + int32s_at(rows)[first + bit]) & types.uint64(255)
            is_in_set = (words_at(bin_set)[its_bin >> 6] >> (its_bin & types.uint64(63))) & types.uint64(1)
            word |= is_in_set << types.uint64(bit)
        words_at(marks)[first // MARK_BITS] = word


@intrinsic
def look_up_bits(typing_context: Any, marks: Any, rows: Any, count: Any, column: Any, bin_set: Any) -> Any:
    """Set bit i of `marks`, which are 0, to bit `column[rows[i]]` of the 256 in `bin_set`, for `count` int32 rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _has_avx512(context):
            return context.compile_internal(builder, _look_up_one_by_one, signature, arguments)
        marks, rows, count, column, bin_set = arguments
        half = builder.load(pointer_to(builder, bin_set, _SET_WORDS), align=4)
        set_words = builder.shuffle_vector(half, half, _ROWS(list(range(_LANES))))
        bytes_of_column = pointer_to(builder, column, ir.IntType(8))

        def mark(number: ir.Value, vector: ir.Value, exists: ir.Value) -> None:
            gather = "llvm.x86.avx512.mask.gather.dpi.512"
            bins = call(builder, gather, _ROWS, _ROWS(None), bytes_of_column, vector, exists, I32(1))
            # Of the 32 bits that were read, the permutation heeds bits 5 to 8, and the set is there twice for bit 8.
            word_numbers = builder.lshr(bins, _ROWS([5] * _LANES))
            words = call(builder, "llvm.x86.avx512.permvar.si.512", _ROWS, set_words, word_numbers)
            bits = builder.trunc(builder.lshr(words, builder.and_(bins, _ROWS([31] * _LANES))), _MASK)
            (place,) = elements_at(builder, [marks], _MASK_BITS, number)
            builder.store(builder.bitcast(builder.and_(bits, exists), _MASK_BITS), place)

        _each_vector(builder, rows, count, mark)
        return context.get_dummy_value()

    return types.none(*[types.int64] * 5), generate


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

        def split(number: ir.Value, vector: ir.Value, exists: ir.Value) -> None:
            (place,) = elements_at(builder, [marks], _MASK_BITS, number)
            is_marked = builder.bitcast(builder.load(place), _MASK)
            append(vector, is_marked, rows, n_marked)
            append(vector, builder.and_(builder.not_(is_marked), exists), others, n_others)

        _each_vector(builder, rows, count, split)
        return builder.load(n_marked)

    return types.int64(*[types.int64] * 4), generate
