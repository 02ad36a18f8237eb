"""Draft a sketch from the laws that dry runs have shown, or add to an author's sketch what it leaves out."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

import sympy

from costmodel.expressions import Expr, p
from costmodel.inference import n, states_exchange
from costmodel.labels import parameter_for, pattern_of
from costmodel.profile import KernelRate
from costmodel.quantities import COUNT
from costmodel.sketch.file import Sketch, SketchedStrategy
from costmodel.sketch.formulas import is_free_name
from costmodel.sketch.steps import bytes_per_size
from costmodel.sketch.writing import formula_text, seconds_text, toml_text
from costmodel.sketching import counted
from costmodel.sketching.observing import LabelRun, Observed, ObservedLabel, Reading, observed_labels
from costmodel.sketching.timed import timed_law

Table = dict[str, Any]
"""A table of the sketch, as `toml_text` takes it."""

_HEADING = """\
# bspmine predict inferred this from dry runs. The times are those of one core of the machine that made them.
# Edit it, and give it to `bspmine predict sketch`, or to bspmine.Algorithm as `sketch`.
"""
_NEGLIGIBLE = 0.02
"""A label's time is not taken to grow with the rows if that would add less than this fraction to a dry run."""
_COLD_SECONDS = 1e-3
_ENTRY_BYTES = 8
_LEAST_SPREAD = 0.02
_DOUBTFUL_SLOPE = 0.4
_MAIN_PART = 0.25
"""A time that has this part of a dry run is `doubted`, if it grew `_DOUBTFUL_SLOPE` away from a whole power of n."""


class SketchDraft:
    """A sketch that is being inferred for data of so many `rows`. It begins as the author's own, if there is one.

    Attributes
    ----------
    rates
        The rates of the kernels, as the dry runs timed them.
    spreads
        The relative deviation of the supersteps from their law, by the label, where a loop ends by convergence.
    doubted
        For each label whose time did not grow with a whole power of the rows, the power that it had and the one taken.
    """

    def __init__(self, title: str, rows: int, rates: list[KernelRate], stated: Sketch | None = None) -> None:
        self.spreads: dict[str, float] = {}
        self.doubted: dict[str, tuple[float, int]] = {}
        self.rates = rates
        self._stated = stated
        self._document: Table = copy.deepcopy(stated.document) if stated else {"title": title}
        for key in ("parameters", "rates", "strategies"):
            self._document[key] = self._document.pop(key, {})
        self._rows = rows

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Give the author's parameters the values that they have in the job. One with a unit keeps its own."""
        parameters = self._document["parameters"]
        for name, value in values.items():
            if self._stated and self._stated.parameters[name].unit == COUNT:
                whole = int(value) if isinstance(value, float) and value.is_integer() else value
                parameters[name] = {**parameters[name], "value": whole} if isinstance(parameters[name], dict) else whole

    def add_strategy(self, name: str, observed: Observed, row_bytes: float) -> None:
        """Infer what is not stated of a strategy. A rank holds `row_bytes` for each row, beside what it allocates."""
        stated = self._stated.strategies[name] if self._stated else None
        table = self._document["strategies"].setdefault(name, {})
        drafter = _StepDrafter(self, name, observed, stated)
        if "memory" not in table:
            held = sympy.Rational(f"{row_bytes:.4g}") * n / p
            table["memory"] = drafter.text(held + drafter.allocated)
        table["steps"] = [*table.pop("steps", []), *drafter.steps()]

    def text(self) -> str:
        """Return the sketch as TOML."""
        return _HEADING + toml_text(self._document)

    def parameter(self, name: str, value: str | int, meaning: str) -> Expr:
        """Return the symbol of a parameter with this value. It gets another name if this one has another meaning."""
        parameters = self._document["parameters"]
        while not is_free_name(name) or (name in parameters and _value_of(parameters[name]) != value):
            name = f"job_{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')}"
        parameters.setdefault(name, {"value": value, "meaning": meaning})
        return sympy.Symbol(name)

    def rows(self) -> Expr:
        """Return the symbol for the rows of the data."""
        return self.parameter("n", self._rows, "rows")

    def use_kernel(self, kernel: str) -> None:
        """Give the sketch a kernel's rates, unless its author has."""
        (rate,) = (rate for rate in self.rates if rate.kernel == kernel)
        seconds = {"calls": rate.per_call, **rate.per_unit}
        self._document["rates"].setdefault(kernel, {unit: seconds_text(time) for unit, time in seconds.items()})


