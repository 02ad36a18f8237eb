"""Correct a profile's rates by the times that the kernels took in a job's own pilot.

Calibration times the kernels on generated data, and its rates may not suit a job's shapes or values. The pilot has
those, but it is short, and so has all of the machine's noise. Each of the two counts by how small its error is.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from costmodel.profile import Profile
from costmodel.trace import ALGORITHM, KernelTotals, Trace

_MAIN_PART = 0.1
"""Only a kernel with this part of the pilot's priced time is corrected. The others show mostly their first calls."""
_TRUST_SECONDS = 0.01
"""A kernel that the pilot has called for so long counts half as much as one that it has called for very long."""
_MOST_RATIO = 2.5
"""A larger ratio to the priced time, either way, is more likely a stall or new memory than the kernel's own speed."""


def rate_factors(profile: Profile, traces: Iterable[Trace]) -> dict[str, float]:
    """Return the factor for the rates of each main kernel of some runs on one rank of the profile's own machine."""
    if not profile.misfit:
        return {}
    priced: dict[str, float] = defaultdict(float)
    measured: dict[str, float] = defaultdict(float)
    for kernel, work in _kernel_totals(traces):
        if profile.has_rates(kernel, work.units, "cpu"):
            priced[kernel] += profile.kernel_seconds(kernel, work.units, 1, work.calls)
            measured[kernel] += work.seconds

    spread = max(profile.misfit, profile.load_figure("spread", 1))
    misfit_part = (profile.misfit / spread) ** 2
    factors = {}
    for kernel, seconds in priced.items():
        if seconds > _MAIN_PART * math.fsum(priced.values()):
            ratio = min(max(measured[kernel] / seconds, 1 / _MOST_RATIO), _MOST_RATIO)
            trust = seconds / (seconds + _TRUST_SECONDS)
            factors[kernel] = ratio ** (misfit_part * trust)
    return factors


def _kernel_totals(traces: Iterable[Trace]) -> Iterable[tuple[str, KernelTotals]]:
    for trace in traces:
        for totals in trace.ranks[0].labels:
            if totals.phase == ALGORITHM:
                yield from totals.kernels.items()
