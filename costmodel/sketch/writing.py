"""Write formulas, times and whole sketches as the text that `file.read_sketch` reads, for people to read and edit."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import sympy
from sympy.printing.str import StrPrinter

from costmodel.expressions import Expr, power

_TIME_UNITS = ((1.0, "seconds"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_LARGEST_PLAIN_DIVISOR = 1024
_FUNCTION_NAMES = {"ceiling": "ceil", "Max": "max", "Min": "min"}


class _FormulaPrinter(StrPrinter):
    """It prints a sketch's functions by their names there, and a fitted number with four digits."""

    def _print_Float(self, number: Expr) -> str:
        return f"{float(number):.4g}"

    def _print_power(self, formula: Expr) -> str:
        base, exponent = map(self._print, formula.args)
        return f"sqrt({base})" if exponent == "1/2" else f"({base})**({exponent})"


def formula_text(formula: Expr) -> str | int:
    """Return a formula as a sketch has it. A whole number stays one.

    >>> n, p = sympy.symbols("n p")
    >>> formula_text(sympy.Rational(2, 3) * n / p + sympy.ceiling(power(p, sympy.S.Half))), formula_text(12)
    ('0.6667*n/p + ceil(sqrt(p))', 12)
    """
    formula = sympy.sympify(formula, strict=True)
    if formula.is_Integer:
        return int(formula)
    inverse_roots = {
        each: 1 / power(each.args[0], sympy.S.Half) for each in formula.atoms(power) if each.args[1] == -sympy.S.Half
    }
    formula = formula.xreplace(inverse_roots)
    decimals = {number: sympy.Float(number) for number in formula.atoms(sympy.Rational) if not _is_plain(number)}
    text = _FormulaPrinter().doprint(formula.xreplace(decimals))
    return re.sub(r"\b(ceiling|Max|Min)(?=\()", lambda name: _FUNCTION_NAMES[name[0]], text)


def _is_plain(number: sympy.Rational) -> bool:
    """Return whether a number reads better as it is than as a decimal."""
    return number.is_Integer or (abs(number.p) == 1 and number.q <= _LARGEST_PLAIN_DIVISOR)


def seconds_text(seconds: float, factor: Expr = 1) -> str:
    """Return a time with its unit, multiplied by a formula.

    >>> seconds_text(0.00025), seconds_text(2.04e-9, sympy.Symbol("n") ** 2)
    ('250 us', '2.04 ns * n**2')
    """
    scale, unit = next((entry for entry in _TIME_UNITS if seconds >= entry[0]), _TIME_UNITS[-1])
    time = f"{float(f'{seconds / scale:.3g}'):g} {unit}"
    return time if factor == 1 else f"{time} * {formula_text(factor)}".replace("* 1/", "/ ")


def toml_text(document: Mapping[str, Any]) -> str:
    """Return the tables of a sketch as TOML. Each step is a table under a header, with a line for each key.

    >>> print(toml_text({"parameters": {"n": 5}, "strategies": {"by rows": {"steps": [{"flops": "n/p"}]}}}))
    [parameters]
    n = 5
    <BLANKLINE>
    [strategies."by rows"]
    <BLANKLINE>
    [[strategies."by rows".steps]]
    flops = "n/p"
    <BLANKLINE>
    """
    lines = [_line(key, value) for key, value in document.items() if not isinstance(value, dict)]
    for key, table in document.items():
        if key == "strategies":
            for name, strategy in table.items():
                lines += _table_lines(f"strategies.{_key(name)}", strategy)
        elif isinstance(table, dict) and table:
            lines += _table_lines(key, table)
    return "\n".join(lines).lstrip() + "\n"


def _table_lines(path: str, table: Mapping[str, Any], is_in_list: bool = False) -> Iterator[str]:
    yield ""
    yield f"[[{path}]]" if is_in_list else f"[{path}]"
    nested = {key: value for key, value in table.items() if isinstance(value, list) and isinstance(value[0], dict)}
    for key, value in table.items():
        if key not in nested:
            yield _line(key, value)
    for key, steps in nested.items():
        for step in steps:
            yield from _table_lines(f"{path}.{key}", step, is_in_list=True)


def _line(key: str, value: Any) -> str:
    return f"{_key(key)} = {_value(value)}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_line(key, entry) for key, entry in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False)
