"""The pieces from which every network strategy composes its cost formula.

A formula states training, under the labels that the program gives its supersteps. What comes before training is
inferred from dry runs. `counts.MEANINGS` explains the symbols, and p is the number of ranks. A `row_fraction` is the
fraction of all rows that the busiest rank holds.
"""

from collections.abc import Callable

from sympy import IndexedBase, Max, Min, Symbol, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.neural.counts import GROWING, N_TRAINING_KINDS
from bspmine.algorithms.neural.memory import ID_BYTES, TILE_PART, part_bytes, replica_bytes, starts_bytes
from bspmine.algorithms.neural.paper_formulas import PAPER_FORMULAS
from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.algorithms.tabular.scoring_cost import array_operations, tallying
from bspmine.preprocessing import dense_cost
from bspmine.runtime.memory_budget import LEAST, RESERVE
from costmodel.collectives import allreduce, alltoall
from costmodel.expressions import Expr, p
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

n, n_v, a, d, c = symbols("n n_v a d c")  # Training rows, validation rows, columns, inputs and outputs.
B, N_w = symbols("B N_w")  # The batch size, and the windows in which rows are shuffled.
E, E_s = symbols("E E_s")  # The epochs; and for restarts, those of all the busiest rank's starts.
W, W_r, M = symbols("W W_r M")  # All weights, and the most weights and working values of a rank.

j = Symbol("j")
"""The kind of a batch: 0 and 1 are the whole and the short training batches, and 2 and 3 those of validation."""
R = IndexedBase("R")  # The rows of a batch of each kind.
K = IndexedBase("K")  # The batches of each kind in an epoch.
b = IndexedBase("b")  # The most rows that one rank has of such a batch.

N_BATCHES = ceiling(n / B)
EVEN_ROW_FRACTION = ceiling(B / p) / B
"""The `row_fraction` if every batch is split evenly among the ranks."""

_SCORING_WEIGHT_FLOPS = 4
"""Scoring multiplies and adds in float64, each of which counts as two flops."""
_IDLE_BYTES = 150 * 2**20
"""A rank takes about so much memory before it reads anything."""


def step_work(settings: NetworkSettings, n_weights: Expr) -> Work:
    """Return the work of one step of the optimiser."""
    return Work("step_weights", weights=n_weights, moments=n_weights if settings.is_adam else 0)


def score_work(n_rows: Expr) -> Work:
    """Return the work of finding the loss of so many rows from their outputs."""
    return Work("score_rows", rows=n_rows, values=n_rows * c)


def shuffle_work(row_fraction: Expr) -> Work:
    """Return a rank's work in shuffling for an epoch. A short batch counts whole. A lone one needs none."""
    n_batches = sum(count * Min(1, Max(0, count - 1)) for count in (N_BATCHES, ceiling(n_v / B)))
    return Work("shuffle_strata", rows=row_fraction * B * n_batches).called(N_w * Min(1, n_batches))


def losses_superstep(settings: NetworkSettings, strategy: str, work: list[Work]) -> Superstep:
    """Return the allreduce that ends an epoch, with the `work` that no earlier superstep of the epoch has."""
    n_losses = 2 if settings.validation_fraction(strategy) else 1
    return Superstep("losses", work, allreduce(n_losses, dense_cost.WORD))


def partitioned_epoch(settings: NetworkSettings, strategy: str, batch: Callable[[bool], Program]) -> Program:
    """Return an epoch of a strategy that partitions the network.

    `batch(learns)` returns the supersteps for one batch of the kind j, which is trained on or only validated on.
    """
    passes = [Repeat(Repeat(batch(True), K[j]), N_TRAINING_KINDS, j, 0)]
    if settings.validation_fraction(strategy):
        passes.append(Repeat(Repeat(batch(False), K[j]), N_TRAINING_KINDS, j, N_TRAINING_KINDS))
    return Sequence(*passes, losses_superstep(settings, strategy, [shuffle_work(EVEN_ROW_FRACTION)]))


def network_cost(
    settings: NetworkSettings,
    memory_limit: int | None,
    strategy: str,
    training: Program,
    row_fraction: Expr,
    meanings: dict[str, str],
    row_operations: int,
) -> Cost:
    """Return a strategy's whole cost: its `training`, the traffic of rows that stream from disk, and a rank's memory.

    Scoring a row takes so many `row_operations` on single values, beside its matrix products.
    """
    # Validation rows move in a round of their own, which only the dry runs of restarts have.
    more_rounds = 0 if strategy == "restarts" else Min(1, n_v, p - 1)
    checksum = array_operations(W)
    return Cost(
        algorithm=Sequence(training, Superstep("losses", dense_cost.STREAMING)),
        writing=Superstep("write", [checksum, Work("write_scratch", bytes=settings.itemsize * W)]),
        memory=_peak_memory(settings, memory_limit, strategy, row_fraction),
        symbols=meanings,
        growing=GROWING,
        paper_formula=PAPER_FORMULAS.get(strategy),
        scoring=_scoring(settings, row_operations),
        sizes=[1, (n + n_v) * a, (n + n_v) * d],
        sizes_by_label=dict.fromkeys(["ranges", "moments"], (1, a, n * a)),  # Validation rows are not summarised.
        added=Repeat(Superstep("rows", [], alltoall(0, settings.itemsize)), more_rounds),
    )


def table_rows(settings: NetworkSettings) -> Expr:
    """Return all rows of the table: those for training, those for validation, and those that are held out."""
    return dense_cost.with_held_out(n + n_v, settings.holdout)


def _scoring(settings: NetworkSettings, row_operations: int) -> Program:
    """Return a rank's work in scoring its held-out rows. It encodes all of its rows, and then picks those."""
    if not settings.holdout:
        return Sequence()
    local_rows = table_rows(settings) / p
    scored_rows = local_rows * settings.holdout
    products = Work("flops", flops=_SCORING_WEIGHT_FLOPS * W * scored_rows)
    activations = array_operations(row_operations * scored_rows)
    return Superstep(
        "scores", [dense_cost.encoding_for_scores(local_rows, d), products, activations, tallying(local_rows)]
    )


def _peak_memory(settings: NetworkSettings, memory_limit: int | None, strategy: str, row_fraction: Expr) -> Expr:
    budget = max(LEAST, memory_limit - _IDLE_BYTES - RESERVE) if memory_limit else None
    encoded_bytes = settings.itemsize * (d + 1) * row_fraction * (n + n_v)
    moved_bytes = encoded_bytes * (1 - 1 / p) if strategy == "restarts" else 0
    memory = dense_cost.memory(table_rows(settings), encoded_bytes, budget, moved_bytes)
    if strategy not in ("exemplar", "restarts"):
        # To put the gathered weights in order, it makes each rank's indices in two copies, beside the previous rank's.
        ordering_bytes = ID_BYTES * W_r * Min(3, p + 1)
        return memory + part_bytes(settings, W, W_r, M) + ordering_bytes

    working_values = M
    if budget:  # Fewer rows then pass through the network together.
        working_values = Min(M, W + budget // TILE_PART // settings.itemsize)
    memory += replica_bytes(settings, p, W_r, working_values)
    if strategy == "restarts":
        n_further_starts = ceiling(settings.n_starts / p) - 1
        memory += starts_bytes(settings, n_further_starts, W)
    return memory
