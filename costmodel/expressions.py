"""The symbols that all formulas share, and formulas as text and as numbers."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import sympy

from costmodel.files import FormatError

Expr = Any
"""A sympy expression or a plain number."""

Counts = Mapping[str, float | list[float]]
"""Values by symbol name. A list is the values of an indexed symbol, from index 0."""

p = sympy.Symbol("p")
"""The ranks in the group."""
s = sympy.Symbol("s")
"""A rank's share of the data: 1/p if the split is even."""
u = sympy.Symbol("u")
"""1 on a rank that has a GPU, else 0."""
G = sympy.Symbol("G")
"""The bytes of a rank's share of its GPU."""
g = sympy.Symbol("g")
ell = sympy.Symbol("ℓ")
_ELL = "_ell_"  # Python reads ℓ as l


class log2(sympy.Function):
    """Exact at powers of two, where sympy's own quotient of logarithms can defeat `ceiling`."""

    @classmethod
    def eval(cls, x: Expr) -> Expr:
        return sympy.Rational(math.log2(x)) if x.is_number and x > 0 else None


class power(sympy.Function):
    """Any power, in floating point: a file could ask sympy's own for a number that fills the memory."""

    @classmethod
    def eval(cls, base: Expr, exponent: Expr) -> Expr:
        return sympy.Rational(math.pow(base, exponent)) if base.is_number and exponent.is_number else None


def raised(base: Expr, exponent: Expr) -> Expr:
    is_plain = exponent.is_Integer and abs(exponent) <= 8 and not base.is_number and not base.has(sympy.Pow)
    return base**exponent if is_plain else power(base, exponent)


OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: raised,
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sympy.ceiling: math.ceil,
    sympy.floor: math.floor,
    sympy.Min: min,
    sympy.Max: max,
    sympy.Mod: operator.mod,
    log2: math.log2,
    power: math.pow,
}
_NAMED = {function.__name__: function for function in _FUNCTIONS}


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Expr:
    """Read a formula as `str` prints it. Unlike sympy's own parser, this never runs the text.

    >>> parse("8*(p - 1)*ceiling(C[k]/p)")
    (8*p - 8)*ceiling(C[k]/p)
    """
    try:
        return _build(ast.parse(text.replace(ell.name, _ELL), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        raise FormatError(f"{text[:60]!r} is not a formula") from None


def _build(node: ast.expr) -> Expr:
    match node:
        case ast.Constant(value=int() | float() as value):
            return sympy.Rational(str(value))
        case ast.Name(id=name):
            return ell if name == _ELL else sympy.Symbol(name)
        case ast.Subscript(value=ast.Name(id=name), slice=index):
            return sympy.IndexedBase(name)[_build(index)]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_build(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_build(left), _build(right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _NAMED:
            return _NAMED[name](*map(_build, arguments))
    raise ValueError


def evaluate(expression: Expr, counts: Counts) -> Any:
    """The value of a formula, which is exact if the counts are whole.

    >>> evaluate(parse("C[k] / p"), {"C": [0, 10, 30], "k": 2, "p": 4})
    Fraction(15, 2)
    """
    try:
        value = _as_function(expression)(counts)
        if math.isfinite(value):
            return value
    except KeyError as error:
        raise FormatError(f"the formula {expression} needs a count for {error}") from None
    except (IndexError, TypeError):
        raise FormatError(f"the counts do not fit the formula {expression}") from None
    except (ArithmeticError, ValueError):
        pass
    raise FormatError(f"the formula {expression} has no value for these counts")


def _exact(value: Any) -> Any:
    return int(value) if value == math.floor(value) else value


@functools.lru_cache(maxsize=2**15)
def _as_function(expression: Expr) -> Callable[[Any], Any]:
    """A report evaluates thousands of formulas, and sympy's substitution takes a millisecond for each."""
    node = sympy.sympify(expression, strict=True)
    if isinstance(node, sympy.Indexed):
        name, index = node.base.name, _as_function(node.indices[0])
        return lambda counts: _exact(counts[name][int(index(counts))])
    if node.is_Symbol:
        name = node.name
        return lambda counts: _exact(counts[name])
    if node.is_Atom:
        constant = _exact(Fraction(node.p, node.q) if node.is_Rational else float(node))
        return lambda counts: constant
    parts = list(map(_as_function, node.args))
    if node.is_Pow:
        return lambda counts: Fraction(parts[0](counts)) ** parts[1](counts)
    if node.is_Add or node.is_Mul:
        gather: Any = sum if node.is_Add else math.prod
        return lambda counts: gather([part(counts) for part in parts])
    function = _FUNCTIONS[node.func]
    return lambda counts: function(*[part(counts) for part in parts])
