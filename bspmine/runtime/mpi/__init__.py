"""The MPI transport. Importing a module of this package starts MPI."""

import sys


def library() -> str:
    """Its name and version. This does not start MPI, so it is for a process that will not, or that has."""
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False)
    from mpi4py import MPI

    return " ".join(MPI.Get_library_version().splitlines()[0].partition(",")[0].replace("Version:", "").split())