def _value_of(parameter: Any) -> Any:
    return parameter["value"] if isinstance(parameter, dict) else parameter


class _StepDrafter:
    """It drafts the steps of one strategy. Of one that is `stated`, it drafts those that are missing.

    `allocated` is the formula for the most bytes that a rank allocates.
    """

    def __init__(self, draft: SketchDraft, strategy: str, observed: Observed, stated: SketchedStrategy | None) -> None:
        self._draft = draft
        self._strategy = strategy
        self._observed = observed
        self._stated = stated
        self.allocated = counted.memory_law(observed.peaks)
        self._widest = max(observed.runs, key=lambda run: (run.ranks, run.rows))

    def text(self, formula: Expr, is_in_group: bool = False) -> str | int:
        """Return a law in n and p as a formula of the sketch. Inside a group, the sketch's p is the group's size."""
        return formula_text(self._in_parameters(formula, is_in_group))

    def _in_parameters(self, formula: Expr, is_in_group: bool) -> Expr:
        formula = sympy.sympify(formula, strict=True)
        symbols = {}
        if formula.has(n):
            symbols[n] = self._draft.rows()
        if is_in_group and formula.has(p):
            symbols[p] = self._draft.parameter("P", "p", "all ranks")
        return formula.xreplace(symbols)

    def steps(self) -> list[Table]:
        """Return the steps of all labels. Those that only some of the ranks reach go into groups side by side."""
        steps: list[Table] = []
        branches: dict[frozenset[int], Table] = {}
        side_by_side: list[tuple[set[int], list[Table]]] = []
        for label in observed_labels(self._observed):
            if self._is_stated_whole(label):
                continue
            members = next((frozenset(run.work) for run in label.runs if run.run is self._widest), None)
            if members is None or len(members) == self._widest.ranks:
                steps += self._steps_of(label, around=p)
                continue

            ranks = counted.group_law([run.reading(len(run.work)) for run in label.runs])
            if members not in branches:
                if all(members & taken for taken, _ in side_by_side):
                    side_by_side.append((set(), []))
                    steps.append({"groups": side_by_side[-1][1]})
                taken, groups = next(entry for entry in side_by_side if not members & entry[0])
                taken |= members
                branches[members] = {"ranks": self.text(ranks), "steps": []}
                groups.append(branches[members])
            branches[members]["steps"] += self._steps_of(label, around=ranks)
        return steps

    def _has_stated_exchange(self, label: ObservedLabel) -> bool:
        return self._stated is not None and states_exchange(self._stated.program, label.name.replace("{i}", "1"))

    def _is_stated_whole(self, label: ObservedLabel) -> bool:
        """An author who states any work is taken to have stated all, but for that of exchanges which are left out."""
        states_work = self._stated is not None and bool(self._stated.kernels)
        return states_work and (label.collective is None or self._has_stated_exchange(label))

    def _steps_of(self, label: ObservedLabel, around: Expr) -> list[Table]:
        """Return a label's set-up, if it has one, and the step that repeats. They are in a group of `around` ranks."""
        step: Table = {"label": label.name}
        group = around
        if label.collective:
            repeat = self._repeat(label)
            if repeat != 1:
                step["repeat"] = formula_text(repeat)
            group = counted.group_law([run.reading(run.group_ranks) for run in label.runs])
        if group != around:
            step["ranks"] = self.text(group, around != p)
        is_in_group = around != p or group != p
        step |= self._work(label.name, label.runs, is_in_group)
        if label.collective and not self._has_stated_exchange(label):
            step |= self._exchange(label, is_in_group)
        if label.setup:
            return [{"label": label.name, **self._work(label.name, label.setup, around != p, is_once=True)}, step]
        return [step]

    def _repeat(self, label: ObservedLabel) -> Expr:
        """Return the parameter that is the number of a label's supersteps, or 1 if it does not repeat."""
        supersteps = {id(run.run): run.supersteps for run in label.runs}
        readings = [Reading(run.rows, run.ranks, supersteps.get(id(run), 0)) for run in self._observed.runs]
        formula, spread = counted.superstep_law(readings)
        formula = self._in_parameters(formula, is_in_group=False)
        meaning = f"supersteps of {label.name!r}"

        loop = self._observed.loop
        if loop and pattern_of(label.name) in loop.patterns and (label.is_merged or label.runs[0].supersteps > 1):
            option = self._draft.parameter(loop.name, loop.value, f"the option {loop.name}")
            formula = option * sympy.factor(formula / loop.tried)
            if formula == option:
                return option
        if spread > _LEAST_SPREAD:
            self._draft.spreads[label.name] = max(spread, self._draft.spreads.get(label.name, 0.0))
            meaning += ", which differed between the dry runs"
        elif formula == 1:
            return formula
        return self._draft.parameter(parameter_for(self._strategy, label.name), formula_text(formula), meaning)

    def _work(self, label: str, runs: Sequence[LabelRun], is_in_group: bool, is_once: bool = False) -> Table:
        """Return the keys for the work of one superstep: that of the kernels, and the time outside them."""
        keys: Table = {}
        works, imbalance = counted.kernel_laws(runs, self._draft.rates)
        for work in works:
            if self._stated is None or work.kernel not in self._stated.kernels:
                amounts = {unit: self.text(amount, is_in_group) for unit, amount in work.units.items()}
                if work.calls != 1:
                    amounts["calls"] = self.text(sympy.ceiling(work.calls), is_in_group)
                keys.setdefault("kernels", {})[work.kernel] = amounts
                self._draft.use_kernel(work.kernel)
        if keys and imbalance != 1:
            keys["imbalance"] = self.text(imbalance, is_in_group)

        readings = [run.reading(max(totals.outside_kernels for totals in run.work.values())) for run in runs]
        run_seconds = runs[0].run.seconds / (1 if is_once else max(1, runs[0].supersteps))
        # Ranks that take turns empty each other's caches, which looks like a little work on all the rows. A rank that
        # really does such work nearly always holds something for all the rows, too.
        least_undivided = 0.0 if counted.is_undivided(self.allocated) else max(_COLD_SECONDS, _MAIN_PART * run_seconds)
        law = timed_law(readings, _NEGLIGIBLE * run_seconds, least_undivided)
        if abs(law.slope - law.power) > _DOUBTFUL_SLOPE and readings[0].amount > _MAIN_PART * run_seconds:
            self._draft.doubted[label] = (law.slope, law.power)
        terms = [seconds_text(seconds, self._in_parameters(factor, is_in_group)) for seconds, factor in law.terms]
        keys["seconds"] = " + ".join(terms) or 0
        return keys

    def _exchange(self, label: ObservedLabel, is_in_group: bool) -> Table:
        """Return the keys of a label's exchange. It is approximate unless its array always had the same size."""
        keys: Table = {"collective": label.collective}
        is_exact = not (is_in_group or label.is_merged)
        if label.collective != "barrier":
            sizes, item_bytes = _array_sizes(label)
            size = counted.array_law(sizes) if sizes else sympy.Integer(0)
            keys["size"] = self.text(size, is_in_group)
            if item_bytes:
                keys["item"] = item_bytes
            is_exact = is_exact and size.is_Integer and {reading.amount for reading in sizes} == {int(size)}
        if not is_exact:
            keys["approximate"] = True
        return keys


def _array_sizes(label: ObservedLabel) -> tuple[list[Reading], int | None]:
    """Return the `size` of a label's exchange in the runs that show it, and its `item` if the size is in entries."""
    assert label.collective
    cut_arrays = [run.cut_array for run in label.runs if run.cut_array]
    if len(cut_arrays) == len(label.runs):
        sizes = [run.reading(entries) for run, (entries, _) in zip(label.runs, cut_arrays, strict=True)]
        return sizes, cut_arrays[0][1]

    runs = [run for run in label.runs if run.group_ranks > 1]
    sizes = [run.reading(run.h_bytes / bytes_per_size(label.collective, run.group_ranks)) for run in runs]
    if sizes and label.collective in ("allreduce", "broadcast"):  # Their h is rounded up to an entry for each rank.
        least = min(size.amount for size in sizes)
        if all(size.amount - least < _ENTRY_BYTES * run.group_ranks for size, run in zip(sizes, runs, strict=True)):
            sizes = [size._replace(amount=least) for size in sizes]
    return sizes, None
