"""The pieces from which every network strategy composes its cost formula.

A formula states the exchanges of training, under the labels that the program gives them. Dry runs show all that comes
before, and the work of a rank that has the whole network. `counts.MEANINGS` explains the symbols. There are p ranks.
"""

from collections.abc import Callable
from dataclasses import replace

from sympy import IndexedBase, Max, Min, Rational, Symbol, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.neural import sparse_formulas
from bspmine.algorithms.neural.counts import GROWING, N_TRAINING_KINDS
from bspmine.algorithms.neural.expansion import MAX_PIECE_BYTES
from bspmine.algorithms.neural.memory import ID_BYTES, TILE_PART, part_bytes, replica_bytes, starts_bytes
from bspmine.algorithms.neural.paper_formulas import PAPER_FORMULAS
from bspmine.algorithms.neural.settings import REPRODUCIBLE_ROWS, NetworkSettings
from bspmine.algorithms.neural.sparse_formulas import z
from bspmine.algorithms.tabular.scoring_cost import array_operations, tallying
from bspmine.preprocessing import dense_cost
from bspmine.preprocessing.rows import BLOCK_BYTES, BLOCK_PART
from bspmine.runtime.memory_budget import LEAST, RESERVE
from costmodel.collectives import allgather, allreduce, alltoall, broadcast
from costmodel.expressions import Expr, p, s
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

_N_BATCHES = ceiling(n / B)
_FORWARD_PART = Rational(2, 5)
"""A pass forwards is from a third to a half of the work of one that also goes backwards."""
_SCORING_WEIGHT_FLOPS = 4
"""Scoring multiplies and adds in float64, each of which counts as two flops."""
_CHECKSUM_BYTE_FLOPS = 36
"""The CRC-32 of a byte takes as long as so many flops of a matrix product, as timed on one core."""
_IDLE_BYTES = 150 * 2**20
"""A rank takes about so much memory before it reads anything."""


def step_work(settings: NetworkSettings) -> Work:
    """Return the work of one step of the optimiser, on the rank that has the largest part of a network."""
    return Work("step_weights", weights=W_r, moments=W_r if settings.is_adam else 0)


def score_work() -> Work:
    """Return the work of finding a batch's loss from its outputs."""
    return Work("score_rows", rows=R[j], values=R[j] * c)


def exemplar_training(settings: NetworkSettings) -> Program:
    """Return E epochs of `exemplar`. Each batch exchanges a gradient of W entries, and each epoch its losses."""
    n_exchanges = _N_BATCHES * Min(1, p - 1)  # One rank alone exchanges nothing, unless it must add up exactly.
    exchange = allreduce(W, settings.itemsize)
    if settings.reproducible:
        n_exchanges = _N_BATCHES
        exchange = allreduce(2 * W + 1, dense_cost.WORD)
    elif settings.exchange == "total":
        exchange = allgather(W, settings.itemsize)
    gradients = Repeat(Superstep("gradient", [], exchange), n_exchanges)
    return Repeat(Sequence(gradients, _losses(settings, "exemplar")), E)


def restarts_training(settings: NetworkSettings) -> Program:
    """Return the longest start's E epochs, of one superstep each. The winner then sends its W weights."""
    weights = Superstep("weights", [], broadcast(W, settings.itemsize))
    return Sequence(Repeat(_losses(settings, "restarts"), E), weights)


def partitioned_training(settings: NetworkSettings, strategy: str, batch: Callable[[bool], Program]) -> Program:
    """Return E epochs of a strategy that partitions the network. The ranks then gather up to W_r weights from each.

    `batch(learns)` returns the supersteps for one batch of the kind j, which is trained on or only validated on.
    """
    passes = [Repeat(Repeat(batch(True), K[j]), N_TRAINING_KINDS, j, 0)]
    if settings.validation_fraction(strategy):
        passes.append(Repeat(Repeat(batch(False), K[j]), N_TRAINING_KINDS, j, N_TRAINING_KINDS))
    epochs = Repeat(Sequence(*passes, _losses(settings, strategy)), E)
    return Sequence(epochs, Superstep("weights", [], allgather(W_r, settings.itemsize)))


