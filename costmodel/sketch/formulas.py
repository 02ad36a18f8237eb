"""Read the formulas of a sketch, such as "n * 8 bytes / p", and check their units.

The text goes through Python's parser, and its syntax tree is translated to sympy. It is never run as code.
"""

import ast
import keyword
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import sympy

from costmodel.expressions import OPERATORS, Expr, log2, safe_power
from costmodel.quantities import COUNT, NUMBER, UNITS, Unit
from costmodel.sketch.entries import TomlEntry, choices

MOST_CHARACTERS = 1000

_FUNCTIONS = ("ceil", "floor", "log2", "sqrt", "min", "max")
_KEEPING_UNIT = {"ceil": sympy.ceiling, "floor": sympy.floor, "min": sympy.Min, "max": sympy.Max}
_RESERVED_SYMBOLS = ("s", "u", "g", "G")
_NAME = re.compile(r"[^\W\d_](\w*[^\W_])?")
"""A name starts with a letter, and does not end in an underscore."""
_NUMBER_WITH_UNIT = re.compile(rf"(?<![\w.])({NUMBER}) *(?![eE][-+]?\d)([^\W\d_]+)\b")


class FormulaWithUnit(NamedTuple):
    """The `unit` of a bare number is None, since it takes the unit of whatever it is added to."""

    formula: Expr
    unit: Unit | None


Namespace = Mapping[str, FormulaWithUnit]
"""The symbol that each name stands for. That of a list is a `sympy.IndexedBase`."""


class _NoValueError(Exception):
    """A formula is undefined whatever its symbols are, as log2(0) is."""


def symbol_name(name: str) -> str:
    """Return the name of a parameter's symbol. One that `expressions` has its own use for gets an underscore."""
    return f"{name}_" if name in _RESERVED_SYMBOLS else name


