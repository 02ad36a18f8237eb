"""Make the estimate of a whole run, with its interval, from the predicted times of its algorithm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from costmodel.exchange_times import exchange_error
from costmodel.measuring import StepTimes
from costmodel.node_warnings import node_warnings
from costmodel.prediction_record import CostTerms, Estimate
from costmodel.profile import Profile
from costmodel.records import Configuration, PhaseSeconds, StoredCounts
from costmodel.search import SearchSpace, known_nodes
from costmodel.words import plural, size

USABLE_MEMORY = 0.9
"""A job can be given about this fraction of a node's memory. The system keeps the rest."""

DEVIATIONS = 1.645
"""A normal variable is within so many standard deviations of its mean nine times in ten."""
EXTRAPOLATION_ERROR = 0.1
"""The relative error that is allowed for each doubling of the cores past those calibrated. It is not a measurement."""
MOST_EXTRAPOLATION_ERROR = 0.5


class OtherPhases(NamedTuple):
    """The seconds that a run spends before and after its algorithm."""

    startup: float = 0.0
    read: float = 0.0
    write: float = 0.0


class FirstTouch(NamedTuple):
    """The seconds of filling new memory that an algorithm is `charged`, and those that warm memory has `spared` it."""

    charged: float = 0.0
    spared: float = 0.0


NO_FIRST_TOUCH = FirstTouch()


def usable_memory(profile: Profile, ranks: int) -> int | None:
    """Return the bytes that a job can be given for each of so many ranks, if the node's memory is known."""
    share = profile.memory_for(ranks)
    return None if share is None else int(USABLE_MEMORY * share)


def estimate_run(
    configuration: Configuration,
    times: StepTimes,
    counts: StoredCounts,
    profile: Profile,
    other_phases: OtherPhases,
    peak_bytes: int,
    uncertainty: float = 0.0,
    problem: str | None = None,
    first_touch: FirstTouch = NO_FIRST_TOUCH,
) -> Estimate:
    """Return the estimate of a run.

    Parameters
    ----------
    profile
        The machine, which is placed as the configuration says.
    times, counts
        The total of the algorithm's supersteps, and the values of the symbols that gave it.
    peak_bytes
        The largest rank's peak memory. If a node does not have that much for each rank, the estimate gets a problem.
    uncertainty
        The relative error of the counts.
    problem
        Any reason that is already known why the run would not finish.
    first_touch
        The seconds of filling new memory, which the algorithm takes beside its `times`.
    """
    ranks = configuration.ranks
    times += StepTimes(w=first_touch.charged)
    startup, read, write = other_phases
    seconds = PhaseSeconds(startup, read, times.seconds, write, total=sum(other_phases) + times.seconds)
    available_bytes = usable_memory(profile, ranks)
    if not problem and available_bytes and peak_bytes > available_bytes:
        problem = f"a rank needs {size(peak_bytes)} of memory, and a node can give each {size(available_bytes)}"
    return Estimate(
        configuration.strategy,
        ranks,
        configuration.gpu_ranks,
        times.supersteps,
        times.h_bytes,
        seconds=seconds,
        interval=_interval(seconds, times, first_touch, profile, ranks, uncertainty),
        peak_memory_bytes=peak_bytes,
        extrapolated=profile.is_extrapolated(ranks),
        counts=counts,
        problem=problem,
        terms=CostTerms(times.w, times.hg, times.latency, read + times.reading),
        first_touch=first_touch.charged,
        nodes=profile.nodes_for(ranks),
        threads=profile.threads,
    )


def _interval(
    seconds: PhaseSeconds, times: StepTimes, first_touch: FirstTouch, profile: Profile, ranks: int, uncertainty: float
) -> tuple[float, float]:
    """Return the range of the total time, as the sum of the ranges of the exchanges and of the rest.

    Each is taken to be log-normal. The network's error bears only on the exchanges, and takes the place of the
    machine's if it is the larger.
    """
    count_error = uncertainty * (seconds.algorithm + seconds.write) / (seconds.total or 1)
    spread = _spread_of_total(seconds, first_touch, profile, ranks)
    machine_error = math.hypot(spread, _extrapolation_error(profile, ranks))
    network_error = max(machine_error, exchange_error(profile, ranks))
    factor_of_exchanges = math.exp(DEVIATIONS * math.hypot(network_error, count_error))
    factor_of_rest = math.exp(DEVIATIONS * math.hypot(machine_error, count_error))

    exchanges = times.hg + times.latency
    rest = max(0.0, seconds.total - exchanges)
    low = rest / factor_of_rest + exchanges / factor_of_exchanges
    high = rest * factor_of_rest + exchanges * factor_of_exchanges
    return low, high


def _spread_of_total(seconds: PhaseSeconds, first_touch: FirstTouch, profile: Profile, ranks: int) -> float:
    """Return the relative error of the total time, from the errors that calibration has measured.

    On a machine that was measured at rest, the phases err apart, and so partly cancel. Otherwise all err together. A
    run may find all its memory warm or all cold, so the interval reaches that far for the `first_touch` alone.
    """
    spread = profile.load_figure("spread", ranks)
    if profile.nominal or profile.other_load or not seconds.total:
        return spread
    startup_spread = spread if profile.startup_spread is None else profile.startup_spread
    working_seconds = math.hypot(seconds.read, seconds.algorithm - first_touch.charged, seconds.write)
    errors = startup_spread * seconds.startup, spread * working_seconds, max(first_touch) / DEVIATIONS
    return math.hypot(*errors) / seconds.total


def _extrapolation_error(profile: Profile, ranks: int) -> float:
    """Return the error of using more cores than were calibrated. Past a full node, a network has its own error."""
    if profile.nominal:
        return 0.0
    cores = ranks * profile.threads
    if profile.network:
        cores = min(cores, profile.node_cores)
    doublings = max(0.0, math.log2(cores / profile.ranks))
    return min(MOST_EXTRAPOLATION_ERROR, EXTRAPOLATION_ERROR * doublings)


def machine_warnings(space: SearchSpace, estimates: Sequence[Estimate], best: Estimate) -> list[str]:
    """Return the warnings about a machine's profile, and about the allocations that were estimated on it."""
    profile = space.machine
    warnings = []
    if profile.nominal:
        warnings.append(f"the machine {profile.host!r} is nominal: its figures are typical ones, and not measured")

    largest = max(estimates, key=lambda estimate: (estimate.nodes, estimate.ranks))
    nodes = known_nodes(profile)
    if largest.nodes > 1 and largest.ranks > profile.ranks and not profile.network:
        warnings.append(
            f"the profile has no network, so past {plural(profile.per_node, 'rank')} exchanges cost what they do "
            "within a node; calibrate on two nodes, or --set network.latency and network.bandwidth"
        )
    elif profile.network and nodes and largest.nodes > nodes:
        warnings.append(f"{plural(largest.ranks, 'rank')} need more than the machine's {plural(nodes, 'node')}")
    if nodes is None and not space.has_fixed_ranks and not space.has_site_limit and best.nodes > profile.nodes:
        warnings.append(
            f"the profile knows of {plural(profile.nodes, 'node')}, and up to {space.max_nodes:,} were tried; "
            "give the site's limit as --max-nodes"
        )
    if best.problem and (profile.ranks_per_node or 1) > 1:
        warnings.append(
            "fewer ranks a node were not tried, since --set ranks_per_node fixes them; to give only the size of a "
            f"node, use --set cores_per_node={profile.node_cores}"
        )
    return warnings + node_warnings(best.place(profile), best.ranks)
