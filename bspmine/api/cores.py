"""Turn the counts of ranks and threads that scikit-learn's users give, such as -1 for all cores, into plain ones."""

import numbers
from typing import Any

from bspmine.errors import InputError
from bspmine.runtime import launcher, resources
from bspmine.runtime.start import start


def rank_count(n_ranks: Any) -> Any:
    """Return `n_ranks`, in which -1 stands for all of a launcher's ranks, or without one, for a rank on each core."""
    if not isinstance(n_ranks, numbers.Integral) or n_ranks != -1:
        return n_ranks
    if launcher.is_one_of_many():
        return None
    return min(resources.n_usable_cores(), launcher.MOST_STARTED_RANKS)


def thread_count(n_jobs: Any, n_ranks: int | None) -> int:
    """Return a rank's threads. As in joblib, -1 stands for all cores and -2 for all but one, here of the rank's share.

    Under mpirun, all ranks call this together.
    """
    is_whole = isinstance(n_jobs, numbers.Integral) and not isinstance(n_jobs, bool)
    if not is_whole or n_jobs == 0:
        raise InputError(f"`n_jobs` is a number of threads, or -1 for all cores, not {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)

    # A rank's share counts every hardware thread that it may run on, even where SLURM has allocated fewer.
    share = start(lambda world: world.threads, n_ranks)
    return max(1, min(share, resources.n_usable_cores()) + 1 + int(n_jobs))


def threads_to_predict(n_jobs: int) -> int:
    """Return the threads for a call that one process makes by itself, and that so may take all of its cores."""
    return n_jobs if n_jobs > 0 else max(1, resources.n_usable_cores() + 1 + n_jobs)
