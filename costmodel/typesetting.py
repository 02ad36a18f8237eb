"""Typeset formulas with sympy's printers: as LaTeX, and as the MathML that browsers display without a script."""

import functools
import re
from html import escape
from xml.dom.minidom import Element

import sympy
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.mathml import MathMLPresentationPrinter

from costmodel.expressions import Expr, ell, power

_LARGEST_DENOMINATOR = 100
"""In MathML, a number whose denominator is larger than this is written as a decimal."""
_MOST_TERM_OPERATIONS = 14
"""A term with more operations may be wider than a page."""
_FITTED_DIGITS = 3


def with_decimals(formula: Expr) -> Expr:
    """Return a fitted formula with each coefficient rounded to three digits. Exponents stay as they are.

    >>> from costmodel.expressions import parse
    >>> print(latex(with_decimals(parse("722343*n/(1000000*p) + 12*p + 1234568"))))
    \\frac{0.722 n}{p} + 12 p + 1.23 \\cdot 10^{6}
    """
    # Terms that `tidy` finds to be alike are added up, so their coefficient has to be rounded again.
    return _rounded(tidy(_rounded(sympy.sympify(formula, strict=True))))


def _rounded(node: Expr) -> Expr:
    if node.is_Number:
        rounded = sympy.Rational(f"{float(node):.{_FITTED_DIGITS}g}")
        is_short_integer = rounded.is_Integer and abs(rounded) < 10**_FITTED_DIGITS
        return rounded if is_short_integer else sympy.Float(rounded)
    if node.is_Atom or isinstance(node, sympy.Indexed):
        return node
    if isinstance(node, sympy.Pow | power):
        base, exponent = node.args
        return node.func(_rounded(base), exponent)
    # Max and Min would try to order their arguments again, which is slow.
    options = {"evaluate": False} if isinstance(node, sympy.Max | sympy.Min) else {}
    return node.func(*map(_rounded, node.args), **options)


@functools.lru_cache(maxsize=4096, typed=True)
def tidy(formula: Expr) -> Expr:
    """Take the common factors out of each term, since sympy turns 8*(p - 1) into 8*p - 8."""
    terms = []
    for term in sympy.Add.make_args(sympy.sympify(formula, strict=True)):
        may_have_factors = term.has(sympy.Sum) or (term.is_Mul and term.has(sympy.Add))
        terms.append(sympy.factor_terms(term) if may_have_factors else term)
    return sympy.Add(*terms).replace(_is_constant_sum, _as_product)


def _as_printed(formula: Expr) -> Expr:
    """Return a formula tidied. A long fraction that was written as a decimal, such as 1.26e-5, becomes one again."""
    formula = sympy.sympify(formula, strict=True)
    long_fractions = [number for number in formula.atoms(sympy.Rational) if number.q > _LARGEST_DENOMINATOR]
    return tidy(formula.xreplace({number: sympy.Float(number) for number in long_fractions if number.q % 5 == 0}))


def _is_constant_sum(node: Expr) -> bool:
    return isinstance(node, sympy.Sum) and len(node.limits) == 1 and not node.function.has(*node.variables)


def _as_product(total: Expr) -> Expr:
    ((_, first, last),) = total.limits
    return (last - first + 1) * total.function


def latex(formula: Expr) -> str:
    r"""Return a formula as LaTeX that needs no package. If a symbol is a word, dots separate the factors.

    >>> print(latex(sympy.Symbol("cell") * sympy.Symbol("r_bytes")))
    \mathit{cell} \cdot r_{\mathrm{bytes}}
    >>> from costmodel.expressions import parse
    >>> print(latex(parse("1.26e-5 * n + m/1024")))
    \frac{m}{1024} + 1.26 \cdot 10^{-5} n
    """
    return _latex_printer(formula).doprint(_as_printed(formula))


def latex_terms(formula: Expr) -> list[str]:
    """Return a formula as terms of LaTeX, between which a line can break. All but the first begin with their sign."""
    printer = _latex_printer(formula)
    terms: list[str] = []
    for term in _short_terms(_as_printed(formula)):
        if term.could_extract_minus_sign():
            terms.append(printer.doprint(term))
        else:
            terms.append(f"+ {printer.doprint(term)}" if terms else printer.doprint(term))
    return terms


def _short_terms(formula: Expr) -> list[Expr]:
    """Return terms that add up to the formula. A long product or Σ is split where it holds a sum."""
    if formula.is_Add:
        return [short for term in formula.as_ordered_terms() for short in _short_terms(term)]
    if sympy.count_ops(formula) <= _MOST_TERM_OPERATIONS:
        return [formula]
    if isinstance(formula, sympy.Sum):
        return [sympy.Sum(term, *formula.limits) for term in _short_terms(formula.function)]
    if formula.is_Mul:
        longest = max(formula.args, key=sympy.count_ops)
        others = [factor for factor in formula.args if factor is not longest]
        parts = _short_terms(longest)
        if len(parts) > 1:
            return [short for part in parts for short in _short_terms(sympy.Mul(*others, part))]
    return [formula]


def _latex_printer(formula: Expr) -> LatexPrinter:
    symbols = sympy.sympify(formula, strict=True).atoms(sympy.Symbol)
    has_words = any(_stem(symbol.name).startswith(r"\mathit") for symbol in symbols)
    return _LatexPrinter({"mul_symbol": "dot" if has_words else None})