def _losses(settings: NetworkSettings, strategy: str) -> Superstep:
    """Return the allreduce that ends an epoch."""
    n_losses = 2 if settings.validation_fraction(strategy) else 1
    return Superstep("losses", [], allreduce(n_losses, dense_cost.WORD))


def training_sizes(
    settings: NetworkSettings, strategy: str, per_row: dict[str, Expr], per_pass: dict[str, Expr]
) -> dict[str, list[Expr]]:
    """Return what each unit of training's work may be in proportion to. Dry runs show which kernels have which.

    A whole network gives the units that grow with its size: some `per_row`, and others `per_pass` of a batch's rows.
    """
    n_passes = _N_BATCHES
    if settings.reproducible and strategy == "exemplar":
        n_passes *= ceiling(row_fraction(settings, strategy) * B / REPRODUCIBLE_ROWS)
    sizes = {"rows": [n + n_v], "inputs": [(n + n_v) * d], "outputs": [(n + n_v) * c]}
    sizes |= {unit: [(n + _FORWARD_PART * n_v) * width] for unit, width in per_row.items()}
    sizes |= {unit: [n_passes * width] for unit, width in per_pass.items()}
    sizes |= {"calls": [n_passes, N_w], "stepped": [_N_BATCHES * W]}

    if strategy == "exemplar":
        # Other kernels add up gradients and take steps. An epoch's last step falls under the label "losses".
        for unit, width in {"calls": 1, "weights": W, "moments": W, "values": W}.items():
            sizes[unit] = [*sizes.get(unit, []), n_passes * width, (_N_BATCHES - 1) * width, width]
    epochs = E_s if strategy == "restarts" else E
    return {unit: [epochs * size for size in of_epoch] for unit, of_epoch in sizes.items()}


def network_cost(
    settings: NetworkSettings,
    memory_limit: int | None,
    strategy: str,
    training: Program,
    meanings: dict[str, str],
    sizes_by_unit: dict[str, list[Expr]],
    row_operations: int,
) -> Cost:
    """Return a strategy's whole cost: its `training`, the traffic of rows that stream from disk, and a rank's memory.

    Scoring a row takes so many `row_operations` on single values, beside its matrix products.
    """
    # Validation rows move in a round of their own, which only the dry runs of restarts have.
    more_rounds = 0 if strategy == "restarts" else Min(1, n_v, p - 1)
    weight_bytes = settings.itemsize * W
    checksum = Work("flops", flops=_CHECKSUM_BYTE_FLOPS * weight_bytes)
    return Cost(
        algorithm=Sequence(training, Superstep("losses", dense_cost.STREAMING)),
        writing=Superstep("write", [checksum, Work("write_scratch", bytes=weight_bytes)]),
        memory=_peak_memory(settings, memory_limit, strategy),
        symbols=meanings,
        growing=GROWING,
        paper_formula=PAPER_FORMULAS.get(strategy),
        scoring=scoring(settings, row_operations),
        sizes=[1, (n + n_v) * a, (n + n_v) * d],
        sizes_by_unit=sizes_by_unit,
        fraction_by_label=dict.fromkeys(["gradient", "inputs", "losses"], row_fraction(settings, strategy)),
        sizes_by_label=dict.fromkeys(["ranges", "moments"], (1, a, n * a)),  # Validation rows are not summarised.
        added=Repeat(Superstep("rows", [], alltoall(0, settings.itemsize)), more_rounds),
    )


