"""Read a sketch: a TOML file of parameters, and of competing strategies whose costs are formulas in them.

A parameter is a number, a formula in the parameters above it and in the number of ranks p, or a list of such values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import sympy

from costmodel.expressions import Counts, Expr, evaluate, p
from costmodel.files import FormatError, PathLike
from costmodel.program import Program
from costmodel.quantities import BYTES, COUNT, SECONDS, Unit
from costmodel.sketch.checks import LocatedFormula
from costmodel.sketch.entries import TomlEntry, parse_entries, read_entries
from costmodel.sketch.formulas import (
    FormulaWithUnit,
    Namespace,
    check_name,
    distinct_units,
    read_formula,
    read_with_unit,
    symbol_name,
)
from costmodel.sketch.general import general_strategies
from costmodel.sketch.steps import StepReader
from costmodel.trace import TIMED

FORMAT = "bspmine-sketch/1"
EXAMPLES = Path(__file__).with_name("examples")

_MOST_ENTRIES = {"parameters": 1000, "rates": 1000, "strategies": 100}
"""These limits bound the work of a report, which doubles each parameter, and compares every pair of strategies."""
_LONGEST_RATE = 86400


@dataclass(frozen=True)
class SketchParameter:
    """A parameter with the `symbol` that stands for it. `formulas` has each entry of a list, or else the one value."""

    entry: TomlEntry
    symbol: Expr
    unit: Unit
    formulas: list[Expr]
    meaning: str

    @property
    def is_list(self) -> bool:
        return isinstance(self.symbol, sympy.IndexedBase)

    def values(self, counts: Counts) -> list[float]:
        """Return the value of each formula, given p and the values of the parameters above this one."""
        return self._constant_values or self._evaluated(counts)

    @cached_property
    def _constant_values(self) -> list[float] | None:
        """A list may have thousands of plain numbers, and a sweep asks for them thousands of times."""
        if all(formula.is_Rational and formula >= 0 for formula in self.formulas):
            return self._evaluated({"p": 1})
        return None

    def _evaluated(self, counts: Counts) -> list[float]:
        for formula in self.formulas:
            LocatedFormula(self.entry, formula).check(counts)
        return [float(evaluate(formula, counts)) for formula in self.formulas]


@dataclass(frozen=True)
class SketchedStrategy:
    """One strategy of a sketch.

    Attributes
    ----------
    program
        Its supersteps.
    exact
        The same without the exchanges that are marked as approximate, or None if it has no such.
    read, memory
        The bytes that a rank reads once before it starts, and a rank's peak memory.
    formulas, kernel_units
        Each formula, and each kernel and unit that it names, with their lines. They remain to be checked.
    """

    program: Program
    read: Expr
    memory: Expr
    formulas: list[LocatedFormula]
    kernel_units: list[tuple[TomlEntry, TomlEntry]]
    exact: Program | None = None

    @cached_property
    def kernels(self) -> set[str]:
        """The names of all the work that its steps state, such as "flops" or a kernel's."""
        return {work.kernel for _, step in self.program.walk() for work in step.work}

    @property
    def has_timed_work(self) -> bool:
        """Whether any of its work is stated in seconds."""
        return TIMED in self.kernels


@dataclass(frozen=True)
class Sketch:
    """The content of a sketch's file.

    Attributes
    ----------
    size
        The name of the parameter that is the size of the data, if there is one.
    rates
        For each kernel that the sketch brings rates for, the seconds of each unit and of its "calls".
    document
        The file's tables, as they were written.
    """

    path: str
    title: str
    size: str | None
    parameters: dict[str, SketchParameter]
    strategies: dict[str, SketchedStrategy]
    rates: dict[str, dict[str, float]]
    document: dict[str, Any]

    @property
    def meanings(self) -> dict[str, str]:
        """The description of each parameter, by the name of its symbol."""
        return {symbol_name(name): parameter.meaning for name, parameter in self.parameters.items()}

    def counts(self, ranks: int, given: Mapping[str, float | list[float]]) -> dict[str, float | list[float]]:
        """Return the value of every parameter on so many ranks. Those that are `given` replace the file's own."""
        counts: dict[str, float | list[float]] = {"p": ranks}
        for name, parameter in self.parameters.items():
            if name in given:
                value = given[name]
            else:
                values = parameter.values(counts)
                value = values if parameter.is_list else values[0]
            if isinstance(value, list) and parameter.is_list:
                value = [0.0, *value]  # A sketch indexes its lists from 1.
            counts[symbol_name(name)] = value
        del counts["p"]
        return counts


def definitions(parameters: Mapping[str, SketchParameter]) -> dict[Expr, Expr]:
    """Return the formula of each parameter that follows from others or from p, by its symbol. Lists are left out."""
    return {
        parameter.symbol: parameter.formulas[0]
        for parameter in parameters.values()
        if not parameter.is_list and parameter.formulas[0].free_symbols
    }


def read_sketch(path: PathLike) -> Sketch:
    """Read a sketch's file. The bare name of one of the `EXAMPLES` stands for that file."""
    examples = sorted(file.stem for file in EXAMPLES.glob("*.toml"))
    if not Path(path).is_file() and str(path) in examples:
        return replace(read_sketch(EXAMPLES / f"{path}.toml"), path=str(path))
    if not Path(path).exists():
        raise FormatError(f"{path}: no such file; give a sketch's path, or one of the examples {', '.join(examples)}")
    return _sketch_of(read_entries(path))


