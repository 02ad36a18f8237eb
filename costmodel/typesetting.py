"""Formulas as LaTeX, and as the MathML that browsers set by themselves."""

from html import escape
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter

from costmodel.expressions import Expr, ell, log2, power


def tidy(expression: Expr) -> Expr:
    """Undo sympy's habit of multiplying out 8·(p − 1)."""
    terms = sympy.Add.make_args(sympy.sympify(expression, strict=True))
    return sympy.Add(*(sympy.factor_terms(term) if term.is_Mul or term.has(sympy.Sum) else term for term in terms))


class _Latex(LatexPrinter):
    def _print_Sum(self, total: Expr) -> str:
        """A sign for each index, as sympy's stack of them needs a package."""
        signs = "".join(r"\sum_{{{}={}}}^{{{}}} ".format(*map(self._print, limits)) for limits in total.limits[::-1])
        term = self._print(total.function)
        return signs + (rf"\left({term}\right)" if total.function.is_Add else term)

    def _print_log2(self, call: Expr, exp: str | None = None) -> str:
        return rf"\log_2{f'^{{{exp}}}' if exp else ''}\left({self._print(call.args[0])}\right)"

    def _print_power(self, call: Expr, exp: str | None = None) -> str:
        raised = self._print(sympy.Pow(*call.args, evaluate=False))
        return rf"\left({raised}\right)^{{{exp}}}" if exp else raised


def latex(expression: Expr) -> str:
    return _Latex({"symbol_names": {ell: r"\ell"}}).doprint(tidy(expression))


def mathml(expression: Expr) -> str:
    """Each term of a sum is a formula of its own, so that a long one can be broken between lines.

    >>> mathml(sympy.Symbol("n") / sympy.Symbol("k_r"))
    '<math displaystyle="true"><mfrac><mi>n</mi><msub><mi>k</mi><mi>r</mi></msub></mfrac></math>'
    """
    return " ".join(f'<math displaystyle="true">{term}</math>' for term in _terms(tidy(expression)))


def _tag(name: str, *parts: Any) -> str:
    return f"<{name}>{''.join(map(str, parts))}</{name}>"


def _fenced(inner: str, opening: str = "(", closing: str = ")") -> str:
    return _tag("mrow", _tag("mo", opening), inner, _tag("mo", closing))


def _terms(total: Expr) -> list[str]:
    terms = sorted(total.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
    return [
        _tag("mo", "−") + _factor(-term) if term.could_extract_minus_sign() else _tag("mo", "+") * (i > 0) + _set(term)
        for i, term in enumerate(terms)
    ]


def _factor(node: Expr) -> str:
    return _fenced(_set(node)) if node.is_Add else _set(node)


def _set(node: Expr) -> str:
    """One element."""
    if node.is_Add or node.could_extract_minus_sign():
        return _tag("mrow", *_terms(node))
    if node.is_Integer or (node.is_Number and (node.is_Float or node.q > 100)):
        return _tag("mn", node if node.is_Integer else f"{float(node):g}")
    if isinstance(node, sympy.Indexed):
        return _tag("mrow", _set(node.base.label), _fenced(_set(node.indices[0]), "[", "]"))
    if node.is_Symbol:
        name, _, below = map(escape, node.name.partition("_"))
        return _tag("msub", _tag("mi", name), _tag("mi", below)) if below else _tag("mi", name)
    above, under = sympy.fraction(node, exact=True)
    if under != 1:
        return _tag("mfrac", _set(above), _set(under))
    if node.is_Mul:
        return _tag("mrow", '<mspace width="0.2em"></mspace>'.join(map(_factor, node.as_ordered_factors())))
    if isinstance(node, sympy.Pow | power):
        base, exponent = node.args
        return _tag("msup", _set(base) if base.is_Symbol or base.is_Integer else _fenced(_set(base)), _set(exponent))
    if isinstance(node, sympy.Sum):
        signs = (
            _tag("munderover", _tag("mo", "∑"), _tag("mrow", _set(index), _tag("mo", "="), _set(first)), _set(last))
            for index, first, last in node.limits[::-1]
        )
        return _tag("mrow", *signs, _factor(node.function))
    arguments = _tag("mo", ",").join(map(_set, node.args))
    if isinstance(node, sympy.ceiling | sympy.floor):
        return _fenced(arguments, *("⌈⌉" if isinstance(node, sympy.ceiling) else "⌊⌋"))
    return _tag(
        "mrow", _tag("mtext", "log₂" if isinstance(node, log2) else node.func.__name__.lower()), _fenced(arguments)
    )
