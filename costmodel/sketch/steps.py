"""Turn the `steps` of a sketch's strategy into a `Program`.

A step is a TOML table. It is either a superstep, with work and an exchange, or it holds further `steps` or `groups`.
Any step may also have `repeat`, which makes it a loop, and `ranks`, which runs it in groups of so many ranks.
"""

import math
from dataclasses import dataclass, field, replace

import sympy

from costmodel import collectives
from costmodel.collectives import Exchange
from costmodel.expressions import Expr, evaluate, p
from costmodel.program import Concurrent, Program, Repeat, Sequence, Superstep, Work
from costmodel.quantities import BYTES, COUNT, FLOPS, SECONDS, Unit
from costmodel.renaming import present_kernel, present_unit
from costmodel.sketch.checks import EnclosingLoop, LocatedFormula
from costmodel.sketch.entries import TomlEntry
from costmodel.sketch.formulas import FormulaWithUnit, Namespace, check_name, read_formula, symbol_name
from costmodel.trace import READ, TIMED

StepKeys = dict[str, TomlEntry]

_BASIC_WORK = {"flops": ("flops", FLOPS), "bytes": ("bytes", BYTES), READ: ("bytes", BYTES), TIMED: (TIMED, SECONDS)}
"""Each of these keys is the name of a kernel. It has the name of that kernel's one unit, and its dimension."""
_SIZED_BY_ARRAY = {
    "allreduce": collectives.allreduce,
    "reduce_scatter": collectives.reduce_scatter,
    "broadcast": collectives.broadcast,
    "prefix_sum": collectives.prefix_sum,
    "allgather": collectives.allgather,
    "shift": collectives.shift,
}
"""For these collectives, a step's `size` is that of a rank's array."""
_SIZED_BY_PAIR = {
    "gather": collectives.gather,
    "scatter": collectives.scatter,
    "alltoall": collectives.alltoall,
    "sync": collectives.sync,
}
"""For these, it is what passes between two ranks."""
_LOOP_KEYS = ("repeat", "index", "first", "ranks")
_SUPERSTEP_KEYS = ("label", *_BASIC_WORK, "kernels", "imbalance", "collective", "size", "item", "h", "approximate")
_LARGE_SIZE = math.factorial(20)


@dataclass(frozen=True)
class StepReader:
    """It reads the steps at one place in a strategy, and notes what can only be checked later.

    Attributes
    ----------
    names, loops
        The parameters and indices that a formula may use here, and the loops that it is in.
    formulas
        Every formula that was read. Their values can be checked once p is known.
    kernel_units
        The entries of each kernel and unit that was named. They can be checked once the machine is known.
    keeps_approximate
        Whether the exchanges that are marked as approximate are part of the program.

    The readers of a strategy's inner steps add to the same two lists.
    """

    names: Namespace
    loops: tuple[EnclosingLoop, ...] = ()
    formulas: list[LocatedFormula] = field(default_factory=list)
    kernel_units: list[tuple[TomlEntry, TomlEntry]] = field(default_factory=list)
    keeps_approximate: bool = True

    def formula(self, entry: TomlEntry | None, unit: Unit = COUNT, default: int = 0) -> Expr:
        """Return an entry's formula in this `unit`, or the `default` if the entry is absent."""
        if entry is None:
            return sympy.Integer(default)
        formula = read_formula(entry, self.names, unit)
        self.formulas.append(LocatedFormula(entry, formula, self.loops))
        return formula

    def steps(self, entry: TomlEntry) -> Program:
        """Return the program of an array of steps."""
        return Sequence(*(self._step(step, position) for position, step in enumerate(entry.array(), 1)))

    def _step(self, entry: TomlEntry, position: int) -> Program:
        """Return the program of one step. The step's group encloses its loop, and the loop its body."""
        keys = _checked_keys(entry)
        if "ranks" not in keys:
            return self._loop(keys, position)
        ranks = sympy.Max(1, sympy.Min(p, sympy.floor(self.formula(keys["ranks"]))))
        in_group = replace(self, loops=(*self.loops, EnclosingLoop("p", first=ranks, times=1)))
        return Concurrent((ranks, in_group._loop(keys, position)))

    def _loop(self, keys: StepKeys, position: int) -> Program:
        if "repeat" not in keys:
            return self._body(keys, position)
        times = sympy.ceiling(self.formula(keys["repeat"]))
        first = self.formula(keys.get("first"), default=1)
        if "index" not in keys:
            return Repeat(self._body(keys, position), times)

        name = keys["index"].text()
        check_name(keys["index"], name, self.names)
        index = sympy.Symbol(symbol_name(name))
        names = {**self.names, name: FormulaWithUnit(index, COUNT)}
        in_loop = replace(self, names=names, loops=(*self.loops, EnclosingLoop(index.name, first, times)))
        # The check of this formula enters the loop, so a loop that is too long is reported at its `repeat`.
        self.formulas.append(LocatedFormula(keys["repeat"], times, in_loop.loops))
        return Repeat(in_loop._body(keys, position), times, index, first)

    def _body(self, keys: StepKeys, position: int) -> Program:
        if "steps" in keys:
            return self.steps(keys["steps"])
        if "groups" in keys:
            groups = keys["groups"].array()
            for group in groups:
                group.table(needed=["ranks"])
            return Concurrent(*((p, self._step(group, position)) for group in groups))  # Each sets its own p.
        label = keys["label"].text() if "label" in keys else f"step {position}"
        exchange = self._exchange(keys)
        if "approximate" in keys and keys["approximate"].flag() and not self.keeps_approximate:
            exchange = None
        return Superstep(label, self._work(keys), exchange)

    def _work(self, keys: StepKeys) -> list[Work]:
        work = []
        for kernel, (unit_name, unit) in _BASIC_WORK.items():
            if kernel in keys:
                work.append(Work(kernel, **{unit_name: self.formula(keys[kernel], unit)}))
        if "kernels" in keys:
            imbalance = self.formula(keys.get("imbalance"), default=1)
            work += [self._kernel_work(kernel, imbalance) for kernel in keys["kernels"].table().values()]
        return work

    def _kernel_work(self, kernel: TomlEntry, imbalance: Expr) -> Work:
        """Read an entry such as `count_support = { words = "n/64", calls = 2 }`."""
        keys = kernel.table()
        renamed_kernel = replace(kernel, name=present_kernel(kernel.name))
        amounts = {}
        for name, entry in keys.items():
            if name != "calls":
                unit = replace(entry, name=present_unit(kernel.name, name))
                self.kernel_units.append((renamed_kernel, unit))
                amounts[unit.name] = imbalance * self.formula(entry, BYTES if name == "bytes" else COUNT)
        return Work(renamed_kernel.name, **amounts).called(self.formula(keys.get("calls"), default=1))

    def _exchange(self, keys: StepKeys) -> Exchange | None:
        collective = _checked_collective(keys)
        if "h" in keys:
            h = self.formula(keys["h"], BYTES) * sympy.Min(1, p - 1)  # A rank that is alone moves nothing.
            return Exchange(collective or "alltoall", h)
        if collective is None:
            return None
        if collective == "barrier":
            return collectives.barrier()

        size = self.formula(keys["size"], COUNT if "item" in keys else BYTES)
        item = self.formula(keys.get("item"), BYTES, default=1)
        return _sized_exchange(collective, size, item)


