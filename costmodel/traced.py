"""The parts of a program whose formulas were fitted to the traces of dry runs, and not written by hand.

A trace has only totals for each label. So these parts state totals too, and not the work of single supersteps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import sympy

from costmodel.expressions import Counts, Expr, evaluate, p
from costmodel.program import EvaluatedStep, EvaluatedWork, Measure, Program, Superstep, Work


@dataclass
class TracedLabel(Superstep):
    """All the supersteps of one label.

    Attributes
    ----------
    work
        A rank's work in all of them together.
    exchange, times
        Their mean exchange, and their number. There is no exchange if another part of the program states the exchanges.
    imbalance
        The factor by which the busiest rank's work exceeds `work`.

    Examples
    --------
    >>> from costmodel.collectives import allgather
    >>> TracedLabel("sums", [Work("add", rows=1000 / p)], allgather(10, 8), times=5).traffic({"p": 2})
    (5, 400)
    """

    times: Expr = 0
    imbalance: Expr = 1

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        busiest = [
            Work(work.kernel, **{unit: self.imbalance * amount for unit, amount in work.units.items()})
            for work in self.work
        ]
        return of(Superstep(self.label, busiest)) + self.times * of(Superstep(self.label, [], self.exchange))

    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        ranks = int(evaluate(p, counts))
        done = []
        for work in self.work:
            calls = float(evaluate(work.calls, counts))
            if calls > 0:
                units = {unit: float(evaluate(amount, counts)) for unit, amount in work.units.items()}
                done.append(EvaluatedWork(work.kernel, units, max(1, round(calls))))
        imbalance = float(evaluate(self.imbalance, counts))
        times = round(evaluate(self.times, counts))
        yield EvaluatedStep(
            self.label, done, None, ranks, 0, imbalance=imbalance, is_superstep=False, passes=max(1, times)
        )

        if self.exchange and times > 0:
            h_bytes = round(evaluate(self.h_bytes, counts))
            yield EvaluatedStep(self.label, [], self.collective, ranks, h_bytes, times)

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        yield within, self


class ByRanks(Program):
    """A strategy that takes other paths on more ranks. Each program holds from its number of ranks up to the next's.

    >>> from costmodel.collectives import barrier
    >>> program = ByRanks((1, Superstep("alone")), (2, Superstep("together", [], barrier())))
    >>> program.traffic({"p": 1}), program.traffic({"p": 8})
    ((0, 0), (1, 0))
    """

    def __init__(self, *ranges: tuple[int, Program]) -> None:
        self.ranges = ranges

    def on(self, ranks: int) -> Program:
        """Return the program that holds on so many ranks."""
        begun = [program for first_ranks, program in self.ranges if first_ranks <= ranks]
        return begun[-1].on(ranks) if begun else self.ranges[0][1].on(ranks)

    def total(self, of: Callable[[Superstep], Expr]) -> Expr:
        cases = [(program.total(of), p >= first_ranks) for first_ranks, program in reversed(self.ranges)]
        return sympy.Piecewise(*cases)

    def steps(self, counts: Counts, measure: Measure) -> Iterator[EvaluatedStep]:
        return self.on(int(evaluate(p, counts))).steps(counts, measure)

    def walk(self, within: str = "") -> Iterator[tuple[str, Superstep]]:
        for first_ranks, program in self.ranges:
            yield from program.walk(f"from p = {first_ranks}")
