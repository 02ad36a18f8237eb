"""A machine whose figures are round, so that times can be worked out by hand."""

from costmodel import Profile
from costmodel.profile import ExchangeRate, KernelRate, Load

FLOP, BYTE, FETCH, G, LATENCY = 1e-9, 1e-10, 2e-10, 1e-8, 1e-5
COLLECTIVES = "barrier allreduce prefix_sum broadcast allgather gather scatter alltoall shift sync".split()  # noqa: SIM905


def textbook(ranks=1024):
    """One g and one ℓ, as in w + h·g + ℓ."""
    return Profile(
        *("host", "processor", ranks, ranks, "mpi", "today"),
        loads=[Load(1, 1.0, 100, step_seconds=1.0, glue=1.0, imbalance=0.0, spread=0.1)],
        exchanges=[ExchangeRate(name, p, LATENCY, [(1, G)]) for name in COLLECTIVES for p in (1, 2, ranks)],
        kernels=[
            KernelRate(kernel, "cpu", 1, 1, 0.0, {unit: seconds})
            for kernel, unit, seconds in (("flops", "flops", FLOP), ("bytes", "bytes", BYTE), ("fetch", "bytes", FETCH))
        ],
    )