def _sized_exchange(collective: str, size: Expr, item: Expr) -> Exchange:
    if collective in _SIZED_BY_PAIR:
        return _SIZED_BY_PAIR[collective](size * (p - 1), item)
    return _SIZED_BY_ARRAY[collective](size, item)


def bytes_per_size(collective: str, ranks: int) -> float:
    """Return the bytes of h for each byte of a step's `size`, in a group of so many ranks.

    >>> bytes_per_size("allreduce", 4), bytes_per_size("gather", 4)
    (1.5, 3.0)
    """
    return evaluate(_sized_exchange(collective, _LARGE_SIZE, 1).h, {"p": ranks}) / _LARGE_SIZE


def _checked_keys(step: TomlEntry) -> StepKeys:
    """Return a step's keys. One that holds further steps may have no work and no exchange of its own."""
    nesting = [key for key in ("steps", "groups") if key in step.table()]
    known = (*_LOOP_KEYS, nesting[0]) if nesting else (*_SUPERSTEP_KEYS, *_LOOP_KEYS, "steps", "groups")
    keys = step.table(known)
    for key, needed in (("index", "repeat"), ("first", "index"), ("imbalance", "kernels")):
        if key in keys and needed not in keys:
            raise keys[key].error(f"{key} has no meaning without {needed}; add it")
    return keys


def _checked_collective(keys: StepKeys) -> str | None:
    """Return the collective that a superstep names, if any, once its `size`, `item` and `h` are seen to suit it."""
    collective = None
    if "collective" in keys:
        collective = keys["collective"].text(("barrier", *_SIZED_BY_ARRAY, *_SIZED_BY_PAIR))
    amounts = [keys[key] for key in ("size", "h") if key in keys]
    most_amounts = 0 if collective == "barrier" else 1
    if len(amounts) > most_amounts:
        raise amounts[-1].error("a collective has a size or an h, and a barrier has neither; remove this")
    if "item" in keys and "size" not in keys:
        raise keys["item"].error("item is the bytes of one of size's entries; add a size")
    if "size" in keys and collective is None:
        raise keys["size"].error("a size needs a collective, such as allreduce; or give it as h")
    if collective not in (None, "barrier") and not amounts:
        raise keys["collective"].error(f"{collective} needs a size in bytes, or an h; add one")
    return collective