def _stem(name: str) -> str:
    """Return the part of a symbol's name before its subscript, as LaTeX."""
    stem = name.partition("_")[0]
    if name == ell.name:
        return r"\ell"
    if stem in greek_letters_set:
        return f"\\{stem}"
    return _word(stem, "mathit")


def _word(text: str, font: str) -> str:
    """Set several letters in a font that keeps them together, so that they do not read as a product."""
    plain = re.sub(r"[^A-Za-z0-9_.]", "?", text).replace("_", r"\_")
    return plain if len(text) == 1 or text.isdigit() else f"\\{font}{{{plain}}}"


def mathml(formula: Expr) -> str:
    """Return a formula as HTML. Each term of a sum is an element of its own, so that a line can break between them.

    >>> mathml(sympy.Symbol("k_r"))
    '<math displaystyle="true"><msub><mi>k</mi><mi>r</mi></msub></math>'
    """
    printer = _MathMLPrinter({"mul_symbol": "dot"})
    # sympy's printer would write -(a + b) without its brackets, so that becomes -a - b.
    formula = _as_printed(formula).replace(_is_negated_sum, lambda product: -product.args[1])
    long_fractions = [number for number in formula.atoms(sympy.Rational) if number.q > _LARGEST_DENOMINATOR]
    formula = formula.xreplace({number: sympy.Float(number, 6) for number in long_fractions})

    elements: list[str] = []
    for term in sorted(formula.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign()):
        needs_plus = bool(elements) and not term.could_extract_minus_sign()
        sign = "<mo>+</mo>" if needs_plus else ""
        elements.append(f'<math displaystyle="true">{sign}{printer.doprint(term)}</math>')
    return " ".join(elements).replace("<mo>-</mo>", "<mo>\N{MINUS SIGN}</mo>")  # A hyphen looks too much like a dot.


def _is_negated_sum(node: Expr) -> bool:
    return node.is_Mul and len(node.args) == 2 and node.args[0] == -1 and node.args[1].is_Add


def _decimal_parts(value: Expr) -> tuple[str, int]:
    """Return a decimal's digits, of which there are up to six, and its power of ten if it is very large or small."""
    digits, _, exponent = f"{float(value):g}".partition("e")
    return digits, int(exponent or 0)


# A sympy printer calls the method `_print_NAME` for an expression of the class NAME. `log2` and `power` are the classes
# of `costmodel.expressions`.


class _LatexPrinter(LatexPrinter):
    """`exp` is given if the printed function is itself raised to that power."""

    def _print_Symbol(self, symbol: Expr, style: str = "plain") -> str:
        subscript = symbol.name.partition("_")[2]
        return f"{_stem(symbol.name)}_{{{_word(subscript, 'mathrm')}}}" if subscript else _stem(symbol.name)

    def _print_Float(self, value: Expr) -> str:
        digits, exponent = _decimal_parts(value)
        return rf"{digits} \cdot 10^{{{exponent}}}" if exponent else digits

    def _print_Sum(self, total: Expr) -> str:
        """Write one sign for each index, since sympy's stack of indices under one sign needs amsmath."""
        signs = ""
        for limits in reversed(total.limits):
            index, first, last = map(self._print, limits)
            signs += rf"\sum_{{{index}={first}}}^{{{last}}} "
        term = self._print(total.function)
        if total.function.is_Add:
            term = rf"\left({term}\right)"
        return signs + term

    def _print_log2(self, call: Expr, exp: str | None = None) -> str:
        superscript = f"^{{{exp}}}" if exp else ""
        return rf"\log_2{superscript}\left({self._print(call.args[0])}\right)"

    def _print_power(self, call: Expr, exp: str | None = None) -> str:
        printed = self._print(sympy.Pow(*call.args, evaluate=False))
        return rf"\left({printed}\right)^{{{exp}}}" if exp else printed


class _MathMLPrinter(MathMLPresentationPrinter):
    def _print_Symbol(self, symbol: Expr) -> Element:
        """Escape the name, which may be a user's. sympy writes it into the markup as it is."""
        return super()._print_Symbol(sympy.Symbol(escape(symbol.name)))

    def _print_Float(self, value: Expr) -> Element:
        digits, exponent = _decimal_parts(value)
        number = self.dom.createElement("mn")
        number.appendChild(self.dom.createTextNode(digits))
        if not exponent:
            return number
        dot = self.dom.createElement("mo")
        dot.appendChild(self.dom.createTextNode("\N{MIDDLE DOT}"))
        scale = self.dom.createElement("msup")
        scale.appendChild(self._print(sympy.Integer(10)))
        scale.appendChild(self._print(sympy.Integer(exponent)))
        row = self.dom.createElement("mrow")
        for child in (number, dot, scale):
            row.appendChild(child)
        return row

    def _print_Sum(self, total: Expr) -> Element:
        """Write one sign for each index, since sympy writes only that of the innermost."""
        innermost, *outer = total.limits
        row = super()._print_Sum(sympy.Sum(total.function, innermost))
        for limits in outer:
            sign = super()._print_Sum(sympy.Sum(1, limits)).firstChild
            row.insertBefore(sign, row.firstChild)
        return row

    def _print_log2(self, call: Expr) -> Element:
        return self._print_Function(sympy.Function("log₂")(*call.args))

    def _print_power(self, call: Expr) -> Element:
        return self._print(sympy.Pow(*call.args, evaluate=False))
