"""A sketch's supersteps as a `Program`, with each formula's place kept for messages."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import sympy

from costmodel import collectives
from costmodel.collectives import Exchange
from costmodel.expressions import Counts, Expr, p
from costmodel.files import FormatError
from costmodel.profile import READ
from costmodel.program import Concurrent, Program, Repeat, Sequence, Superstep, Work
from costmodel.quantities import BYTES, COUNT, FLOPS, Unit
from costmodel.sketch.entries import Entry
from costmodel.sketch.formulas import Names, Term, check_name, read_formula, stored_name
from costmodel.sketch.rounds import Rounds, TooManyRoundsError
from costmodel.words import number

_WORK = {"flops": ("flops", FLOPS), "bytes": ("bytes", BYTES), READ: ("bytes", BYTES)}
_WHOLE = ("allreduce", "broadcast", "prefix_sum", "allgather", "shift")
_TO_EACH = ("gather", "scatter", "alltoall", "sync")
"""For these, `size` is what passes between two ranks."""
_LOOP = ("repeat", "index", "first", "ranks")
_STEP = ("label", *_WORK, "kernels", "collective", "size", "item", "h")


class Loop(NamedTuple):
    """Gives a name the values from `first` on: a loop's index, or once p, in a group."""

    name: str
    first: Expr
    times: Expr


class Placed(NamedTuple):
    entry: Entry
    formula: Expr
    within: tuple[Loop, ...]

    def check(self, counts: Counts) -> None:
        """Refuse a formula that has no value, or a negative one, anywhere in its loops."""
        rounds = Rounds(counts)
        try:
            for loop in self.within:
                rounds, _ = rounds.looped(*loop)
        except TooManyRoundsError as error:
            raise self.entry.error(str(error)) from None
        if self._problem(rounds) is None:
            return
        while rounds.size > 1:
            earlier, later = map(rounds.chosen, np.array_split(np.arange(rounds.size), 2))
            rounds = earlier if self._problem(earlier) else later
        own = rounds.counts_at(0)
        names = dict.fromkeys(["p", *(loop.name for loop in self.within)])
        where = ", ".join(f"{name} = {own[name]}" for name in names)
        raise self.entry.error(
            f"{self.entry.name} {self._problem(rounds)} at {where}; check its lists and divisions, or use max"
        )

    def _problem(self, rounds: Rounds) -> str | None:
        try:
            places = [rounds.floats(each.indices[0]) for each in self.formula.atoms(sympy.Indexed)]
            least = float(rounds.floats(self.formula).min(initial=0))
        except FormatError:
            return "has no value"
        if least < 0:
            return f"is {number(least)}"
        return "has an index under 1" if any((each < 1).any() for each in places) else None


@dataclass(frozen=True)
class Scope:
    """The names that a formula may use here. All scopes of a strategy share `placed` and `kernels`."""

    names: Names
    within: tuple[Loop, ...] = ()
    placed: list[Placed] = field(default_factory=list)
    kernels: list[tuple[Entry, Entry]] = field(default_factory=list)

    def formula(self, entry: Entry | None, unit: Unit = COUNT, default: int = 0) -> Expr:
        if entry is None:
            return sympy.Integer(default)
        self.placed.append(Placed(entry, read_formula(entry, self.names, unit), self.within))
        return self.placed[-1].formula

    def steps(self, entry: Entry) -> Program:
        return Sequence(*(self._part(each, number) for number, each in enumerate(entry.array(), 1)))

    def _part(self, entry: Entry, position: int) -> Program:
        own = next((name for name in ("steps", "groups") if name in entry.table()), None)
        keys = entry.table((*_LOOP, own) if own else (*_STEP, *_LOOP, "steps", "groups"))
        inner, index = self, None
        if "ranks" in keys:
            ranks = sympy.Max(1, sympy.Min(p, sympy.floor(self.formula(keys["ranks"]))))
            inner = replace(self, within=(*self.within, Loop("p", ranks, 1)))
        times, first = (
            sympy.ceiling(inner.formula(keys.get("repeat"), default=1)),
            inner.formula(keys.get("first"), default=1),
        )
        for name, needed in (("index", "repeat"), ("first", "index")):
            if name in keys and needed not in keys:
                raise keys[name].error(f"{name} has no meaning without {needed}; add it")
        if "index" in keys:
            check_name(keys["index"], name := keys["index"].text(), self.names)
            index = sympy.Symbol(stored_name(name))
            names = {**self.names, name: Term(index, COUNT)}
            inner = replace(inner, names=names, within=(*inner.within, Loop(index.name, first, times)))
            inner.placed.append(Placed(keys["repeat"], times, inner.within))
        if own == "groups":
            for group in keys[own].array():
                group.table(needed=["ranks"])
            body: Program = Concurrent(*((p, inner._part(group, position)) for group in keys[own].array()))
        else:
            body = inner.steps(keys[own]) if own else inner._superstep(keys, position)
        body = Repeat(body, times, index, first) if "repeat" in keys else body
        return Concurrent((ranks, body)) if "ranks" in keys else body

    def _superstep(self, keys: dict[str, Entry], position: int) -> Superstep:
        work = [
            Work(name, **{each: self.formula(keys[name], unit)}) for name, (each, unit) in _WORK.items() if name in keys
        ]
        for name, kernel in (keys["kernels"].table() if "kernels" in keys else {}).items():
            units = {each: entry for each, entry in kernel.table().items() if each != "calls"}
            self.kernels.extend((kernel, entry) for entry in units.values())
            amounts = {each: self.formula(entry, BYTES if each == "bytes" else COUNT) for each, entry in units.items()}
            work.append(Work(name, **amounts).called(self.formula(kernel.value.get("calls"), default=1)))
        return Superstep(keys["label"].text() if "label" in keys else f"step {position}", work, self._exchange(keys))

    def _exchange(self, keys: dict[str, Entry]) -> Exchange | None:
        name = keys["collective"].text(("barrier", *_WHOLE, *_TO_EACH)) if "collective" in keys else None
        given = [keys[each] for each in ("size", "h") if each in keys]
        if len(given) > 1 or (given and name == "barrier"):
            raise given[-1].error("a collective has a size or an h, and a barrier has neither; remove this")
        if "item" in keys and "size" not in keys:
            raise keys["item"].error("item is the bytes of one of size's entries; add a size")
        if "h" in keys:
            return Exchange(name or "alltoall", self.formula(keys["h"], BYTES) * sympy.Min(1, p - 1))
        if name in (None, "barrier"):
            if given:
                raise given[0].error("a size needs a collective, such as allreduce; or give it as h")
            return collectives.barrier() if name else None
        if not given:
            raise keys["collective"].error(f"{name} needs a size in bytes, or an h; add one")
        size = self.formula(keys["size"], COUNT if "item" in keys else BYTES)
        item = self.formula(keys.get("item"), BYTES, default=1)
        return getattr(collectives, str(name))(size * (p - 1) if name in _TO_EACH else size, item)
