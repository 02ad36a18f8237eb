"""The pieces of cost formula for Lloyd's algorithm, from which k-means and RBF networks build their strategies' costs.

A `Work` names a kernel and how many of each of its units the busiest rank does. A `Superstep` is some work and then an
exchange. Every count is a total over the searches that a rank takes part in, and `counts.MEANINGS` has the details.
Min(1, x) is 1 if there is any x, and else 0.

Work is traced under the label of the exchange that follows it. So a piece takes the `earlier_work` that falls into its
first superstep.
"""

from collections.abc import Iterable

from sympy import Max, Min, Symbol, ceiling, floor

from bspmine.algorithms.lloyd.coarse import LEAST_CENTRES, LEAST_WIDTH, MOST_WIDTH
from bspmine.algorithms.lloyd.footprint import CELL_BYTES
from bspmine.algorithms.lloyd.greedy import trials_per_centre
from bspmine.algorithms.lloyd.picking import RECORD_EXTRAS, SHORTLIST_WORDS
from bspmine.algorithms.lloyd.start import ROUNDS, candidates_per_round
from bspmine.algorithms.lloyd.tiles import GROUP_CENTRES
from bspmine.numerics.binned_sums import N_BIN_WORDS
from bspmine.preprocessing.dense_cost import WORD
from bspmine.preprocessing.row_state import ROW_STATE_DIVISOR
from costmodel.collectives import DOUBLING_STEPS, Exchange, allreduce, shift
from costmodel.expressions import Expr, p
from costmodel.program import Program, Sequence, Work
from costmodel.repetition import repeated_superstep

k = Symbol("k")
"""The clusters."""
d = Symbol("d")
"""The features."""
value_bytes = Symbol("b_f")
local_rows = Symbol("n_o")
n_searches = Symbol("R_s")
start_rounds = Symbol("J")
n_candidates = Symbol("C")
extra_mass_exchanges = Symbol("J_m")
n_iterations = Symbol("I")
searched_rows = Symbol("A_s")
moved_rows = Symbol("A_m")
n_measurements = Symbol("I_m")
n_refills = Symbol("D_e")
empty_clusters = Symbol("k_e")
refill_values_per_rank = Symbol("X_e")
extra_sum_words = Symbol("d_w")

SUM_WORDS = k * (2 * (d + 1) + extra_sum_words)
"""The words of the clusters' exact sums: two for each feature and for the weight, and more if there are outliers."""
_LABEL_AND_KEY_BYTES = 12


def assigning(n_passes: Expr, rows: Expr, searched: Expr, centres: Expr, moved: Expr) -> list[Work]:
    """Return the work of some passes that assign `rows` to `centres`. `searched` and `moved` are rows in all passes."""
    float32_rows = searched * value_bytes / 4
    padded_centres = GROUP_CENTRES * ceiling(centres / GROUP_CENTRES)
    is_coarse = Min(1, floor(centres / LEAST_CENTRES), floor(d / LEAST_WIDTH), floor(MOST_WIDTH / d))
    searching = Work(
        "search_rows",
        rows=n_passes * rows,
        searched=searched,
        values=float32_rows * d,
        pairs=float32_rows * centres,
        products=(1 - is_coarse) * float32_rows * padded_centres * d,
        coarse=is_coarse * searched * padded_centres * d,
        moved=moved,
        summed=moved * d,
    )
    packing = Work("pack_centres", cells=n_passes * centres * d)
    return [packing.called(n_passes), searching.called(n_passes)]


def measuring(n_passes: Expr, rows: Expr) -> Work:
    """Return the work of some passes that measure each row's distance from its centre."""
    return Work("measure_rows", rows=n_passes * rows, bytes=n_passes * rows * d * value_bytes).called(n_passes)


def averaging(times: Expr) -> Work:
    """Return the work of turning the sums into centres so many times."""
    return Work("average_clusters", cells=times * k * d).called(times)


def _picking(n_passes: Expr) -> Work:
    return Work("top_rows", rows=n_passes * local_rows).called(n_passes)


def _binning(n_passes: Expr) -> Work:
    return Work("bin_exactly", values=n_passes * local_rows).called(n_passes)


def _drawing(rows_per_round: Expr, work: Iterable[Work]) -> Program:
    """Return the rounds in which the ranks merge their shortlists, and then exchange the rows that have won."""
    shortlist = shift(SHORTLIST_WORDS * rows_per_round, WORD)
    return Sequence(
        repeated_superstep("drawn", start_rounds * DOUBLING_STEPS, [*work, _picking(start_rounds)], shortlist),
        repeated_superstep("drawn rows", start_rounds, [], allreduce(rows_per_round * (d + RECORD_EXTRAS), WORD)),
    )


