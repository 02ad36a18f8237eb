"""BSP programs as formulas: supersteps, in sequence, repeated and side by side."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy

from costmodel import expressions, typesetting
from costmodel.collectives import Exchange
from costmodel.expressions import Counts, Expr, ell, evaluate, g, p
from costmodel.files import FormatError

MAX_UNROLLED = 10_000


class Work:
    """One call of a kernel, with a formula for how many of each of its units the slowest rank does."""

    def __init__(self, kernel: str, /, **units: Expr) -> None:
        self.kernel = kernel
        self.units = {unit: sympy.sympify(amount, strict=True) for unit, amount in units.items()}
        self.calls = sympy.Integer(1)

    def called(self, times: Expr) -> "Work":
        """The same units in all, over so many calls. Where that is 0, the work is not done."""
        work = Work(self.kernel, **self.units)
        work.calls = sympy.sympify(times, strict=True)
        return work

    def times(self, factor: Expr) -> "Work":
        """So many times the units and the calls. A fraction of a call counts as one."""
        work = Work(self.kernel, **{unit: factor * amount for unit, amount in self.units.items()})
        return work.called(sympy.ceiling(factor * self.calls))

    def seconds(self) -> Expr:
        """Counts times rates, with a symbol for each rate."""
        rated = (amount * sympy.Symbol(f"r_{self.kernel}.{unit}") for unit, amount in self.units.items())
        return sympy.Min(1, self.calls) * sum(rated)


class Step(NamedTuple):
    """A superstep with numbers for its formulas. It happens so many `times`; `work` is (kernel, units, calls)."""

    label: str
    work: list[tuple[str, dict[str, float], int]]
    collective: str | None
    ranks: int
    h_bytes: int
    times: int = 1


Measure = Callable[[Step], float]


class Program(ABC):
    @abstractmethod
    def total(self, of: Callable[["Superstep"], Expr]) -> Expr:
        """The formula for a quantity that adds up over supersteps, and of which groups give their maximum."""

    @abstractmethod
    def steps(self, counts: Counts, measure: Measure) -> Iterator[Step]:
        """The supersteps on the path that is longest by `measure`."""

    @abstractmethod
    def walk(self, within: str = "") -> Iterator[tuple[str, "Superstep"]]:
        """Each superstep as written, with words for the loops and groups around it."""

    @property
    def supersteps(self) -> Expr:
        return self.total(lambda step: sympy.Integer(step.exchange is not None))

    @property
    def h(self) -> Expr:
        return self.total(lambda step: step.h_bytes)

    @property
    def w(self) -> Expr:
        return self.total(lambda step: sum((work.seconds() for work in step.work), sympy.Integer(0)))

    @property
    def cost(self) -> Expr:
        """w + h·g + ℓ, summed over the supersteps."""
        return self.total(lambda step: step.w + step.h * g + step.supersteps * ell)

    @property
    def plain_cost(self) -> Expr:
        """As `cost`, for people to read: it leaves out calls, and its rates have names that `parse` takes."""

        def plain(step: "Superstep") -> Expr:
            rated = (
                amount * sympy.Symbol(f"r_{work.kernel}" + f"_{unit}" * (len(work.units) > 1))
                for work in step.work
                for unit, amount in work.units.items()
            )
            return sum(rated, step.h_bytes * g + ell * int(bool(step.exchange)))

        return self.total(plain)

    def traffic(self, counts: Counts) -> tuple[int, int]:
        """The supersteps and the bytes of h that a trace shows for these counts, which include `p`."""
        counts = {"s": 1, "u": 0, "G": 1, **counts}  # traffic is the same on any device

        def longest(measure: Measure) -> int:
            return int(sum(measure(step) * step.times for step in self.steps(counts, measure)))

        return longest(lambda step: step.collective is not None), longest(lambda step: step.h_bytes)

    def latex(self) -> str:
        return typesetting.latex(self.cost)

    def __str__(self) -> str:
        return str(typesetting.tidy(self.cost))


@dataclass
class Superstep(Program):
    """Local work, then an exchange. Without one it is only the work that follows a program's last superstep.

    The label may hold the index of a loop in braces, as "count {k}".
    """

    label: str
    work: Iterable[Work] = ()
    exchange: Exchange | None = None

    def __post_init__(self) -> None:
        self.work = tuple(self.work)

    @property
    def h_bytes(self) -> Expr:
        return sympy.sympify(self.exchange.h if self.exchange else 0, strict=True)

    def total(self, of: Callable[["Superstep"], Expr]) -> Expr:
        return of(self)

    def steps(self, counts: Counts, measure: Measure) -> Iterator[Step]:
        label = self.label
        for name, value in counts.items():
            label = label.replace(f"{{{name}}}", str(value)) if "{" in label else label
        work = [
            (w.kernel, {unit: float(evaluate(amount, counts)) for unit, amount in w.units.items()}, calls)
            for w in self.work
            if (calls := int(evaluate(w.calls, counts)))
        ]
        collective = self.exchange.collective if self.exchange else None
        yield Step(label, work, collective, int(evaluate(p, counts)), int(evaluate(self.h_bytes, counts)))

    def walk(self, within: str = "") -> Iterator[tuple[str, "Superstep"]]:
        yield within, self


class Sequence(Program):
    def __init__(self, *parts: Program) -> None:
        self.parts = parts

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        return sympy.Add(*(part.total(of) for part in self.parts))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[Step]:
        for part in self.parts:
            yield from part.steps(counts, measure)

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        for part in self.parts:
            yield from part.walk(within)


@dataclass
class Repeat(Program):
    """`body`, so many `times`. If there is an `index`, it counts up from `first`."""

    body: Program
    times: Expr
    index: Expr = None
    first: Expr = 1

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        each = self.body.total(of)
        if self.index is None or not each.has(self.index):
            return self.times * each
        return sympy.Sum(each, (self.index, self.first, self.first + self.times - 1))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[Step]:
        times, first = int(evaluate(self.times, counts)), int(evaluate(self.first, counts))
        if self.index is None:
            for step in self.body.steps(counts, measure) if times > 0 else ():
                yield step._replace(times=step.times * times)
            return
        if times > MAX_UNROLLED:
            raise FormatError(f"a loop with an index may run {MAX_UNROLLED:,} times, not {times:,}")
        for value in range(first, first + times):
            yield from self.body.steps({**counts, self.index.name: value}, measure)

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        loop = f"{self.times} times"
        if self.index is not None:
            loop = f"{self.index} = {self.first} … {self.first + self.times - 1}"
        return self.body.walk(f"{within}, {loop}" if within else loop)


class Concurrent(Program):
    """Groups that run side by side, each given as (its ranks, its program). Within one, p is its ranks."""

    def __init__(self, *groups: tuple[Expr, Program]) -> None:
        self.groups = groups

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        return sympy.Max(*(body.total(of).subs(p, ranks) for ranks, body in self.groups))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[Step]:
        paths = [list(body.steps({**counts, "p": evaluate(ranks, counts)}, measure)) for ranks, body in self.groups]
        yield from max(paths, key=lambda path: sum(measure(step) * step.times for step in path))

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        for ranks, body in self.groups:
            yield from body.walk(f"{within}{', ' * bool(within)}in a group of {ranks}")


def to_json(program: Program) -> dict[str, Any]:
    match program:
        case Superstep(label, work, exchange):
            return {
                "superstep": label,
                "work": [
                    [w.kernel, {unit: str(amount) for unit, amount in w.units.items()}, str(w.calls)] for w in work
                ],
                "exchange": exchange and [exchange.collective, str(exchange.h)],
            }
        case Repeat(body, times, index, first):
            name = None if index is None else index.name
            return {"repeat": to_json(body), "times": str(times), "index": name, "first": str(first)}
        case Sequence(parts=parts):
            return {"sequence": [to_json(part) for part in parts]}
        case Concurrent(groups=groups):
            return {"concurrent": [[str(ranks), to_json(body)] for ranks, body in groups]}
    raise TypeError(f"cannot store a {type(program).__name__}")


def from_json(stored: Mapping[str, Any]) -> Program:
    parse = expressions.parse
    try:
        if "superstep" in stored:
            work = [
                Work(str(kernel), **{unit: parse(amount) for unit, amount in units.items()}).called(parse(calls))
                for kernel, units, calls in stored["work"]
            ]
            exchange = stored["exchange"] and Exchange(str(stored["exchange"][0]), parse(stored["exchange"][1]))
            return Superstep(str(stored["superstep"]), work, exchange)
        if "repeat" in stored:
            index = stored["index"] and sympy.Symbol(stored["index"])
            return Repeat(from_json(stored["repeat"]), parse(stored["times"]), index, parse(stored["first"]))
        if "sequence" in stored:
            return Sequence(*map(from_json, stored["sequence"]))
        return Concurrent(*((parse(ranks), from_json(body)) for ranks, body in stored["concurrent"]))
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise FormatError(f"the stored formula is damaged ({error})") from None
