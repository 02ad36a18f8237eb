"""From a formula, its counts and a machine to an estimate; and from many estimates to a choice."""

import math
import numbers
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from costmodel.files import FormatError
from costmodel.profile import Profile
from costmodel.records import Choice, Estimate, Seconds, StoredCounts, Terms
from costmodel.timing import Times
from costmodel.words import plural, size

MAX_RANKS = 2**20
MAX_RANK_COUNTS = 5000
WORTH_MORE_RANKS = 0.05
"""More ranks, or GPUs, are recommended only if they save this much of the time."""
DEVIATIONS = 1.645
"""The interval is meant to hold nine times in ten."""
EXTRAPOLATION_ERROR = 0.1
"""For each doubling of the ranks past those calibrated, up to `MOST_EXTRAPOLATION_ERROR`. An allowance, not a
measurement."""
MOST_EXTRAPOLATION_ERROR = 0.5


class Around(NamedTuple):
    """The seconds that a run spends outside its algorithm."""

    startup: float = 0.0
    read: float = 0.0
    write: float = 0.0


def rank_counts(ranks: Iterable[int] | None, profile: Profile | None = None) -> list[int]:
    """By default, the powers of two up to the ranks that were calibrated, or that the machine is said to have."""
    if ranks is None:
        assert profile is not None
        is_given = profile.nominal or any(each.startswith(("nodes", "ranks_per_node")) for each in profile.overrides)
        most = profile.nodes * profile.per_node if is_given else profile.ranks
        ranks = [min(most, MAX_RANKS), *(2**i for i in range(min(most, MAX_RANKS).bit_length()))]
    listed = list(islice(ranks, MAX_RANK_COUNTS + 1))
    if len(listed) > MAX_RANK_COUNTS:
        raise FormatError(f"--ranks takes at most {MAX_RANK_COUNTS:,} counts; give fewer, such as the powers of two")
    if not listed or not all(isinstance(p, numbers.Integral) and 1 <= int(p) <= MAX_RANKS for p in listed):
        raise FormatError(f"--ranks takes whole numbers from 1 to {MAX_RANKS:,}, such as 1,2,4")
    return sorted({int(p) for p in listed})


def estimate(
    choice: Choice,
    times: Times,
    counts: StoredCounts,
    profile: Profile,
    around: Around,
    peak_bytes: int,
    uncertainty: float = 0.0,
    problem: str | None = None,
) -> Estimate:
    """Add what lies `around` the algorithm to its `times`. `uncertainty` is the relative error of the counts."""
    ranks = choice.ranks
    seconds = Seconds(around.startup, around.read, times.seconds, around.write, sum(around) + times.seconds)
    doublings = 0.0 if profile.nominal else max(0.0, math.log2(ranks / profile.ranks))
    error = math.hypot(
        profile.load_figure("spread", ranks),
        uncertainty * (seconds.algorithm + seconds.write) / (seconds.total or 1),
        min(MOST_EXTRAPOLATION_ERROR, EXTRAPOLATION_ERROR * doublings),
    )
    factor, share = math.exp(DEVIATIONS * error), profile.memory_for(ranks)
    if not problem and share and peak_bytes > share:
        problem = f"a rank needs {size(peak_bytes)} of memory, and its share of a node's is {size(share)}"
    return Estimate(
        choice.strategy,
        ranks,
        choice.gpu_ranks,
        times.supersteps,
        times.h_bytes,
        seconds=seconds,
        interval=(seconds.total / factor, seconds.total * factor),
        peak_memory_bytes=peak_bytes,
        extrapolated=profile.is_extrapolated(ranks),
        counts=counts,
        problem=problem,
        terms=Terms(times.w, times.hg, times.latency, around.read + times.reading),
    )


def fastest(estimates: Sequence[Estimate]) -> Estimate:
    """Of those that would finish, if any would; on no more ranks than pay."""
    sound = [each for each in estimates if each.problem is None] or estimates
    least = min(each.seconds.total for each in sound)
    return min(
        (each for each in sound if each.seconds.total <= least * (1 + WORTH_MORE_RANKS)),
        key=lambda each: (each.ranks, each.gpu_ranks, each.seconds.total),
    )


def cheapest(estimates: Sequence[Estimate], deadline: float | None) -> Estimate | None:
    """The fewest core-hours, of those whose whole interval is within the deadline."""
    in_time = [each for each in estimates if deadline and not each.problem and each.interval[1] <= deadline]
    return min(in_time, key=lambda each: (each.core_hours, each.gpu_ranks), default=None)


def recommended(estimates: Sequence[Estimate], deadline: float | None) -> Estimate:
    return cheapest(estimates, deadline) or fastest(estimates)


def machine_warnings(profile: Profile, ranks: int) -> list[str]:
    """For predictions on up to so many ranks."""
    warnings = []
    if profile.nominal:
        warnings.append(f"the machine {profile.host!r} is nominal: its figures are typical ones, and not measured")
    if profile.nodes_for(ranks) > 1 and ranks > profile.ranks and not profile.network:
        warnings.append(
            f"the profile has no network, so past {plural(profile.per_node, 'rank')} exchanges cost what they do "
            "within a node; calibrate on two nodes, or --set network.latency and network.bandwidth"
        )
    elif profile.nominal and profile.nodes_for(ranks) > profile.nodes:
        warnings.append(f"{plural(ranks, 'rank')} need more than its {plural(profile.nodes, 'node')}")
    return warnings