def _is_well_formed(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not keyword.iskeyword(name) and name != "ℓ"


def is_free_name(name: str) -> bool:
    """Return whether a parameter may have this name, and its symbol then has the same."""
    return _is_well_formed(name) and name not in ("p", *_FUNCTIONS, *_RESERVED_SYMBOLS)


def check_name(entry: TomlEntry, name: str, taken: Namespace) -> None:
    """Refuse a name for a new parameter or loop index if it is malformed or in use."""
    if not _is_well_formed(name):
        remedy = "use letters, digits and inner underscores, and no Python keyword"
        raise entry.error(f"{name!r} cannot be a name; {remedy}")
    if name in taken or name in _FUNCTIONS:
        raise entry.error(f"{name!r} already has a meaning; choose another name")


def read_formula(entry: TomlEntry, names: Namespace, unit: Unit = COUNT) -> Expr:
    """Return an entry's formula, which must be in this `unit`. A plain count is taken to be in it."""
    formula, found = read_with_unit(entry, names)
    if found not in (None, COUNT, unit):
        wanted = str(COUNT) if unit == COUNT else f"in {unit}"
        raise entry.error(f"{entry.name} must be {wanted}, but {entry.value!r} is in {found}; correct its units")
    return formula


def read_with_unit(entry: TomlEntry, names: Namespace) -> FormulaWithUnit:
    """Return an entry's formula, and the unit that it turns out to have."""
    if isinstance(entry.value, bool) or not isinstance(entry.value, str | int | float):
        raise entry.error(f"{entry.name} must be a number, or a formula in quotes")
    text = " ".join(str(entry.value).split())
    text = text.replace("^", "**").replace("·", "*").replace("−", "-")
    if len(text) > MOST_CHARACTERS:
        raise entry.error(f"a formula may have {MOST_CHARACTERS:,} characters; give its parts names as parameters")

    as_python = _NUMBER_WITH_UNIT.sub(r"_unit(\1, '\2')", text)  # "8 bytes" becomes "_unit(8, 'bytes')".
    try:
        result = _FormulaReader(entry, names).read(ast.parse(as_python, mode="eval").body)
        if result.formula.has(sympy.zoo, sympy.nan):
            raise _NoValueError
    except (SyntaxError, RecursionError, MemoryError):
        raise entry.error(f"{text!r} is not a formula; write every product with *, and close each bracket") from None
    except (ArithmeticError, TypeError, _NoValueError):
        raise entry.error(f"{text!r} has no value, or too large a one; check its divisions and powers") from None
    return result


@dataclass(frozen=True)
class _FormulaReader:
    """It translates the syntax tree of an `entry`, in which these `names` may occur."""

    entry: TomlEntry
    names: Namespace

    def read(self, node: ast.expr) -> FormulaWithUnit:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if not math.isfinite(value):
                    raise _NoValueError
                return FormulaWithUnit(sympy.Rational(str(value)), None)
            case ast.Call(func=ast.Name(id="_unit"), args=[amount, ast.Constant(value=str() as unit_name)]):
                return self._quantity(amount, unit_name)
            case ast.Name(id=name):
                return self._look_up(name, has_index=False)
            case ast.Subscript(value=ast.Name(id=name), slice=index):
                base, unit = self._look_up(name, has_index=True)
                return FormulaWithUnit(base[self._plain_count(index)], unit)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.read(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                formula, unit = self.read(operand)
                return FormulaWithUnit(-formula, unit)
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return self._power(self.read(left), self._plain_count(right))
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
                return self._in_one_unit(OPERATORS[type(op)], [left, right])
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
                return _product(self.read(left), op, self.read(right))
            case ast.Call(func=ast.Name(id=name), args=[*arguments], keywords=[]):
                return self._call(name, arguments)
        raise self.entry.error(f"a formula has numbers, names, + - * / ** and {', '.join(_FUNCTIONS)}; remove the rest")

    def _quantity(self, amount: ast.expr, unit_name: str) -> FormulaWithUnit:
        if unit_name in self.names and len(unit_name) == 1:  # "4b" could be 4*b or 4 bytes.
            raise self.entry.error(f"{unit_name!r} is a parameter; write a product with *, or spell the unit out")
        if unit_name.lower() not in UNITS:
            raise self.entry.error(f"{unit_name!r} is no unit; write a product with *, or use bytes, GB, flops or ms")
        scale, unit = UNITS[unit_name.lower()]
        return FormulaWithUnit(self.read(amount).formula * sympy.Rational(scale), unit)

    def _look_up(self, name: str, has_index: bool) -> FormulaWithUnit:
        if name not in self.names:
            raise self.entry.error(f"{name!r} is not a parameter above it; {choices(name, self.names)}")
        is_list = isinstance(self.names[name].formula, sympy.IndexedBase)
        if has_index and not is_list:
            raise self.entry.error(f"{name} is not a list; drop its index")
        if is_list and not has_index:
            raise self.entry.error(f"{name} is a list; write {name}[1]")
        return self.names[name]

    def _plain_count(self, node: ast.expr) -> Expr:
        formula, unit = self.read(node)
        if unit not in (None, COUNT):
            raise self.entry.error(f"an index, a power or a logarithm takes a plain count, not {unit}; divide it")
        return formula

    def _power(self, base: FormulaWithUnit, exponent: Expr) -> FormulaWithUnit:
        unit: Unit | None
        if base.unit is None and exponent.is_number:
            unit = None
        elif base.unit is None or base.unit == COUNT:
            unit = COUNT
        elif exponent.is_number:
            unit = COUNT.times(base.unit, Fraction(exponent.p, exponent.q))
        else:
            raise self.entry.error(f"{base.unit} can be raised only to a number; divide the unit out")
        return FormulaWithUnit(_apply(safe_power, base.formula, exponent), unit)

    def _in_one_unit(self, function: Callable[..., Expr], nodes: list[ast.expr]) -> FormulaWithUnit:
        """Apply a function such as a sum or a minimum, whose arguments and result all have the same unit."""
        operands = [self.read(node) for node in nodes]
        units = distinct_units(operands)
        if len(units) > 1:
            raise self.entry.error(f"{self.entry.value!r} mixes {units[0]} and {units[1]}; give its terms one unit")
        formula = _apply(function, *(operand.formula for operand in operands))
        return FormulaWithUnit(formula, units[0] if units else None)

    def _call(self, name: str, arguments: list[ast.expr]) -> FormulaWithUnit:
        if name not in _FUNCTIONS:
            remedy = f"write {name}*(…)" if name in self.names else choices(name, _FUNCTIONS)
            raise self.entry.error(f"there is no function {name!r}; {remedy}")
        if name in ("min", "max"):
            if len(arguments) < 2:
                raise self.entry.error(f"{name} takes two values or more")
        elif len(arguments) != 1:
            raise self.entry.error(f"{name} takes one value")

        if name == "sqrt":
            return self._power(self.read(arguments[0]), sympy.Rational(1, 2))
        if name == "log2":
            argument = self._plain_count(arguments[0])
            if argument.is_number and not argument > 0:
                raise _NoValueError
            return FormulaWithUnit(log2(argument), None if argument.is_number else COUNT)
        return self._in_one_unit(_KEEPING_UNIT[name], arguments)


def distinct_units(formulas: list[FormulaWithUnit]) -> list[Unit]:
    """Return the different units that some formulas have, in order. A bare number has none."""
    return list(dict.fromkeys(unit for _, unit in formulas if unit is not None))


def _product(left: FormulaWithUnit, op: ast.Mult | ast.Div, right: FormulaWithUnit) -> FormulaWithUnit:
    formula = OPERATORS[type(op)](left.formula, right.formula)
    if left.unit is None and right.unit is None:
        return FormulaWithUnit(formula, None)
    exponent = 1 if isinstance(op, ast.Mult) else -1
    return FormulaWithUnit(formula, (left.unit or COUNT).times(right.unit or COUNT, exponent))


def _apply(function: Callable[..., Expr], *arguments: Expr) -> Expr:
    """Call a function that raises ValueError where it is undefined, as the square root of -1 is."""
    try:
        return function(*arguments)
    except ValueError:
        raise _NoValueError from None
