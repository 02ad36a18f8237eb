"""Answer a request for a machine's profile: measure one, or change one by past runs or benchmarks, and store it."""

import os
from collections.abc import Iterable
from pathlib import Path

from bspmine.errors import InputError
from bspmine.execution.destinations import check_profile_file
from bspmine.machines import nominal
from bspmine.prediction.calibration import networks, profiles
from costmodel.files import PathLike
from costmodel.profile import Profile
from costmodel.records import RunRecord, load_run
from costmodel.trace import Trace

_TYPICAL_CLUSTER = "infiniband"
"""This nominal machine gives the cores, the memory and the files to a profile that has only benchmarks of a network."""


def make_profile(
    n_ranks: int | None,
    out: PathLike | None,
    algorithms: Iterable[str],
    files: PathLike | None,
    from_runs: Iterable[PathLike],
    machine: Profile | PathLike | None,
    collectives: Iterable[PathLike] = (),
) -> Profile:
    """Return the profile that was asked for.

    Parameters
    ----------
    n_ranks, algorithms, files
        The ranks to measure on, the only algorithms to time, and a folder whose file system is timed too.
    out
        The file for the profile. If it is None, the profile becomes this machine's default.
    from_runs, machine
        The folders of past runs, and the profile that they refine. With these, nothing is measured.
    collectives
        The files of MPI benchmarks, whose network replaces that of the `machine`. With these too, nothing is measured.
    """
    path = None if out is None else Path(out)
    if path is not None:
        check_profile_file(path)
    algorithms = [algorithms] if isinstance(algorithms, str) else list(algorithms)
    folders = [from_runs] if isinstance(from_runs, str | os.PathLike) else from_runs
    runs = [_real_run(folder) for folder in folders]
    benchmarks = [collectives] if isinstance(collectives, str | os.PathLike) else list(collectives)
    asks_to_measure = bool(n_ranks or algorithms or files)
    if benchmarks and (runs or asks_to_measure):
        raise InputError("--collectives changes the profile --machine, and measures nothing; give only those and --out")
    if (runs and asks_to_measure) or (not runs and not benchmarks and machine is not None):
        raise InputError("--from refines the profile --machine, and measures nothing; give those two, or neither")
    profiles.check_may_be_default(path, algorithms, machine or (_TYPICAL_CLUSTER if benchmarks else None))

    if benchmarks:
        base = profiles.find(machine or _TYPICAL_CLUSTER)
        profile = networks.with_benchmarks(base, list(map(Path, benchmarks)), keeps_node=machine is not None)
    elif runs:
        from costmodel.refinement import refined  # This loads sympy and SciPy.

        base = profiles.find(machine, may_measure=False)
        profile = refined(base, nominal.missing_from(base), runs)
    else:
        profile = profiles.measure(n_ranks, "auto", algorithms, None if files is None else os.fspath(files))

    if path is None:
        profiles.save_as_default(profile)
    else:
        profile.save(path)
    return profile


def _real_run(folder: PathLike) -> tuple[RunRecord, Trace]:
    """Read a past run. Refuse a simulated one, whose exchanges took what a profile said that they would."""
    run, trace = load_run(folder)
    if run.simulated:
        raise InputError(f"{folder}: was simulated, so it has not measured a machine; give --from real runs")
    return run, trace