def for_sparse_table(
    cost: Cost, settings: NetworkSettings, memory_limit: int | None, strategy: str, expands: bool
) -> Cost:
    """Return what a `network_cost` becomes if the table is sparse. If the strategy `expands` batches, they take memory.

    Sparse rows never stream from disk.
    """
    budget = _budget_bytes(memory_limit)
    fraction = row_fraction(settings, strategy)
    memory = sparse_formulas.rows_memory(settings, strategy, table_rows(settings), n + n_v, a, fraction)
    memory += sparse_formulas.SUMMARY_BYTES * a + _network_memory(settings, budget, strategy)
    if expands:
        most_bytes = min(MAX_PIECE_BYTES, budget // BLOCK_PART) if budget else MAX_PIECE_BYTES
        memory += Min(most_bytes, Max(BLOCK_BYTES, settings.itemsize * d * fraction * B))

    epochs = E_s if strategy == "restarts" else E
    entries = [*cost.sizes_by_unit.get("entries", [epochs * (n + n_v) * z]), (n + n_v) * z]
    more_rounds = 0 if strategy == "restarts" else Min(1, n_v, p - 1)
    return replace(
        cost,
        memory=memory,
        writing=Sequence(cost.writing, sparse_formulas.writing_columns(a)),
        sizes=[1, n + n_v, (n + n_v) * z],
        sizes_by_unit={**cost.sizes_by_unit, "entries": entries},
        sizes_by_label={**cost.sizes_by_label, **dict.fromkeys(["ranges", "moments", "nonzeros"], (1, a, n, n * z))},
        added=Repeat(sparse_formulas.moving_rows(settings.itemsize), more_rounds),
    )


def row_fraction(settings: NetworkSettings, strategy: str) -> Expr:
    """Return the busiest rank's fraction of a batch. Only `exemplar` gives a faster rank more, which s then shows."""
    if strategy == "exemplar":
        return Min(1, ceiling(s * B / settings.row_multiple) * settings.row_multiple / B)
    return 1 if strategy == "restarts" else ceiling(B / p) / B


def table_rows(settings: NetworkSettings) -> Expr:
    """Return all rows of the table: those for training, those for validation, and those that are held out."""
    return dense_cost.with_held_out(n + n_v, settings.holdout)


def scoring(settings: NetworkSettings, row_operations: int, sparse_neurons: Expr | None = None) -> Program:
    """Return a rank's work in scoring its held-out rows. It encodes all of its rows, and then picks those.

    If the first layer takes sparse rows, it has so many `sparse_neurons`.
    """
    if not settings.holdout:
        return Sequence()
    local_rows = table_rows(settings) / p
    scored_rows = local_rows * settings.holdout
    if sparse_neurons is None:
        work = [dense_cost.encoding_for_scores(local_rows, d)]
        dense_weights = W
    else:
        work = sparse_formulas.scoring_entries(local_rows, scored_rows, sparse_neurons)
        dense_weights = W - d * sparse_neurons
    work.append(Work("flops", flops=_SCORING_WEIGHT_FLOPS * dense_weights * scored_rows))
    return Superstep("scores", [*work, array_operations(row_operations * scored_rows), tallying(local_rows)])


def _budget_bytes(memory_limit: int | None) -> int | None:
    return max(LEAST, memory_limit - _IDLE_BYTES - RESERVE) if memory_limit else None


def _peak_memory(settings: NetworkSettings, memory_limit: int | None, strategy: str) -> Expr:
    budget = _budget_bytes(memory_limit)
    encoded_bytes = settings.itemsize * (d + 1) * row_fraction(settings, strategy) * (n + n_v)
    moved_bytes = encoded_bytes * (1 - 1 / p) if strategy == "restarts" else 0
    rows_bytes = dense_cost.memory(table_rows(settings), encoded_bytes, budget, moved_bytes)
    return rows_bytes + _network_memory(settings, budget, strategy)


def _network_memory(settings: NetworkSettings, budget: int | None, strategy: str) -> Expr:
    if strategy not in ("exemplar", "restarts"):
        # To put the gathered weights in order, it makes each rank's indices in two copies, beside the previous rank's.
        ordering_bytes = ID_BYTES * W_r * Min(3, p + 1)
        return part_bytes(settings, W, W_r, M) + ordering_bytes

    working_values = M
    if budget:  # Fewer rows then pass through the network together.
        working_values = Min(M, W + budget // TILE_PART // settings.itemsize)
    memory = replica_bytes(settings, p, W_r, working_values)
    if strategy == "restarts":
        n_further_starts = ceiling(settings.n_starts / p) - 1
        memory += starts_bytes(settings, n_further_starts, W)
    return memory
