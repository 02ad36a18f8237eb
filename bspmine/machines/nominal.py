"""Nominal figures, which were not measured on the user's machine: typical machines, and rates that a profile lacks.

All come from nominal.json, a profile of two ranks that has the kernels' rates of a busy node.
experiments/nominal_rates.py renews it. machines.toml changes some of its figures to make each typical machine.
"""

import functools
import json
import statistics
import tomllib
from dataclasses import replace
from pathlib import Path

from bspmine.backend.kernel import KERNELS
from bspmine.data.tables.libraries import ARROW_CSV, STORE_LIBRARIES
from costmodel.curves import Curve
from costmodel.decoding import decode
from costmodel.kernel_demands import TYPICAL_SERIAL_FRACTIONS
from costmodel.overrides import LAUNCH_SECONDS, overridden
from costmodel.profile import KernelRate, Overhead, Profile

PATH = Path(__file__).with_name("nominal.json")
NETWORKS_PATH = PATH.with_name("networks.json")
"""The networks of the nominal machines, with their credits. experiments/networks.py fits them."""
MACHINES = tomllib.loads(PATH.with_name("machines.toml").read_text(encoding="utf-8"))
SPREAD = 0.35
"""The relative error of a time on a nominal machine. It allows for how machines of one kind differ."""
COPY_SECONDS = 1e-10
"""The time to copy a byte to or from a GPU, if the profile does not have it."""
_CSV_KERNEL = "parse_plain"
_KERNELS_OF_SKETCHES = {"flops", "bytes"}
"""These have no GPU form, but a sketch that is predicted for a GPU means them to run there."""


@functools.cache
def _stored_profile() -> Profile:
    return Profile.load(PATH)


def machine(name: str) -> Profile:
    """Return the profile of one of the `MACHINES`."""
    figures = {"spread": SPREAD, "slowdown": 1, **MACHINES[name]}
    title = figures.pop("title")
    profile = overridden(replace(_stored_profile(), host=name, processor=title, created="", nominal=True), figures)
    ranks = profile.nodes * profile.per_node
    profile = with_nominal_curves(profile)
    return replace(profile, cores=ranks, ranks=ranks, serial_fractions=dict(TYPICAL_SERIAL_FRACTIONS), overrides=[])


def with_nominal_curves(profile: Profile) -> Profile:
    """Return a nominal machine with the curves that were fitted for it, if there are any."""
    stored = _nominal_networks().get(profile.host)
    if stored is None or profile.network is None:
        return profile
    curves = decode(list[Curve], stored["curves"], NETWORKS_PATH.name)
    network = replace(profile.network, curves=curves, origin=stored["origin"], spread=stored["spread"])
    return replace(profile, network=network)


@functools.cache
def _nominal_networks() -> dict[str, dict]:
    return json.loads(NETWORKS_PATH.read_text(encoding="utf-8"))


def overheads() -> dict[str, Overhead]:
    """Return each built-in algorithm's time outside its kernels."""
    return _stored_profile().overheads


def with_arrow_parser(profile: Profile) -> Profile:
    """Return the profile with nominal figures for loading and running Arrow's CSV parser, if it has none of its own.

    A profile of version 0.5.0 has none. Its rates for the kernel are those of another parser, so they are replaced.
    """
    if not profile.libraries or ARROW_CSV in profile.libraries:
        return profile
    stored = _stored_profile()
    profile = replace(profile, kernels=[rate for rate in profile.kernels if rate.kernel != _CSV_KERNEL])
    rates = [rate for rate in missing_from(profile) if rate.kernel == _CSV_KERNEL]
    return replace(profile.with_rates(rates), libraries=profile.libraries | {ARROW_CSV: stored.libraries[ARROW_CSV]})


def with_store_libraries(profile: Profile) -> Profile:
    """Return the profile with nominal figures for loading h5py and zarr, if it was measured without them."""
    if not profile.libraries:
        return profile
    nominal = {name: cost for name, cost in _stored_profile().libraries.items() if name in STORE_LIBRARIES.values()}
    return replace(profile, libraries=nominal | profile.libraries)


def missing_from(profile: Profile) -> list[KernelRate]:
    """Return rates for the kernels that a profile lacks, on CPUs and on any GPUs, scaled to its machine's speed."""
    slowness = _relative_slowness(profile)
    timed = _timed_kernels(profile, "cpu")
    missing = [rate.scaled(slowness) for rate in _stored_profile().kernels if rate.kernel not in timed]
    if profile.gpus:
        missing += _missing_on_gpu(profile.with_rates(missing), profile.gpus.speed)
    return missing


def _timed_kernels(profile: Profile, rank_class: str) -> set[str]:
    return {rate.kernel for rate in profile.kernels if rate.rank_class == rank_class}


def _relative_slowness(profile: Profile) -> float:
    """Return the median ratio of a profile's rates to the nominal ones, over all units that both have."""
    measured = {(rate.kernel, rate.working_set): rate.per_unit for rate in profile.kernels if rate.rank_class == "cpu"}
    ratios = []
    for rate in _stored_profile().kernels:
        measured_per_unit = measured.get((rate.kernel, rate.working_set), {})
        for unit, nominal_seconds in rate.per_unit.items():
            if nominal_seconds and measured_per_unit.get(unit):
                ratios.append(measured_per_unit[unit] / nominal_seconds)
    return statistics.median(ratios) if ratios else 1.0


def _missing_on_gpu(profile: Profile, gpu_speed: float) -> list[KernelRate]:
    """Return the rates that a profile lacks for a rank with a GPU. The profile has all rates for a CPU.

    A kernel that has a GPU form is taken to be `gpu_speed` times as fast there, and any other stays on the CPU.
    A kernel that has no rate on a CPU is a copy to or from the GPU.
    """
    runs_on_gpu = {name for name, kernel in KERNELS.items() if kernel.gpu} | _KERNELS_OF_SKETCHES
    rates = []
    for rate in profile.kernels:
        if rate.rank_class != "cpu":
            continue
        if rate.kernel in runs_on_gpu:
            rate = replace(rate.scaled(1 / gpu_speed), per_call=rate.per_call + LAUNCH_SECONDS)
        rates.append(replace(rate, rank_class="gpu"))

    timed_on_cpu = _timed_kernels(profile, "cpu")
    copy_seconds = next((rate.per_unit["bytes"] for rate in profile.kernels if rate.kernel == "copy_in"), COPY_SECONDS)
    for name, kernel in KERNELS.items():
        if name not in timed_on_cpu:
            per_unit = {unit: copy_seconds if unit == "bytes" else 0.0 for unit in kernel.units}
            rates.append(KernelRate(name, "gpu", 1, 1, LAUNCH_SECONDS, per_unit))

    timed_on_gpu = _timed_kernels(profile, "gpu")
    return [rate for rate in rates if rate.kernel not in timed_on_gpu]
