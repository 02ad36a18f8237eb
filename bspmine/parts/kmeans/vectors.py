"""The vector code of the search for nearest centres, as wide as the processor has. Only compiled code can call it.

A tile is three vectors of rows, a row in each lane, so any number of centres and features fills the vectors.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

VECTORS, GROUP = 3, 4
"""Three vectors by four centres keep twelve sums in the sixteen registers of AVX2."""
MOST_LANES = 16
PARTIAL_SUMS = 8
_I32, _I64, _F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


class _Code:
    """An IR builder for vectors of one kind of float, with the arguments' arrays as pointers."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any, lanes: int | None = None) -> None:
        features, real = context.codegen().magic_tuple()[2].split(","), signature.args[0].dtype
        self.builder, self.bits = builder, real.bitwidth
        self.lanes = lanes or (512 if "+avx512f" in features else 256 if "+avx" in features else 128) // self.bits
        self.kind = ir.VectorType(context.get_value_type(real), self.lanes)
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        full_name = f"llvm.{name.format(f'v{self.lanes}f{self.bits}')}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, full_name), arguments)

    def at(self, pointer: Any, index: Any, stride: Any = 1) -> Any:
        index, stride = (_I64(each) if isinstance(each, int) else each for each in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def _vector_at(self, pointer: Any, index: int) -> Any:
        return self.builder.bitcast(self.at(pointer, index, self.lanes), self.kind.as_pointer())

    def load(self, pointer: Any, index: int = 0, mask: Any = None) -> Any:
        """Lanes that the mask leaves out are 0, and their memory is not touched."""
        place = self._vector_at(pointer, index)
        if mask is None:
            return self.builder.load(place, align=4)
        return self.call("masked.load.{}.p0", self.kind, place, _I32(4), mask, self.kind(None))

    def store(self, value: Any, pointer: Any, index: int = 0) -> None:
        self.builder.store(value, self._vector_at(pointer, index), align=4)

    def splat(self, value: Any) -> Any:
        kind = ir.VectorType(value.type, self.lanes)
        one = self.builder.insert_element(kind(None), value, _I32(0))
        return self.builder.shuffle_vector(one, kind(None), ir.VectorType(_I32, self.lanes)(None))

    def constant(self, value: float) -> Any:
        return self.kind([value] * self.lanes)

    def fma(self, left: Any, right: Any, total: Any) -> Any:
        return self.call("fmuladd.{}", self.kind, left, right, total)

    def cells(self, values: Any) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, value) for value in values]

    def each_vector(self, length: Any, body: Any) -> None:
        """`body(first entry, mask)` for the whole vectors of a row, and for what is left of it."""
        builder, lanes = self.builder, _I64(self.lanes)
        whole, rest = builder.udiv(length, lanes), builder.urem(length, lanes)
        with cgutils.for_range(builder, whole) as loop:
            body(builder.mul(loop.index, lanes), None)
        with builder.if_then(builder.icmp_unsigned("!=", rest, _I64(0))):
            places = ir.VectorType(_I32, self.lanes)(list(range(self.lanes)))
            body(builder.sub(length, rest), builder.icmp_signed("<", places, self.splat(builder.trunc(rest, _I32))))

    def transposed(self, rows: list[Any]) -> list[Any]:
        """By swapping ever smaller squares across the diagonal."""
        lanes, order = self.lanes, ir.VectorType(_I32, self.lanes)
        for step in (lanes >> shift for shift in range(1, lanes.bit_length())):
            upper = order([lanes + i - step if i & step else i for i in range(lanes)])
            lower = order([lanes + i if i & step else i + step for i in range(lanes)])
            rows = [
                self.builder.shuffle_vector(rows[i & ~step], rows[i | step], lower if i & step else upper)
                for i in range(lanes)
            ]
        return rows


@intrinsic
def tile_rows(_: Any, like: Any) -> Any:
    return types.int64(like), lambda *given: _I64(VECTORS * _Code(*given).lanes)


@intrinsic
def load_tile(_: Any, tile: Any, norms: Any, values: Any, chosen: Any, origin: Any, width: Any) -> Any:
    """The `chosen` rows less the origin, feature by feature, and their squared lengths.

    `tile` and `origin` are padded to whole vectors of features, the origin with zeros.
    """

    def generate(context: Any, builder: Any, *given: Any) -> None:
        code = _Code(context, builder, *given)
        (tile, norms, values, chosen, origin, width), lanes = code.arguments, code.lanes
        with cgutils.for_range(builder, _I64(VECTORS)) as part:
            own, out = code.at(chosen, part.index, lanes), code.at(tile, part.index, lanes)
            rows = [code.at(values, builder.load(code.at(own, lane)), width) for lane in range(lanes)]
            totals = code.cells([code.constant(0)] * 2)

            def body(first: Any, mask: Any) -> None:
                shift, place = code.load(code.at(origin, first)), code.at(out, first, VECTORS * lanes)
                loaded = [builder.fsub(code.load(code.at(row, first), 0, mask), shift) for row in rows]
                for feature, value in enumerate(code.transposed(loaded)):
                    code.store(value, place, VECTORS * feature)
                    builder.store(code.fma(value, value, builder.load(totals[feature % 2])), totals[feature % 2])

            code.each_vector(width, body)
            code.store(builder.fadd(*map(builder.load, totals)), code.at(norms, part.index, lanes))

    return types.none(tile, norms, values, chosen, origin, types.int64), generate


