"""The work and the exchanges of `exemplar` and `restarts`, in which a rank holds a whole network of any kind.

The symbols are those of formulas.py: n training rows and n_v validation rows, batches of B, W weights and p ranks.
s is the fraction of the rows that the busiest rank is meant to have.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sympy import Min, ceiling

from bspmine.algorithms.neural.formulas import N_BATCHES, B, E, E_s, N_w, W, n, n_v, shuffle_work, step_work
from bspmine.algorithms.neural.settings import REPRODUCIBLE_ROWS, NetworkSettings
from bspmine.preprocessing.dense_cost import WORD
from costmodel.collectives import allgather, allreduce
from costmodel.expressions import Expr, p, s
from costmodel.program import Program, Repeat, Superstep, Work

PassWork = Callable[[int, Expr, Expr, bool, Expr], Work]
"""Takes a weight's bytes, rows, the batches that those make, whether to find the gradient, and the values stepped."""


@dataclass(frozen=True)
class ReplicaFormulas:
    """The two strategies' pieces, given the work of taking rows through one kind of network."""

    settings: NetworkSettings
    pass_work: PassWork

    @property
    def row_fraction(self) -> Expr:
        """The busiest rank's fraction of a batch under `exemplar`."""
        multiple = self.settings.row_multiple
        return Min(1, ceiling(s * B / multiple) * multiple / B)

    def gradient_supersteps(self) -> Program:
        """Return an epoch's supersteps "gradient" under `exemplar`, of which each batch has one."""
        settings = self.settings
        n_runs = ceiling(self.row_fraction * B / REPRODUCIBLE_ROWS) if settings.reproducible else 1
        work = [self._passes(self.row_fraction * n / N_BATCHES, n_runs, True), step_work(settings, W)]
        exchange = allreduce(W, settings.itemsize)
        if settings.reproducible:
            work += [Work("add_exactly", values=W).times(n_runs), Work("round_exact", values=W)]
            exchange = allreduce(2 * W + 1, WORD)
        elif settings.exchange == "total":
            work.append(Work("add_parts", values=p * W))
            exchange = allgather(W, settings.itemsize)
        return Repeat(Superstep("gradient", work, exchange), N_BATCHES * self._does_exchange)

    def exemplar_epoch_work(self) -> list[Work]:
        """Return the rest of an epoch of `exemplar`: validation, the shuffle, and all batches if none is exchanged."""
        validation_rows = self.row_fraction * n_v
        n_runs = ceiling(validation_rows / REPRODUCIBLE_ROWS) if self.settings.reproducible else Min(1, n_v)
        return [
            self._epoch_alone().times(1 - self._does_exchange),
            self._passes(validation_rows, n_runs, False),
            shuffle_work(self.row_fraction),
        ]

    def restarts_epoch_work(self) -> list[Work]:
        """Return the busiest rank's work in a mean epoch of `restarts`, in which it trains E_s / E starts."""
        one_start = [self._epoch_alone(), self._passes(n_v, 1, False), shuffle_work(1)]
        return [work.times(E_s / E) for work in one_start]

    @property
    def _does_exchange(self) -> Expr:
        """1 if gradients are exchanged, and 0 if not. One rank alone skips that, unless it must add them exactly."""
        return 1 if self.settings.reproducible else Min(1, p - 1)

    def _passes(self, n_rows: Expr, n_calls: Expr, with_gradient: bool) -> Work:
        return self.pass_work(self.settings.itemsize, n_rows, n_calls, with_gradient, 0).called(n_calls)

    def _epoch_alone(self) -> Work:
        """Return the work of `Network.descend` for an epoch. It is called once for each window of rows."""
        values_per_step = 2 * W if self.settings.is_adam else W
        return self.pass_work(self.settings.itemsize, n, N_BATCHES, True, N_BATCHES * values_per_step).called(N_w)
