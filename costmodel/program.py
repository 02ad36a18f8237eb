"""A BSP program as a tree of formulas: supersteps that run in sequence, in loops, and in groups side by side.

A superstep costs w + h·g + ℓ: the slowest rank's work, the bytes that the busiest rank moves times the seconds per
byte, and the seconds of a barrier. A program can give that cost as one formula (`Program.cost`). Given *counts*, which
are the values of its symbols, it can also list its supersteps with numbers in place of formulas (`Program.steps`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from costmodel import typesetting
from costmodel.collectives import Exchange
from costmodel.expressions import Counts, Expr, ell, evaluate, g, p
from costmodel.files import FormatError

MAX_UNROLLED = 10_000
"""The most iterations of a loop with an index. Each of them has to be evaluated."""

ANY_RANK: Counts = {"s": 1, "u": 0, "G": 1}
"""Values for the symbols that describe a rank's shard and device, which supersteps and h do not depend on."""


class Work:
    """One call of a kernel, with a formula for how many of each of the kernel's units the slowest rank does.

    >>> Work("scan", rows=1000 / p).times(3).units
    {'rows': 3000/p}
    """

    def __init__(self, kernel: str, /, **units: Expr) -> None:
        self.kernel = kernel
        self.units = {unit: sympy.sympify(amount, strict=True) for unit, amount in units.items()}
        self.calls = sympy.Integer(1)

    def called(self, times: Expr) -> "Work":
        """Return the same units in all, spread over so many calls. Where `times` is 0, the work is not done."""
        work = Work(self.kernel, **self.units)
        work.calls = sympy.sympify(times, strict=True)
        return work

    def times(self, factor: Expr) -> "Work":
        """Return this work with its units and calls multiplied. A fraction of a call counts as a whole one."""
        work = Work(self.kernel, **{unit: factor * amount for unit, amount in self.units.items()})
        return work.called(sympy.ceiling(factor * self.calls))

    def seconds(self) -> Expr:
        """Return the formula of the work's time, in which the symbol r_KERNEL.UNIT is the seconds of one unit."""
        by_unit = [amount * sympy.Symbol(f"r_{self.kernel}.{unit}") for unit, amount in self.units.items()]
        return sympy.Min(1, self.calls) * sum(by_unit)


class EvaluatedWork(NamedTuple):
    """A `Work` with numbers in place of its formulas."""

    kernel: str
    units: dict[str, float]
    calls: int


class EvaluatedStep(NamedTuple):
    """A `Superstep` with numbers in place of its formulas. It runs on so many `ranks`, so many `times`.

    The busiest rank does `imbalance` times the work. A step is no superstep if it is only the work of other steps.
    Each of those then makes one of its `passes` over the data.
    """

    label: str
    work: list[EvaluatedWork]
    collective: str | None
    ranks: int
    h_bytes: int
    times: int = 1
    imbalance: float = 1.0
    is_superstep: bool = True
    passes: int = 1


Measure = Callable[[EvaluatedStep], float]
"""A function that gives the length of one run of a step, in seconds, bytes or any other unit."""


def _length(steps: Iterable[EvaluatedStep], measure: Measure) -> float:
    return sum(measure(step) * step.times for step in steps)


class Program(ABC):
    """A `Superstep`, or a `Sequence`, `Repeat` or `Concurrent` of programs."""

    @abstractmethod
    def total(self, of: Callable[["Superstep"], Expr]) -> Expr:
        """Return the formula for the sum of a quantity over all supersteps. Of groups, the largest counts."""

    @abstractmethod
    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        """Yield the supersteps as they run with these counts. Of groups, the longest by `measure` is followed."""

    @abstractmethod
    def walk(self, within: str = "") -> Iterator[tuple[str, "Superstep"]]:
        """Yield each superstep once, after a description of the loops and groups that it is `within`."""

    def on(self, ranks: int) -> "Program":
        """Return the program as it is on so many ranks."""
        return self

    @property
    def supersteps(self) -> Expr:
        """The formula for the number of exchanges."""
        return self.total(lambda step: sympy.Integer(step.exchange is not None))

    @property
    def h(self) -> Expr:
        """The formula for the sum of all supersteps' h, in bytes."""
        return self.total(lambda step: step.h_bytes)

    @property
    def w(self) -> Expr:
        """The formula for the seconds of all work."""
        return self.total(lambda step: sum((work.seconds() for work in step.work), sympy.Integer(0)))

    @property
    def cost(self) -> Expr:
        """The formula for the sum of w + h·g + ℓ over the supersteps."""
        return self.total(lambda step: step.w + step.h * g + step.supersteps * ell)

    @property
    def plain_cost(self) -> Expr:
        """A simpler `cost` for people to read. It ignores calls, and `parse` can read the names of its rates."""
        return self.total(_plain_cost)

    def traffic(self, counts: Counts) -> tuple[int, int]:
        """Return the supersteps and the bytes of h that a trace shows for these counts, which must include `p`."""
        counts = {**ANY_RANK, **counts}

        def longest(measure: Measure) -> int:
            return int(_length(self.steps(counts, measure), measure))

        return longest(lambda step: step.collective is not None), longest(lambda step: step.h_bytes)

    def latex(self) -> str:
        """Return `cost` as LaTeX."""
        return typesetting.latex(self.cost)

    def __str__(self) -> str:
        return str(typesetting.tidy(self.cost))


