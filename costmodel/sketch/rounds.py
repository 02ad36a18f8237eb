"""All rounds of a loop at once: the values of a formula for every index, as arrays.

The values are exact, as those of `evaluate` are. They are quotients of Python's own integers, and are never reduced.
"""

import functools
import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

from costmodel.expressions import Counts, Expr, evaluate, log2, power
from costmodel.files import FormatError
from costmodel.program import MAX_UNROLLED

Column = NDArray[Any]
"""A value for each round."""

_whole: Any = np.frompyfunc(int, 1, 1)
_IN_FLOATS = {log2: np.frompyfunc(math.log2, 1, 1), power: np.frompyfunc(math.pow, 2, 1)}


class _Quotients(NamedTuple):
    """Each part is an array of objects, or one number for all rounds. Denominators are positive."""

    numerators: Any
    denominators: Any = 1


@dataclass(frozen=True)
class Rounds:
    """So many rounds, which have the same `counts`, and each their own whole value of the `indices`."""

    counts: Counts
    size: int = 1
    indices: dict[str, Column] = field(default_factory=dict)

    def floats(self, formula: Expr) -> Column:
        """Return a formula's value in each round. If it lacks one in any, this raises FormatError."""
        try:
            numerators, denominators = self._quotients(sympy.sympify(formula, strict=True))
            values = np.full(self.size, numerators / denominators, float)
            if np.isfinite(values).all():
                return values
        except (ArithmeticError, ValueError, IndexError):
            pass
        raise FormatError(f"the formula {formula} has no value for these counts")

    def integers(self, formula: Expr) -> Column:
        """Return those values cut to whole numbers, which are exact up to 2⁵³."""
        return np.trunc(self.floats(formula))

    def chosen(self, places: Column) -> "Rounds":
        """Return the rounds at these places."""
        return Rounds(self.counts, len(places), {name: values[places] for name, values in self.indices.items()})

    def counts_at(self, place: int) -> Counts:
        return {**self.counts, **{name: values[place] for name, values in self.indices.items()}}

    def looped(self, index: str, first: Expr, times: Expr) -> tuple["Rounds", Column]:
        """Return the rounds of a loop inside these, and for each the place of the round that it is in."""
        lengths = self.integers(times).clip(min=0)
        if lengths.sum() > MAX_UNROLLED:
            raise TooManyRoundsError(f"loops with an index may run {MAX_UNROLLED:,} times in all; drop an index")
        outer = np.repeat(np.arange(self.size), lengths.astype(np.int64))
        offsets = np.arange(len(outer)) - np.searchsorted(outer, outer)
        values = _whole(self.integers(first))[outer] + offsets.astype(object)
        return Rounds(self.counts, len(outer), {**self.chosen(outer).indices, index: values}), outer

    def _quotients(self, node: Expr) -> _Quotients:
        if not self.size:
            return _Quotients(0)
        if _names_in(node).isdisjoint(self.indices):
            value = evaluate(node, self.counts)
            return _Quotients(*value.as_integer_ratio()) if isinstance(value, Fraction) else _Quotients(value)
        if node.is_Symbol:
            return _Quotients(self.indices[node.name])
        if isinstance(node, sympy.Indexed):
            entries = [int(entry) if entry == int(entry) else entry for entry in self.counts[node.base.name]]  # type: ignore[union-attr]
            return _Quotients(np.array(entries, object)[self.integers(node.indices[0]).astype(np.int64)])
        parts = [self._quotients(argument) for argument in node.args]
        if node.func in _IN_FLOATS:
            return _Quotients(_IN_FLOATS[node.func](*(part.numerators / part.denominators for part in parts)))
        if node.func in _ROUNDING:
            return _Quotients(_ROUNDING[node.func](*parts[0]))
        return functools.reduce(_COMBINING[node.func], parts)


class TooManyRoundsError(FormatError):
    pass


@functools.lru_cache(maxsize=2**15)
def _names_in(node: Expr) -> frozenset[str]:
    return frozenset(symbol.name for symbol in node.atoms(sympy.Symbol))


def _sum(a: _Quotients, b: _Quotients) -> _Quotients:
    return _Quotients(a.numerators * b.denominators + b.numerators * a.denominators, a.denominators * b.denominators)


def _product(a: _Quotients, b: _Quotients) -> _Quotients:
    return _Quotients(a.numerators * b.numerators, a.denominators * b.denominators)


def _raised(base: _Quotients, exponent: _Quotients) -> _Quotients:
    """In a formula, sympy's own powers have a small whole exponent."""
    numerators, denominators = (part ** abs(exponent.numerators) for part in base)
    if exponent.numerators >= 0:
        return _Quotients(numerators, denominators)
    signs = numerators // abs(numerators)  # this raises at 0, as it should
    return _Quotients(denominators * signs, abs(numerators))


def _lesser(a: _Quotients, b: _Quotients) -> _Quotients:
    return _either(a.numerators * b.denominators <= b.numerators * a.denominators, a, b)


def _greater(a: _Quotients, b: _Quotients) -> _Quotients:
    return _either(a.numerators * b.denominators >= b.numerators * a.denominators, a, b)


def _either(is_first: Any, a: _Quotients, b: _Quotients) -> _Quotients:
    pairs = zip(a, b, strict=True)
    return _Quotients(*(np.where(is_first, np.array(x, object, ndmin=1), np.array(y, object)) for x, y in pairs))


_COMBINING = {sympy.Add: _sum, sympy.Mul: _product, sympy.Pow: _raised, sympy.Min: _lesser, sympy.Max: _greater}
_ROUNDING = {
    sympy.floor: lambda numerators, denominators: _whole(numerators // denominators),
    sympy.ceiling: lambda numerators, denominators: -_whole(-numerators // denominators),
}
