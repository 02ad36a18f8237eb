"""What a family hands to prediction: each strategy's formulas, and the counts that its pilot estimates."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel import program
from costmodel.expressions import Expr, s
from costmodel.inference import Hints, RankRange, n
from costmodel.profile import KernelRate, Overhead
from costmodel.program import Program
from costmodel.records import PilotSummary, StoredCounts
from costmodel.trace import KernelTotals, Trace

pilot_seconds: ContextVar[float | None] = ContextVar("pilot_seconds", default=None)
"""The user's --pilot-seconds, for a pilot whose time a smaller sample would not bound."""


def sample_size(rows: int) -> int:
    """Return the rows that a pilot draws, unless its family knows better.

    >>> sample_size(30_000), sample_size(1_000_000), sample_size(10**9)
    (30000, 100000, 400000)
    """
    if rows < 50_000:
        return rows
    return min(400_000, max(20_000, rows // 10))


def refusal_by(check: Callable[[], object]) -> str | None:
    """Apply one of a run's own checks, and return the message with which it refuses the run, if it does."""
    try:
        check()
    except InputError as refusal:
        return str(refusal)
    return None


@dataclass(frozen=True)
class Cost:
    """A strategy's formulas.

    Attributes
    ----------
    algorithm, writing
        The supersteps of mining, and the work of writing the result, which the first rank does alone. If the pilot
        makes dry runs, `algorithm` has only what its author chooses to state, and all else is inferred from those.
    memory
        A rank's peak memory above its idle size, in bytes.
    symbols
        The meaning of each symbol, for reports.
    growing
        The symbols that grow in step with the rows.
    paper_formula
        The name and the formula of the strategy's cost in its paper, if it has one.
    scoring
        The busiest rank's work in scoring the result, which all ranks do on their own rows.
    unfilled
        The bytes that a rank allocates beyond its `memory`, and may never fill. They are not in its peak, but a
        simulation and a limit on the address space count them, so a run must have room for them.
    mining_memory
        The peak before the result is written, if `memory` may be that of writing.
    exact
        If `algorithm` has estimates in it, this has only the exchanges that a trace must show exactly.
    sizes, fractions, sizes_by_label, sizes_by_unit, fraction_by_label, added
        What guides the inference from dry runs. `costmodel.inference.Hints` explains each.
    """

    algorithm: Program
    writing: Program
    memory: Expr
    symbols: dict[str, str]
    growing: frozenset[str] = frozenset("n")
    paper_formula: tuple[str, Expr] | None = None
    scoring: Program = field(default_factory=program.Sequence)
    unfilled: Expr | int = 0
    mining_memory: Expr | None = None
    exact: Program | None = None
    sizes: Sequence[Expr] = (n,)
    fractions: Sequence[Expr] = (s,)
    sizes_by_label: Mapping[str, Sequence[Expr]] = field(default_factory=dict)
    sizes_by_unit: Mapping[str, Sequence[Expr]] = field(default_factory=dict)
    fraction_by_label: Mapping[str, Expr] = field(default_factory=dict)
    added: Program = field(default_factory=program.Sequence)

    @property
    def hints(self) -> Hints:
        return Hints(
            self.algorithm,
            self.sizes,
            self.fractions,
            self.sizes_by_label,
            self.sizes_by_unit,
            self.fraction_by_label,
            self.added,
        )


@dataclass(frozen=True)
class EstimatedCounts:
    """The values of a strategy's symbols on some number of ranks.

    `problem` says why a run would refuse the job or not finish it, if so. `variants` holds the counts with which other
    flags, such as "--batch-size 256", reach the same goal. The fastest is advised if it beats the job's own flags.
    """

    counts: StoredCounts
    problem: str | None
    variants: dict[str, StoredCounts] = field(default_factory=dict)


CountEstimator = Callable[[str, int, MemoryBudget], EstimatedCounts]
"""A function of a strategy's name, a number of ranks, and the budget that each of those ranks has."""


@dataclass(frozen=True)
class PilotResult:
    """What a pilot estimates for the whole data from its sample.

    Attributes
    ----------
    estimate_counts
        Returns the counts of a run, to which it applies the checks that the run itself would make.
    uncertainty
        The relative error of those counts.
    pilot
        The rows of the data and of the sample, and the pilot's seconds.
    data_bytes
        The bytes of the whole data in memory.
    libraries
        The libraries that reading loads beyond the usual ones, by their names in a profile.
    shared_reading, serial_reading
        The kernel work of reading that is split over the ranks, and the work that is not.
    rates, overhead
        The rates of kernels that only the pilot can time, such as a plug-in's, and the time outside those kernels.
    warnings, remarks
        Sentences for the user.
    spared_bytes
        The formulas count eight bytes for each value of a table. Narrower values take so many fewer in all.
    reading_bytes
        Returns what a rank holds beside its shard while it reads, for a number of ranks and their budget.
    skipped
        The strategies that the pilot gave up on. They have no counts.
    is_cut_short
        Whether the pilot's own budget stopped it before the end of the job, so that some counts are too low.
    for_more_rows
        Returns what `estimate_counts` would be for a larger number of rows. Without it, the counts that a `Cost` lists
        as `growing` grow in step with the rows, and the others stay.
    about_variants
        A sentence on what the pilot learnt about the `variants` of the counts.
    costs, sketch
        The formulas that the pilot has inferred itself, by strategy, and the same as the text of a sketch.
    traces
        The runs on one rank and one thread whose kernels had the job's own shapes and values. They may correct the
        profile's rates. A family lists only those that it made beside the pilot's own World.
    dry_runs
        Makes a strategy's dry runs, given its name and the most ranks to predict for. Without it, the strategy's `cost`
        states everything.
    """

    estimate_counts: CountEstimator
    uncertainty: float
    pilot: PilotSummary
    data_bytes: float
    libraries: list[str]
    shared_reading: dict[str, KernelTotals]
    serial_reading: dict[str, KernelTotals]
    rates: Sequence[KernelRate] = ()
    overhead: Overhead | None = None
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()
    spared_bytes: float = 0
    reading_bytes: Callable[[int, MemoryBudget], float] | None = None
    skipped: Sequence[str] = ()
    is_cut_short: bool = False
    for_more_rows: Callable[[float], CountEstimator] | None = None
    about_variants: str | None = None
    costs: Mapping[str, Cost] = field(default_factory=dict)
    sketch: str | None = None
    traces: Sequence[Trace] = ()
    dry_runs: Callable[[str, int], Sequence[RankRange]] | None = None