def parse_sketch(text: str, path: PathLike) -> Sketch:
    """Read a sketch that is in no file yet. Errors name the `path`."""
    return _sketch_of(parse_entries(text, path))


def _sketch_of(top: TomlEntry) -> Sketch:
    keys = top.table(("format", "title", "size", "parameters", "rates", "strategies", "general"))
    if "format" in keys and keys["format"].text() != FORMAT:
        raise keys["format"].error(f"the format is not {FORMAT}; correct it, or upgrade bspmine")
    parameter_entries = _limited_table(keys, "parameters")
    strategy_entries = _limited_table(keys, "strategies")

    names = {"p": FormulaWithUnit(p, COUNT)}
    parameters = {}
    for name, entry in parameter_entries.items():
        parameters[name] = parameter = _read_parameter(entry, names)
        names[name] = FormulaWithUnit(parameter.symbol, parameter.unit)

    strategies = _read_general(keys["general"], names, parameters) if "general" in keys else {}
    for name, entry in strategy_entries.items():
        if name in strategies:
            raise entry.error(f"general has a strategy {name!r} too; choose another name")
        strategies[name] = _read_strategy(entry, names)
    if not strategies:
        raise top.error("there is no strategy; add a [strategies.NAME] table, or a [general] one")

    size = _size_parameter(keys.get("size"), parameters)
    title = keys["title"].text() if "title" in keys else Path(top.path).stem
    rates = {kernel: _read_rates(entry) for kernel, entry in _limited_table(keys, "rates").items()}
    return Sketch(top.path, title, size, parameters, strategies, rates, top.plain())


def _read_rates(kernel: TomlEntry) -> dict[str, float]:
    """Read an entry such as `gradient = { calls = "5 us", cells = "0.4 ns" }`."""
    rates = {}
    for unit, entry in kernel.table().items():
        seconds = read_formula(entry, {}, SECONDS)
        if not 0 <= seconds <= _LONGEST_RATE:
            raise entry.error(f'{unit} must be a time from 0 to a day, such as "2 ns"')
        rates[unit] = float(seconds)
    return rates


def _limited_table(keys: dict[str, TomlEntry], name: str) -> dict[str, TomlEntry]:
    """Return the entries of a top-level table, which may be absent."""
    entries = keys[name].table() if name in keys else {}
    most = _MOST_ENTRIES[name]
    if len(entries) > most:
        first_too_many = list(entries.values())[most]
        raise first_too_many.error(f"a sketch may have {most:,} {name}; split it into several files")
    return entries


def _read_parameter(entry: TomlEntry, names: Namespace) -> SketchParameter:
    """Read `NAME = VALUE`, or `NAME = { value = VALUE, meaning = "…" }`."""
    name = entry.name
    check_name(entry, name, names)
    keys = entry.table(("value", "meaning"), needed=["value"]) if isinstance(entry.value, dict) else {"value": entry}
    value_entry = replace(keys["value"], name=name)  # Messages then name the parameter, and not "value".
    is_list = isinstance(value_entry.value, list)
    entries = value_entry.array() if is_list else [value_entry]
    values = [read_with_unit(replace(listed, name=name), names) for listed in entries]
    units = distinct_units(values)
    if len(units) > 1:
        raise value_entry.error(f"{name} mixes {units[0]} and {units[1]}; give its entries one unit")
    unit = units[0] if units else COUNT

    description = []
    if "meaning" in keys:
        description.append(keys["meaning"].text())
    if unit != COUNT:
        description.append(f"in {unit}")
    if not is_list and values[0].formula.free_symbols:
        description.append(f"= {value_entry.value}")
    symbol = sympy.IndexedBase(symbol_name(name)) if is_list else sympy.Symbol(symbol_name(name))
    return SketchParameter(value_entry, symbol, unit, [value.formula for value in values], ", ".join(description))


def _read_strategy(entry: TomlEntry, names: Namespace) -> SketchedStrategy:
    keys = entry.table(("steps", "read", "memory"), needed=["steps"])
    reader = StepReader(names)
    read = reader.formula(keys.get("read"), BYTES)
    memory = reader.formula(keys.get("memory"), BYTES)
    program = reader.steps(keys["steps"])
    exact = None
    if _has_approximate(keys["steps"].plain()):
        exact = StepReader(names, keeps_approximate=False).steps(keys["steps"])
    return SketchedStrategy(program, read, memory, reader.formulas, reader.kernel_units, exact)


def _has_approximate(steps: list[dict[str, Any]]) -> bool:
    return any(step.get("approximate") or _has_approximate(step.get("steps", step.get("groups", []))) for step in steps)


def _read_general(
    table: TomlEntry, names: Namespace, parameters: Mapping[str, SketchParameter]
) -> dict[str, SketchedStrategy]:
    reader = StepReader(names)
    nothing_read = sympy.Integer(0)
    return {
        name: SketchedStrategy(program, nothing_read, memory, reader.formulas, reader.kernel_units)
        for name, (program, memory) in general_strategies(table, reader, definitions(parameters)).items()
    }


def _size_parameter(entry: TomlEntry | None, parameters: Mapping[str, SketchParameter]) -> str | None:
    """Return the parameter that the key `size` names. Without that key it is n, if there is such a parameter."""
    scalars = [name for name, parameter in parameters.items() if not parameter.is_list]
    if entry is not None:
        return entry.text(scalars)
    return "n" if "n" in scalars else None
