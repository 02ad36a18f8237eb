"""Measure a machine from Python, as `bspmine calibrate` does."""

from collections.abc import Iterable

from bspmine.api.errors import as_input_errors
from bspmine.options.wording import naming_keywords
from bspmine.prediction.calibration.requests import make_profile
from costmodel.files import PathLike
from costmodel.profile import Profile

_KEYWORDS = {
    "out": "out",
    "algorithm": "algorithms",
    "files": "files",
    "from": "from_runs",
    "collectives": "collectives",
    "machine": "machine",
}


def calibrate(
    n_ranks: int | None = None,
    *,
    out: PathLike | None = None,
    algorithms: Iterable[str] = (),
    files: PathLike | None = None,
    from_runs: Iterable[PathLike] = (),
    collectives: Iterable[PathLike] = (),
    machine: Profile | PathLike | None = None,
) -> Profile:
    """Measure this machine's kernels and exchanges, or change a profile by past runs or by MPI benchmarks.

    Parameters
    ----------
    n_ranks
        The ranks to measure on. By default there is one for each core.
    out
        The file for the profile. Without it, the profile becomes the default of `predict`.
    algorithms
        The algorithms whose kernels are timed. By default all are.
    files
        A folder whose file system is timed too.
    from_runs, machine
        The folders of past runs or saved traces, and the profile to refine by them. Nothing is measured then.
    collectives
        Files with the times of MPI's collectives, which give the `machine` its network. Nothing is measured then.

    Returns
    -------
    Profile
        The machine's rates, which `predict` takes as `machine`.
    """
    with naming_keywords(_KEYWORDS), as_input_errors():
        return make_profile(n_ranks, out, algorithms, files, from_runs, machine, collectives)
