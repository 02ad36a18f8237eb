"""A sketch's formulas, with their units. They are parsed, and never run."""

import ast
import keyword
import math
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import sympy

from costmodel.expressions import OPERATORS, Expr, log2, raised
from costmodel.quantities import COUNT, NUMBER, UNITS, Unit
from costmodel.sketch.entries import Entry, choices

MOST_CHARACTERS = 1000
_TAKEN = ("s", "u", "g", "G")
"""The timing has its own use for these names, so a sketch's are written with a trailing underscore."""
_WITH_UNIT = re.compile(rf"(?<![\w.])({NUMBER}) *(?![eE][-+]?\d)([^\W\d_]+)\b")


class Term(NamedTuple):
    """The `unit` of a bare number is None: it takes that of whatever it is added to."""

    formula: Expr
    unit: Unit | None


Names = Mapping[str, Term]
"""The formula of a list is an `IndexedBase`."""


def stored_name(name: str) -> str:
    return name + "_" * (name in _TAKEN)


def check_name(entry: Entry, name: str, taken: Names) -> None:
    if not re.fullmatch(r"[^\W\d_](\w*[^\W_])?", name) or keyword.iskeyword(name) or name == "ℓ":
        raise entry.error(
            f"{name!r} cannot be a name; use letters, digits and inner underscores, and no Python keyword"
        )
    if name in taken or name in _FUNCTIONS:
        raise entry.error(f"{name!r} already has a meaning; choose another name")


def read_term(entry: Entry, names: Names) -> Term:
    if isinstance(entry.value, bool) or not isinstance(entry.value, str | int | float):
        raise entry.error(f"{entry.name} must be a number, or a formula in quotes")
    text = " ".join(str(entry.value).replace("^", "**").replace("·", "*").replace("−", "-").split())
    if len(text) > MOST_CHARACTERS:
        raise entry.error(f"a formula may have {MOST_CHARACTERS:,} characters; give its parts names as parameters")
    try:
        term = _Reader(entry, names).read(ast.parse(_WITH_UNIT.sub(r"_unit(\1, '\2')", text), mode="eval").body)
        if not term.formula.has(sympy.zoo, sympy.nan):
            return term
    except (SyntaxError, RecursionError, MemoryError):
        raise entry.error(f"{text!r} is not a formula; write every product with *, and close each bracket") from None
    except (ArithmeticError, TypeError, _NoValue):
        pass
    raise entry.error(f"{text!r} has no value, or too large a one; check its divisions and powers")


def read_formula(entry: Entry, names: Names, unit: Unit = COUNT) -> Expr:
    """A plain count is taken to be in the `unit` that belongs here."""
    term = read_term(entry, names)
    if term.unit not in (None, COUNT, unit):
        raise entry.error(
            f"{entry.name} must be {_words(unit)}, but {entry.value!r} is {_words(term.unit)}; mend its units"
        )
    return term.formula


def _words(unit: Unit | None) -> str:
    return f"in {unit}" if unit and unit != COUNT else str(COUNT)


class _NoValue(Exception):
    pass


_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "ceil": sympy.ceiling,
    "floor": sympy.floor,
    "log2": log2,
    "sqrt": lambda x: raised(x, sympy.Rational(1, 2)),
    "min": sympy.Min,
    "max": sympy.Max,
}


class _Reader(NamedTuple):
    entry: Entry
    names: Names

    def read(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if not math.isfinite(value):
                    raise _NoValue
                return Term(sympy.Rational(str(value)), None)
            case ast.Call(func=ast.Name(id="_unit"), args=[amount, ast.Constant(value=str() as name)]):
                if name in self.names and len(name) == 1:
                    raise self.entry.error(f"{name!r} is a parameter; write a product with *, or spell the unit out")
                if name.lower() not in UNITS:
                    raise self.entry.error(
                        f"{name!r} is no unit; write a product with *, or use bytes, GB, flops or ms"
                    )
                scale, unit = UNITS[name.lower()]
                return Term(self.read(amount).formula * sympy.Rational(scale), unit)
            case ast.Name(id=name):
                return self._named(name, is_list=False)
            case ast.Subscript(value=ast.Name(id=name), slice=index):
                listed = self._named(name, is_list=True)
                return Term(listed.formula[self._plain(index)], listed.unit)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                term = self.read(operand)
                return Term(-term.formula, term.unit) if isinstance(sign, ast.USub) else term
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return self._raised(self.read(left), self._plain(right))
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
                return self._alike(OPERATORS[type(op)], [left, right])
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
                a, b = self.read(left), self.read(right)
                product = (a.unit or COUNT).times(b.unit or COUNT, 1 if isinstance(op, ast.Mult) else -1)
                return Term(OPERATORS[type(op)](a.formula, b.formula), (a.unit or b.unit) and product)
            case ast.Call(func=ast.Name(id=name), args=[*arguments], keywords=[]):
                return self._called(name, arguments)
        raise self.entry.error(f"a formula has numbers, names, + - * / ** and {', '.join(_FUNCTIONS)}; remove the rest")

    def _named(self, name: str, is_list: bool) -> Term:
        if name not in self.names:
            raise self.entry.error(f"{name!r} is not a parameter above it; {choices(name, self.names)}")
        if isinstance(self.names[name].formula, sympy.IndexedBase) != is_list:
            raise self.entry.error(
                f"{name} is no list; drop its index" if is_list else f"{name} is a list; write {name}[1]"
            )
        return self.names[name]

    def _plain(self, node: ast.expr) -> Expr:
        if (term := self.read(node)).unit not in (None, COUNT):
            raise self.entry.error(f"an index, a power or a logarithm takes a plain count, not {term.unit}; divide it")
        return term.formula

    def _raised(self, base: Term, exponent: Expr) -> Term:
        unit = base.unit or (None if exponent.is_number else COUNT)
        if unit not in (None, COUNT):
            if not exponent.is_number:
                raise self.entry.error(f"{unit} can be raised only to a number; divide the unit out")
            unit = COUNT.times(base.unit or COUNT, Fraction(exponent.p, exponent.q))
        return Term(_valued(raised, base.formula, exponent), unit)

    def _alike(self, combine: Callable[..., Expr], nodes: list[ast.expr]) -> Term:
        terms = [self.read(node) for node in nodes]
        units = list(dict.fromkeys(term.unit for term in terms if term.unit))
        if len(units) > 1:
            raise self.entry.error(f"{self.entry.value!r} mixes {units[0]} and {units[1]}; give its terms one unit")
        return Term(_valued(combine, *(term.formula for term in terms)), units[0] if units else None)

    def _called(self, name: str, arguments: list[ast.expr]) -> Term:
        if name not in _FUNCTIONS:
            remedy = f"write {name}*(…)" if name in self.names else choices(name, _FUNCTIONS)
            raise self.entry.error(f"there is no function {name!r}; {remedy}")
        if not arguments or (len(arguments) > 1) != (name in ("min", "max")):
            raise self.entry.error(f"{name} takes {'two values or more' if name in ('min', 'max') else 'one value'}")
        if name == "sqrt":
            return self._raised(self.read(arguments[0]), sympy.Rational(1, 2))
        if name == "log2":
            inner = self._plain(arguments[0])
            if inner.is_number and not inner > 0:
                raise _NoValue
            return Term(log2(inner), None if inner.is_number else COUNT)
        return self._alike(_FUNCTIONS[name], arguments)


def _valued(function: Callable[..., Expr], *arguments: Any) -> Expr:
    try:
        return function(*arguments)
    except ValueError:
        raise _NoValue from None
