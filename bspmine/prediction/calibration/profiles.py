"""Get a machine's profile: by calibrating, from a file, by the name of a nominal machine, or from the user's cache.

A *profile* has the figures that a cost formula needs, such as g, ℓ and each kernel's *rates*, its seconds for a unit of
work. *Calibrating* measures them. The *default profile* is the one in the cache. It is used whenever the user names no
machine. A *nominal* machine has typical figures, which were not measured.
"""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial

from bspmine.algorithms import find_family
from bspmine.errors import InputError, warn
from bspmine.machines import nominal
from bspmine.machines.cache import cache_path
from bspmine.runtime import launcher, resources
from bspmine.runtime.devices import DeviceRequest
from costmodel.files import FormatError, PathLike, exists
from costmodel.overrides import overridden
from costmodel.profile import Profile

MOST_DEFAULT_RANKS = 8
_LEAST_DEFAULT_RANKS = 2
"""Even on one core there are two ranks, since an exchange cannot be timed on one."""

_log = logging.getLogger("bspmine")


def find(
    machine: Profile | PathLike | None, figures: Mapping[str, object] | None = None, may_measure: bool = True
) -> Profile:
    """Return the profile that a user asked for.

    Parameters
    ----------
    machine
        A profile, its file, the name of a nominal machine, or None for the default profile.
    figures
        The figures to change, as --set gives them.
    may_measure
        Whether to calibrate if there is no default profile. If not, a nominal machine takes its place.
    """
    if isinstance(machine, Profile):
        profile = machine
    elif machine is None:
        profile = _default_profile(may_measure)
    else:
        profile = _named_profile(machine)
    profile = nominal.with_arrow_parser(profile)  # An old profile has no figures for Arrow's CSV parser.
    profile = nominal.with_store_libraries(profile)
    if not figures:
        return profile
    # A figure KERNEL.UNIT may be that of a kernel which the profile lacks. Its other rates are then the nominal ones.
    named_kernels = {name.partition(".")[0] for name in figures}
    borrowed = [rate for rate in nominal.missing_from(profile) if rate.kernel in named_kernels]
    return overridden(profile.with_rates(borrowed), figures)


def _named_profile(machine: PathLike) -> Profile:
    if exists(machine):
        return Profile.load(machine)
    if machine in nominal.MACHINES:
        return nominal.machine(str(machine))
    names = ", ".join(nominal.MACHINES)
    raise InputError(f"{machine}: no such file; `bspmine calibrate` writes one, and nominal machines are {names}")


def _default_profile(may_measure: bool) -> Profile:
    """Return the cached profile, or else make one. A login node is never calibrated unless the user asks for that."""
    try:
        profile = Profile.load(cache_path())
    except (FormatError, PermissionError):  # A compute node may have no access to the home folder.
        profile = None

    if is_login_node():
        remedy = "`bspmine job calibrate` measures the compute nodes"
        if profile is None:
            warn(f"this is a login node, so a nominal cluster stands for yours; {remedy}")
            return nominal.machine("infiniband")
        warn(f"the profile is that of this login node; {remedy}")
    if profile is not None:
        return profile
    if not may_measure:
        return nominal.machine("workstation")
    _log.warning(f"calibrating this machine, once; the profile is kept in {cache_path()}")
    profile = measure(None)
    save_as_default(profile)
    return profile


def is_login_node() -> bool:
    """Return whether this host can submit SLURM jobs, and this process is not in one."""
    return shutil.which("sbatch") is not None and "SLURM_JOB_ID" not in os.environ


def check_may_be_default(out: PathLike | None, algorithms: Sequence[str], machine: Profile | PathLike | None) -> None:
    """Refuse to make a calibration the default profile if it times only some `algorithms`, or refines a `machine`.

    A calibration becomes the default profile when it has no file `out`.
    """
    if out is None and (algorithms or machine is not None):
        raise InputError(
            "this calibration cannot replace the default profile, as it is partial or of another machine; "
            "give a file for it as --out"
        )


def why_not_default(profile: Profile) -> str:
    """Return the message that says why a disturbed calibration does not become the default profile."""
    return (
        f"other programs kept {profile.other_load:.1f} cores busy, so this profile is not kept as the default; "
        "calibrate when the machine is idle, or set BSPMINE_ACCEPT_LOAD=1 if it never is"
    )


def save_as_default(profile: Profile) -> None:
    """Store a profile in the cache. If it cannot be trusted, or if that fails, warn and go on."""
    if profile.other_load:
        warn(why_not_default(profile))
        return
    try:
        cache_path().parent.mkdir(parents=True, exist_ok=True)
        profile.save(cache_path())
    except OSError as error:
        warn(f"cannot cache the profile in {cache_path()} ({error.strerror}); use --machine next time")


def default_ranks() -> int | None:
    """Return the ranks to calibrate on, which is one for each core within limits. Under a launcher, return None."""
    if launcher.is_one_of_many():
        return None
    return max(_LEAST_DEFAULT_RANKS, min(len(resources.own_cores()), MOST_DEFAULT_RANKS))


def measure(
    n_ranks: int | None, transport: str = "auto", algorithms: Sequence[str] = (), files: str | None = None
) -> Profile:
    """Calibrate on so many ranks, over the transport that a run on them would use.

    If `algorithms` are given, only those are timed. If a folder is given as `files`, its file system is timed too.
    """
    launcher.check_request(n_ranks, None, transport)
    n_ranks = n_ranks or default_ranks()
    families = [find_family(name) for name in algorithms]
    if launcher.needs_mpiexec(n_ranks, transport):
        return _measure_under_mpiexec(n_ranks or 1, algorithms, files)

    # These load numba, which finding a stored profile must not.
    from bspmine.prediction.calibration.machine import calibrate
    from bspmine.runtime.start import start

    program = partial(calibrate, request=DeviceRequest(), families=families, files=files)
    return start(program, n_ranks, None, transport)


def _measure_under_mpiexec(n_ranks: int, algorithms: Sequence[str], files: str | None) -> Profile:
    """Run `bspmine calibrate` on new processes, and read the profile that it writes."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        path = os.path.join(folder, "machine.json")
        arguments = ["calibrate", "--out", path, *(f"--algorithm={name}" for name in algorithms)]
        if files:
            arguments.append(f"--files={files}")
        command, environment = launcher.mpiexec(n_ranks, arguments)
        finished = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        if finished.returncode:
            remedy = "try `bspmine calibrate --transport threads`"
            raise ChildProcessError(f"calibration under {command[0]} failed; {remedy}")
        return Profile.load(path)
