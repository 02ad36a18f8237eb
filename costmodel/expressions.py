"""The symbols that all formulas share, and formulas as text and as numbers."""

import ast
import functools
import math
import operator
from collections.abc import Mapping
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter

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


class log2(sympy.Function):
    """Exact at powers of two, where sympy's own quotient of logarithms can defeat `ceiling`."""

    @classmethod
    def eval(cls, x: Expr) -> Expr:
        return sympy.Rational(math.log2(x)) if x.is_number and x > 0 else None

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\log_2{f'^{{{exp}}}' if exp else ''}\left({printer._print(self.args[0])}\right)"


_FUNCTIONS = {"ceiling": sympy.ceiling, "floor": sympy.floor, "log2": log2, "Min": sympy.Min, "Max": sympy.Max}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def tidy(expression: Expr) -> Expr:
    """Undo sympy's habit of multiplying out 8·(p − 1)."""
    terms = sympy.Add.make_args(sympy.sympify(expression, strict=True))
    return sympy.Add(*(sympy.factor_terms(term) if term.is_Mul or term.has(sympy.Sum) else term for term in terms))


class _Latex(LatexPrinter):
    def _print_Sum(self, total: Expr) -> str:
        """A sign for each index, as matplotlib cannot set sympy's stack of them."""
        signs = "".join(r"\sum_{{{}={}}}^{{{}}} ".format(*map(self._print, limits)) for limits in total.limits[::-1])
        term = self._print(total.function)
        return signs + (rf"\left({term}\right)" if total.function.is_Add else term)


def latex(expression: Expr) -> str:
    return _Latex({"symbol_names": {ell: r"\ell"}}).doprint(tidy(expression))


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Expr:
    """Read a formula as `str` prints it. Unlike sympy's own parser, this never runs the text.

    >>> parse("8*(p - 1)*ceiling(C[k]/p)")
    (8*p - 8)*ceiling(C[k]/p)
    """
    try:
        return _build(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise FormatError(f"{text[:60]!r} is not a formula") from None


def _build(node: ast.expr) -> Expr:
    match node:
        case ast.Constant(value=int() | float() as value):
            return sympy.Rational(str(value))
        case ast.Name(id=name):
            return sympy.Symbol(name)
        case ast.Subscript(value=ast.Name(id=name), slice=index):
            return sympy.IndexedBase(name)[_build(index)]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_build(operand)
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            base, exponent = _build(left), _build(right)
            if exponent.is_number and abs(exponent) <= 8 and not base.is_number and not base.has(sympy.Pow):
                return base**exponent
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_build(left), _build(right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(_build, arguments))
    raise ValueError


def evaluate(expression: Expr, counts: Counts) -> Expr:
    """The exact value of a formula, as a sympy number.

    >>> evaluate(parse("C[k] / p"), {"C": [0, 10, 30], "k": 2, "p": 4})
    15/2
    """
    formula = sympy.sympify(expression, strict=True)
    try:
        entries = {}
        for entry in formula.atoms(sympy.Indexed):
            values: Any = counts[entry.base.name]
            entries[entry] = sympy.Rational(values[int(evaluate(entry.indices[0], counts))])
        formula = formula.xreplace(entries)
        value = formula.xreplace({symbol: sympy.Rational(counts[symbol.name]) for symbol in formula.free_symbols})
    except KeyError as error:
        raise FormatError(f"the formula {expression} needs a count for {error}") from None
    except (IndexError, TypeError):
        raise FormatError(f"the counts do not fit the formula {expression}") from None
    if not value.is_finite:
        raise FormatError(f"the formula {expression} has no value for these counts")
    return value