def random_start(earlier_work: Iterable[Work]) -> Program:
    """Return the supersteps that draw k rows as the first centres."""
    return _drawing(k, earlier_work)


def plus_plus_start(earlier_work: Iterable[Work], n_clusters: int) -> tuple[Program, Work]:
    """Return the supersteps of k-means‖, and the work of choosing among its candidates, which follows them."""
    rows_per_round = candidates_per_round(n_clusters)
    # Every round but a search's first begins by updating the keys, and so does the weighing.
    drawing = _drawing(rows_per_round, [*earlier_work, *_updating_keys(start_rounds - n_searches)])
    weighing = [*_updating_keys(n_searches), Work("weigh_candidates", rows=n_searches * local_rows).called(n_searches)]
    n_exchanges = n_searches + extra_mass_exchanges
    masses = repeated_superstep("masses", n_exchanges, weighing, allreduce(ROUNDS * rows_per_round, WORD))
    pairs = k * trials_per_centre(n_clusters) * n_candidates
    return Sequence(drawing, masses), Work("choose_centres", pairs=pairs, products=pairs * d).called(n_searches)


def _updating_keys(n_passes: Expr) -> list[Work]:
    """Return the work of passes that compare every local row with one round's candidates."""
    newest_candidates = n_candidates / Max(1, start_rounds)
    searching = assigning(n_passes, local_rows, n_passes * local_rows, newest_candidates, moved=0)
    return [*searching, measuring(n_passes, local_rows)]


def iterating_by_rows(earlier_work: Iterable[Work], exchange: Exchange | None = None) -> Program:
    """Return the iterations, each of which assigns a rank's rows and then adds up all ranks' sums.

    The sums travel in an allreduce, unless another `exchange` is given.
    """
    searching = assigning(n_iterations, local_rows, searched_rows, k, moved_rows)
    # The averaging after a search's last iteration falls into its `finishing`.
    work = [*earlier_work, *searching, averaging(n_iterations - n_searches)]
    return repeated_superstep("sums", n_iterations, work, exchange or allreduce(SUM_WORDS, WORD))


def finishing(has_bounds: bool = True, earlier_work: Iterable[Work] = ()) -> Program:
    """Return the passes beside the iterations: measured inertias, refills of empty clusters, and the final inertia.

    A rank `has_bounds` for its local rows if the iterations have assigned just those to all centres. Then it searches
    few of them again. Otherwise it searches them all, and the last pass sums them too.
    """
    if has_bounds:
        searched_in_between = 0
        searched_at_end = searched_rows / Max(1, n_iterations) / 2
        moved_at_end = 0
    else:
        searched_in_between = searched_at_end = moved_at_end = local_rows

    def keying(n_passes: Expr, searched: Expr, moved: Expr = 0) -> list[Work]:
        searching = assigning(n_passes, local_rows, n_passes * searched, k, n_passes * moved)
        return [*searching, measuring(n_passes, local_rows), *earlier_work]

    measured = [
        *keying(n_measurements, searched_in_between),
        _binning(n_measurements),
        averaging(Min(1, n_measurements)),
    ]
    farthest = [*keying(n_refills, searched_in_between), _picking(n_refills), averaging(Min(1, n_refills))]
    last = [*keying(n_searches, searched_at_end, moved_at_end), averaging(n_searches), _binning(n_searches)]
    all_shortlists = shift(SHORTLIST_WORDS * empty_clusters * DOUBLING_STEPS, WORD)
    all_refill_rows = allreduce(p * refill_values_per_rank, WORD)
    return Sequence(
        repeated_superstep("distances", n_measurements, measured, allreduce(N_BIN_WORDS, WORD)),
        repeated_superstep("farthest", n_refills * DOUBLING_STEPS, farthest, shift(0, WORD), all_shortlists),
        repeated_superstep("farthest rows", n_refills, [], allreduce(0, WORD), first_exchange=all_refill_rows),
        repeated_superstep("inertia", n_searches, last, allreduce(N_BIN_WORDS + SUM_WORDS, WORD)),
    )


def searching(earlier_work: Iterable[Work], n_clusters: int) -> Program:
    """Return all the supersteps of `iteration.kmeans`."""
    start, choosing = plus_plus_start(earlier_work, n_clusters)
    return Sequence(start, iterating_by_rows([choosing]), finishing())


def memory(float_bytes: int, memory_limit: int | None, rows: Expr = local_rows) -> Expr:
    """Return a rank's bytes beside its `rows`: each row's label, bound and key, and the centres with their sums."""
    row_state = rows * (_LABEL_AND_KEY_BYTES + float_bytes)
    if memory_limit is not None:
        row_state = Min(row_state, memory_limit // ROW_STATE_DIVISOR)
    return row_state + CELL_BYTES * k * d
