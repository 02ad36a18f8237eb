"""Read a sketch: its parameters, and its competing strategies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import sympy

from costmodel.expressions import Counts, Expr, evaluate, p
from costmodel.files import FormatError, PathLike
from costmodel.program import Program
from costmodel.quantities import BYTES, COUNT
from costmodel.records import StoredCounts
from costmodel.sketch.entries import Entry, read_entries
from costmodel.sketch.formulas import Term, check_name, read_term, stored_name
from costmodel.sketch.general import general_strategies
from costmodel.sketch.steps import Placed, Scope

FORMAT = "bspmine-sketch/1"
EXAMPLES = Path(__file__).with_name("examples")
_MOST = {"parameters": 1000, "strategies": 100}
"""A report doubles each parameter in turn, and compares every pair of strategies."""


@dataclass(frozen=True)
class Parameter:
    """`formulas` are the entries of a list, or else the one value."""

    entry: Entry
    term: Term
    formulas: list[Expr]
    meaning: str

    @property
    def is_list(self) -> bool:
        return isinstance(self.term.formula, sympy.IndexedBase)

    def values(self, counts: Counts) -> list[float]:
        """Return the value of each formula, given the counts of the parameters above."""
        return self._constants or self._evaluated(counts)

    @cached_property
    def _constants(self) -> list[float] | None:
        return self._evaluated({"p": 1}) if all(each.is_Rational and each >= 0 for each in self.formulas) else None

    def _evaluated(self, counts: Counts) -> list[float]:
        for formula in self.formulas:
            Placed(self.entry, formula, ()).check(counts)
        return [float(evaluate(formula, counts)) for formula in self.formulas]


@dataclass(frozen=True)
class Sketched:
    """A strategy. `read` and `memory` are a rank's bytes: those that it reads once, first, and its peak."""

    program: Program
    read: Expr
    memory: Expr
    scope: Scope


@dataclass(frozen=True)
class Sketch:
    path: str
    title: str
    size: str | None
    parameters: dict[str, Parameter]
    strategies: dict[str, Sketched]

    @property
    def meanings(self) -> dict[str, str]:
        return {stored_name(name): each.meaning for name, each in self.parameters.items()}

    def counts(self, ranks: int, values: Mapping[str, float | list[float]]) -> StoredCounts:
        """The parameters' values on so many ranks. Those that follow from `values` are worked out anew."""
        counts: StoredCounts = {"p": ranks}
        for name, each in self.parameters.items():
            if name not in values:
                own = each.values(counts)
            elif each.is_list:
                own = values[name]  # type: ignore[assignment]
            else:
                own = [values[name]]  # type: ignore[list-item]
            counts[stored_name(name)] = [0.0, *own] if each.is_list else own[0]
        del counts["p"]
        return counts


def definitions(parameters: Mapping[str, Parameter]) -> dict[Expr, Expr]:
    """Of those that follow from others."""
    derived = (each for each in parameters.values() if not each.is_list and each.formulas[0].free_symbols)
    return {each.term.formula: each.formulas[0] for each in derived}


def read_sketch(path: PathLike) -> Sketch:
    """A file, or by its bare name one of the examples."""
    shipped = sorted(each.stem for each in EXAMPLES.glob("*.toml"))
    if not Path(path).is_file() and str(path) in shipped:
        return replace(read_sketch(EXAMPLES / f"{path}.toml"), path=str(path))
    if not Path(path).exists():
        raise FormatError(f"{path}: no such file; give a sketch's path, or one of the examples {', '.join(shipped)}")
    top = read_entries(path)
    keys = top.table(("format", "title", "size", "parameters", "strategies", "general"))
    if "format" in keys and keys["format"].text() != FORMAT:
        raise keys["format"].error(f"the format is not {FORMAT}; mend it, or upgrade bspmine")
    for table, most in _MOST.items():
        if table in keys and len(entries := list(keys[table].table().values())) > most:
            raise entries[most].error(f"a sketch may have {most:,} {table}; split it into several files")
    names, parameters = {"p": Term(p, COUNT)}, {}
    for name, entry in (keys["parameters"].table() if "parameters" in keys else {}).items():
        parameters[name] = _parameter(entry, names)
        names[name] = parameters[name].term
    strategies = {}
    if "general" in keys:
        scope = Scope(names)
        for name, (program, memory) in general_strategies(keys["general"], scope, definitions(parameters)).items():
            strategies[name] = Sketched(program, sympy.Integer(0), memory, scope)
    for name, entry in (keys["strategies"].table() if "strategies" in keys else {}).items():
        if name in strategies:
            raise entry.error(f"general has a strategy {name!r} too; choose another name")
        own, scope = entry.table(("steps", "read", "memory"), needed=["steps"]), Scope(names)
        read, memory = (scope.formula(own.get(key), BYTES) for key in ("read", "memory"))
        strategies[name] = Sketched(scope.steps(own["steps"]), read, memory, scope)
    if not strategies:
        raise top.error("there is no strategy; add a [strategies.NAME] table, or a [general] one")
    single = [name for name, each in parameters.items() if not each.is_list]
    size = keys["size"].text(single) if "size" in keys else "n" if "n" in single else None
    return Sketch(str(path), keys["title"].text() if "title" in keys else Path(path).stem, size, parameters, strategies)


def _parameter(entry: Entry, names: Mapping[str, Term]) -> Parameter:
    check_name(entry, entry.name, names)
    keys = entry.table(("value", "meaning"), ["value"]) if isinstance(entry.value, dict) else {"value": entry}
    value = replace(keys["value"], name=entry.name)
    is_list = isinstance(value.value, list)
    terms = [read_term(replace(each, name=entry.name), names) for each in (value.array() if is_list else [value])]
    if len(units := list(dict.fromkeys(term.unit for term in terms if term.unit))) > 1:
        raise value.error(f"{entry.name} mixes {units[0]} and {units[1]}; give its entries one unit")
    symbol = (sympy.IndexedBase if is_list else sympy.Symbol)(stored_name(entry.name))
    words = [keys["meaning"].text()] if "meaning" in keys else []
    words += [f"in {units[0]}"] if units and units[0] != COUNT else []
    words += [f"= {value.value}"] if not is_list and terms[0].formula.free_symbols else []
    return Parameter(value, Term(symbol, units[0] if units else COUNT), [t.formula for t in terms], ", ".join(words))
