"""The squared distance of a sparse row x from a centre c, in float64 and with the same bits on any processor.

It is first *expanded* as |c|² − 2 x·c + |x|², which reads only the row's own columns of the centre. Sums run in the
order of the entries, with no fused multiply-add. If the result is below |x|² / 1024, it has lost digits by
cancellation, and the distance is found *directly* from the differences instead.

That rule looks at one row and one centre, so a distance does not depend on which other centres a rank has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.extending import intrinsic

from bspmine.algorithms.lloyd.sparse.centres import GROUP_CENTRES, LINE_BYTES
from bspmine.backend.arrays import Array
from bspmine.backend.codegen import I64, emit_prefetch
from bspmine.backend.jit import inlined, unsigned
from bspmine.backend.vectors import VectorCode
from bspmine.numerics.compensated import two_sum

CANCELLATION = 2.0**-10
"""An expanded distance is used if it is above this fraction of |x|²."""
_FLOAT64_EPSILON = float(np.finfo(np.float64).eps)
_SPARE_ROUNDINGS = 8
_ERROR_SAFETY = 8


@inlined
def expanded_distance(row_norm: float, product: float, centre_norm: float) -> float:
    """Return the expanded distance, given |x|², x·c and |c|²."""
    return centre_norm - 2 * product + row_norm


@inlined
def expansion_error(n_terms: int) -> float:
    """Bound the error of an expanded distance whose sums have so many terms, as a fraction of it or of |x|² if more."""
    return _ERROR_SAFETY * _FLOAT64_EPSILON * (n_terms + _SPARE_ROUNDINGS)


@inlined
def key_of(squared_distance: float, label: int, label_mask: int) -> int:
    """Return the key of a distance and a centre's number. That of a negative distance is below all others."""
    return (np.float64(squared_distance).view(np.int64) & ~label_mask) | label  # type: ignore[return-value]


@inlined
def distance_in(key: int, label_mask: int) -> float:
    """Return the squared distance that a key holds."""
    return np.int64(key & ~label_mask).view(np.float64)


@inlined
def direct_distance(columns: Array, entries: Array, groups: Array, norms: Array, centre: int) -> float:
    """Return the direct distance of one row from one of some `TransposedCentres`.

    The columns in which the row has no entry add the centre's norm, less its squares in the other columns. That
    difference is taken in twice the precision.
    """
    group, member = divmod(centre, GROUP_CENTRES)
    inside = 0.0
    covered = 0.0
    covered_error = 0.0
    for entry in range(len(entries)):
        value = np.float64(groups[unsigned(group), unsigned(columns[entry]), unsigned(member)])
        difference = entries[entry] - value
        inside += difference * difference
        covered, error = two_sum(covered, value * value)
        covered_error += error
    covered, covered_error = two_sum(covered, covered_error)
    outside = (norms[0, centre] - covered) + (norms[1, centre] - covered_error)
    return inside + (outside if outside > 0 else 0.0)


@inlined
def distance_between_rows(columns: Array, entries: Array, other_columns: Array, other_entries: Array) -> float:
    """Return the direct distance between two sparse rows."""
    total = 0.0
    other = 0
    for entry in range(len(entries)):
        while other < len(other_entries) and other_columns[other] < columns[entry]:
            total += np.float64(other_entries[other]) * other_entries[other]
            other += 1
        difference = np.float64(entries[entry])
        if other < len(other_entries) and other_columns[other] == columns[entry]:
            difference -= other_entries[other]
            other += 1
        total += difference * difference
    for rest in range(other, len(other_entries)):
        total += np.float64(other_entries[rest]) * other_entries[rest]
    return total


@intrinsic
def group_products(
    typing_context: object,
    group: types.Array,
    columns: types.Array,
    entries: types.Array,
    n_entries: types.Integer,
    next_columns: types.Array,
    n_next: types.Integer,
    products: types.Array,
) -> Any:
    """Set `products` to x·c for the 16 centres of a group, and return |x|².

    Meanwhile it starts to load the group's values in `next_columns`, which are those of the next row, and at least one.
    """

    def generate(context: BaseContext, builder: ir.IRBuilder, *call: Any) -> ir.Value:
        code = VectorCode(context, builder, call, lanes=GROUP_CENTRES)
        group, columns, entries, n_entries, next_columns, n_next, products = code.arguments
        double = ir.DoubleType()
        totals, norm = code.cells([ir.VectorType(double, GROUP_CENTRES)(None), double(0)])
        last_next = builder.sub(n_next, I64(1))

        def column_at(listed: ir.Value, position: ir.Value) -> ir.Value:
            column = builder.zext(builder.load(code.at(listed, position)), I64)
            return code.at(group, column, GROUP_CENTRES)

        with cgutils.for_range(builder, n_entries) as loop:
            ahead = builder.select(builder.icmp_signed("<", loop.index, last_next), loop.index, last_next)
            address = builder.ptrtoint(column_at(next_columns, ahead), I64)
            for offset in range(0, GROUP_CENTRES * code.bits // 8, LINE_BYTES):
                emit_prefetch(builder, builder.add(address, I64(offset)), locality=3)

            value = builder.load(code.at(entries, loop.index))
            if code.bits == 32:
                value = builder.fpext(value, double)
            terms = builder.fmul(code.splat(value), code.widened(code.load(column_at(columns, loop.index))))
            builder.store(builder.fadd(builder.load(totals), terms), totals)
            builder.store(builder.fadd(builder.load(norm), builder.fmul(value, value)), norm)
        code.store_wide(builder.load(totals), products)
        return builder.load(norm)

    return types.float64(group, columns, entries, types.int64, next_columns, types.int64, products), generate