@intrinsic
def score_tile(_: Any, scores: Any, tile: Any, packed: Any, groups: Any, width: Any) -> Any:
    """|c|² − 2 x·c for each centre and row. For each group of centres, `packed` has |c|² and then −2c by feature."""

    def generate(context: Any, builder: Any, *given: Any) -> None:
        code = _Code(context, builder, *given)
        (scores, tile, packed, groups, width), rows = code.arguments, VECTORS * code.lanes
        with cgutils.for_range(builder, groups) as group:
            centres = code.at(packed, builder.mul(group.index, builder.add(width, _I64(1))), GROUP)
            totals = code.cells(code.splat(builder.load(code.at(centres, i // VECTORS))) for i in range(GROUP * VECTORS))
            with cgutils.for_range(builder, width) as feature:
                values = [code.load(code.at(tile, feature.index, rows), part) for part in range(VECTORS)]
                for centre in range(GROUP):
                    factor = code.splat(builder.load(code.at(code.at(centres, feature.index, GROUP), GROUP + centre)))
                    for value, total in zip(values, totals[centre * VECTORS :], strict=False):
                        builder.store(code.fma(value, factor, builder.load(total)), total)
            for index, total in enumerate(totals):
                code.store(builder.load(total), code.at(scores, group.index, GROUP * rows), index)

    return types.none(scores, tile, packed, types.int64, types.int64), generate


@intrinsic
def judge_tile(_: Any, found: Any, scores: Any, count: Any, errors: Any) -> Any:
    """`found` has the rows' squared lengths, and after them gets: the centre of the least score; how much farther any
    other centre is at the least, which is not positive if rounding leaves that in doubt; and the most that the score
    of the true nearest can be. A squared distance is off by at most errors[0] × (itself + |x|²) + errors[1]."""

    def generate(context: Any, builder: Any, *given: Any) -> None:
        code = _Code(context, builder, *given)
        found, scores, count, errors = code.arguments
        bests, seconds, labels = (code.cells([code.constant(v)] * VECTORS) for v in (float("inf"), float("inf"), 0))
        (number,) = code.cells([code.constant(0)])

        def pick(test: str, left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered(test, left, right), left, right)

        with cgutils.for_range(builder, count) as centre:
            here, own = builder.load(number), code.at(scores, centre.index, VECTORS * code.lanes)
            for part, (best, second, label) in enumerate(zip(bests, seconds, labels, strict=True)):
                score, least = code.load(own, part), builder.load(best)
                builder.store(pick("<", pick(">", least, score), builder.load(second)), second)
                builder.store(pick("<", least, score), best)
                builder.store(builder.select(builder.fcmp_ordered("<=", least, score), builder.load(label), here), label)
            builder.store(builder.fadd(here, code.constant(1)), number)
        share, floor = (code.splat(builder.load(code.at(errors, i))) for i in range(2))
        more, less = (combine(code.constant(1), share) for combine in (builder.fadd, builder.fsub))
        for part, (best, second, label) in enumerate(zip(bests, seconds, labels, strict=True)):
            norm = code.load(found, part)
            # Going through 16 times the length makes the slack infinite wherever a score could overflow.
            slack = code.fma(builder.fmul(norm, code.constant(16)), builder.fmul(share, code.constant(1 / 16)), floor)
            near = code.fma(builder.fadd(builder.load(best), norm), more, slack)
            far = builder.fsub(builder.fmul(builder.fadd(builder.load(second), norm), less), slack)
            gap = builder.fsub(*(code.call("sqrt.{}", code.kind, each) for each in (far, near)))
            limit = builder.fsub(builder.fdiv(builder.fadd(near, slack), less), norm)
            for row, value in enumerate((builder.load(label), gap, limit), 1):
                code.store(value, found, row * VECTORS + part)

    return types.none(found, scores, types.int64, errors), generate


@intrinsic
def distance(_: Any, rows: Any, row: Any, centres: Any, centre: Any, width: Any) -> Any:
    """The squared distance in float64, with the same bits on any device: feature f goes to partial sum f mod 8, and
    then the upper half of the sums is added to the lower until one is left."""

    def generate(context: Any, builder: Any, *given: Any) -> Any:
        code = _Code(context, builder, *given, lanes=PARTIAL_SUMS)
        (rows, row, centres, centre, width), wide = code.arguments, ir.VectorType(_F64, PARTIAL_SUMS)
        pair, (total,) = (code.at(rows, row, width), code.at(centres, centre, width)), code.cells([wide(None)])

        def body(first: Any, mask: Any) -> None:
            loaded = (code.load(code.at(each, first), 0, mask) for each in pair)
            difference = builder.fsub(*(builder.fpext(each, wide) if code.bits < 64 else each for each in loaded))
            builder.store(builder.fadd(builder.load(total), builder.fmul(difference, difference)), total)

        code.each_vector(width, body)
        sums = builder.load(total)
        while (half := sums.type.count // 2) > 0:
            halves = (ir.VectorType(_I32, half)(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, each) for each in halves))
        return builder.extract_element(sums, _I32(0))

    return types.float64(rows, types.int64, centres, types.int64, types.int64), generate
