"""Nominal rates for the kernels that a profile from an earlier release does not have.

nominal.json is a one-rank profile cut down to its kernels. experiments/nominal_rates.py renews it.
"""

import statistics
from dataclasses import replace
from pathlib import Path

from costmodel.profile import KernelRate, Profile

PATH = Path(__file__).with_name("nominal.json")


def missing_from(profile: Profile) -> list[KernelRate]:
    """They are scaled by how the machines compare on the rates that both have. On a GPU rank, too, they are a CPU's."""
    nominal = Profile.load(PATH).kernels
    measured = {(rate.kernel, rate.working_set): rate for rate in profile.kernels if rate.rank_class == "cpu"}
    ratios = [
        theirs / seconds
        for rate in nominal
        if (rate.kernel, rate.working_set) in measured
        for unit, seconds in rate.per_unit.items()
        if seconds and (theirs := measured[rate.kernel, rate.working_set].per_unit.get(unit))
    ]
    scale = statistics.median(ratios or [1.0])
    present = {(rate.kernel, rate.rank_class) for rate in profile.kernels}
    return [
        replace(
            rate,
            rank_class=kind,
            per_call=scale * rate.per_call,
            per_unit={unit: scale * seconds for unit, seconds in rate.per_unit.items()},
        )
        for kind in sorted({kind for _, kind in present})
        for rate in nominal
        if (rate.kernel, kind) not in present
    ]