@dataclass
class Superstep(Program):
    """Local work, and then an exchange. Without an exchange, it is work that ends in no barrier.

    The label is the one that the program gives to its exchange. It may hold a loop's index, as in "count {k}".
    """

    label: str
    work: Iterable[Work] = ()
    exchange: Exchange | None = None

    def __post_init__(self) -> None:
        self.work = tuple(self.work)

    @property
    def h_bytes(self) -> Expr:
        """The formula for the exchange's h."""
        return sympy.sympify(self.exchange.h if self.exchange else 0, strict=True)

    @property
    def collective(self) -> str | None:
        """The name of the exchange's collective, if there is an exchange."""
        return self.exchange.collective if self.exchange else None

    def evaluated(self, counts: Counts) -> EvaluatedStep:
        """Return the superstep with these counts put in. Work that has no calls is left out."""
        label = self.label
        if "{" in label:
            for name, value in counts.items():
                label = label.replace(f"{{{name}}}", str(value))
        done = []
        for work in self.work:
            calls = int(evaluate(work.calls, counts))
            if calls:
                units = {unit: float(evaluate(amount, counts)) for unit, amount in work.units.items()}
                done.append(EvaluatedWork(work.kernel, units, calls))
        ranks = int(evaluate(p, counts))
        return EvaluatedStep(label, done, self.collective, ranks, int(evaluate(self.h_bytes, counts)))

    def total(self, of: Callable[["Superstep"], Expr]) -> Expr:
        return of(self)

    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        yield self.evaluated(counts)

    def walk(self, within: str = "") -> Iterator[tuple[str, "Superstep"]]:
        yield within, self


def _plain_cost(step: Superstep) -> Expr:
    """Return w + h·g + ℓ, where a rate is named r_KERNEL, or r_KERNEL_UNIT if the kernel has several units."""
    cost = step.h_bytes * g + step.supersteps * ell
    for work in step.work:
        for unit, amount in work.units.items():
            rate = f"r_{work.kernel}_{unit}" if len(work.units) > 1 else f"r_{work.kernel}"
            cost += amount * sympy.Symbol(rate)
    return cost


class Sequence(Program):
    """Programs that run one after the other."""

    def __init__(self, *parts: Program) -> None:
        self.parts = parts

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        return sympy.Add(*(part.total(of) for part in self.parts))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        for part in self.parts:
            yield from part.steps(counts, measure)

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        for part in self.parts:
            yield from part.walk(within)


@dataclass
class Repeat(Program):
    """A loop that runs its `body` so many `times`. If it has an `index` symbol, that counts up from `first`."""

    body: Program
    times: Expr
    index: Expr = None
    first: Expr = 1

    @property
    def last(self) -> Expr:
        """The formula for the index in the last iteration."""
        return self.first + self.times - 1

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        per_iteration = self.body.total(of)
        if self.index is None or not per_iteration.has(self.index):
            return self.times * per_iteration
        return sympy.Sum(per_iteration, (self.index, self.first, self.last))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        times = int(evaluate(self.times, counts))
        first = int(evaluate(self.first, counts))
        if times <= 0:
            return
        if self.index is None:  # All iterations are alike, so one stands for them.
            for step in self.body.steps(counts, measure):
                yield step._replace(times=step.times * times)
            return
        if times > MAX_UNROLLED:
            raise FormatError(f"a loop with an index may run {MAX_UNROLLED:,} times, not {times:,}")
        for index in range(first, first + times):
            yield from self.body.steps({**counts, self.index.name: index}, measure)

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        if self.index is None:
            return self.body.walk(_nested(within, f"{self.times} times"))
        return self.body.walk(_nested(within, f"{self.index} = {self.first} … {self.last}"))


class Concurrent(Program):
    """Groups of ranks that run side by side. Each is given as (its ranks, its program), and in that p is its ranks."""

    def __init__(self, *groups: tuple[Expr, Program]) -> None:
        self.groups = groups

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        return sympy.Max(*(body.total(of).subs(p, ranks) for ranks, body in self.groups))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        by_group = [list(body.steps({**counts, "p": evaluate(ranks, counts)}, measure)) for ranks, body in self.groups]
        yield from max(by_group, key=lambda steps: _length(steps, measure))

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        for ranks, body in self.groups:
            yield from body.walk(_nested(within, f"in a group of {ranks}"))


def _nested(outer: str, inner: str) -> str:
    return f"{outer}, {inner}" if outer else inner
