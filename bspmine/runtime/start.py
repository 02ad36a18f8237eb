"""Start a program on its ranks: the processes of an MPI job under a launcher, and otherwise threads of this process.

Each rank gets a `World`, and with it a part of its node's cores and memory.
"""

import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from bspmine.backend.kernel import Cancellation, current
from bspmine.backend.kernel import kernel as kernel
from bspmine.errors import InputError
from bspmine.runtime import cgroups, launcher, mpi, resources, threads
from bspmine.runtime.budget_agreement import agree_on_budget
from bspmine.runtime.devices import DeviceRequest, take_devices
from bspmine.runtime.recorder import TraceRecorder
from bspmine.runtime.simulation import Simulation
from bspmine.runtime.transport import Transport
from bspmine.runtime.usage import Usage
from bspmine.runtime.world import World
from costmodel.trace import Trace

if TYPE_CHECKING:
    from bspmine.runtime.mpi.job import Communicator
    from costmodel.profile import Profile

R = TypeVar("R")


@dataclass
class Outcome(Generic[R]):
    """What `run` returns.

    Attributes
    ----------
    result
        What the program returned: on this rank under MPI, and otherwise on rank 0.
    trace
        The supersteps, the bytes and the kernel work of all ranks.
    """

    result: R
    trace: Trace


def run(
    program: Callable[..., R],
    *args: Any,
    n_ranks: int | None = None,
    threads: int | None = None,
    transport: str = "auto",
    device: str = "cpu",
    gpu_ranks: Iterable[int] | None = None,
    machine: "Profile | None" = None,
    comm: "Communicator | None" = None,
) -> Outcome[R]:
    """Call `program(world, *args)` on every rank. If a rank fails, every caller gets its exception.

    Parameters
    ----------
    program, *args
        A function of a `World`, and its further arguments.
    n_ranks
        Outside a launcher, the number of ranks, which are threads of this process. By default there is one. Under
        mpirun or srun, the ranks are the launcher's unless this is 1.
    threads
        The cap on each rank's BLAS and numba threads. By default it is the rank's part of the cores.
    transport
        "mpi", "threads", "simulated" or "auto". With "threads", the ranks are threads even under a launcher. With
        "simulated", they are threads that take turns, and the trace has the times of a machine with a core for each.
    device, gpu_ranks
        With "auto" or "gpu", all ranks, or only the `gpu_ranks`, take a GPU each as `world.gpu`.
    machine
        The profile from which a simulation charges its exchanges. Without one, they take no time.
    comm
        An intracommunicator of mpi4py, whose ranks run the program. All of them call `run`, and no other rank need.

    Returns
    -------
    Outcome
        The program's result, and the run's trace.

    Examples
    --------
    >>> def all_squares(world, offset):
    ...     return world.allgather(world.rank**2 + offset, label="squares")
    >>> outcome = run(all_squares, 10, n_ranks=3)
    >>> outcome.result.tolist(), outcome.trace.supersteps
    ([10, 11, 14], 1)
    """
    request = DeviceRequest.parse(device, gpu_ranks)
    if machine is not None and transport != "simulated":
        raise InputError('a machine is only for a simulation; give transport="simulated"')

    def traced_program(world: World) -> Outcome[R] | None:
        if device != "cpu":
            with world.phase("startup"):
                take_devices(world, request)
                agree_on_budget(world, None, None)
                world.budget = world.budget.in_memory()
        result = program(world, *args)
        # Ranks that share a process have one caller, who gets only the first rank's outcome.
        trace = world.trace() if world.transport == "mpi" else world.trace_on_first_rank()
        return Outcome(result, trace) if trace else None

    outcome = start(traced_program, n_ranks, threads, transport, simulation=Simulation(machine), comm=comm)
    assert outcome
    return outcome


def start(
    program: Callable[[World], R],
    n_ranks: int | None = None,
    n_threads: int | None = None,
    transport: str = "auto",
    report: Callable[[BaseException], int] | None = None,
    simulation: Simulation | None = None,
    comm: "Communicator | None" = None,
) -> R:
    """Do as `run`, but return only the result, and collect no trace.

    If an MPI job has to be aborted, `report(error)` prints the error and returns the exit status. The transport
    "simulated" follows the `simulation`.
    """
    if comm is not None and transport not in ("auto", "mpi"):
        raise InputError(
            f"the ranks of comm are MPI's, so the transport cannot be {transport!r}; leave one of them out"
        )
    launcher.check_request(n_ranks if comm is None else None, n_threads, transport)
    # A run that a rank starts is cancelled together with that rank's own.
    cancellation = Cancellation(current.meter.cancellation if current.meter else None)
    if transport == "simulated":
        return _simulate(program, int(n_ranks or 1), int(n_threads or 1), simulation or Simulation(), cancellation)
    if comm is not None or launcher.uses_mpi(n_ranks, transport):
        _start_mpi()
        from bspmine.runtime.mpi import job

        if comm is None:
            job.check_size(launcher.detect(), n_ranks)
        else:
            job.check_communicator(comm, n_ranks)
        n_cores, n_node_ranks, allowance = job.part_of_node(comm)
        limits = _rank_limits(int(n_threads or n_cores), n_node_ranks, allowance, n_process_ranks=1)
        return job.run(partial(_rank_main, program, limits, cancellation), report, comm)

    size = int(n_ranks or 1)
    n_cores = max(1, len(resources.own_cores()) // size)
    limits = _rank_limits(int(n_threads or n_cores), size, cgroups.own_allowance() / size, n_process_ranks=size)
    # The cap on BLAS is the whole process's. Without this one, the first rank to end would lift it for the others.
    with resources.limited(limits.n_threads) if size > 1 else nullcontext():
        return threads.run(partial(_rank_main, program, limits, cancellation, usage=Usage(size)), size, cancellation)


def _simulate(
    program: Callable[[World], R], size: int, n_threads: int, simulation: Simulation, cancellation: Cancellation
) -> R:
    """Run the program on ranks that take turns. Each has the memory that it would have on the simulated machine."""
    from bspmine.runtime.simulation.world import simulate

    node_bytes = simulation.machine.memory_for(size) if simulation.machine else None
    limits = _RankLimits(n_threads, node_bytes or resources.node_memory(), allowance=None, idle_bytes=0)
    with resources.limited(n_threads):
        return simulate(partial(_rank_main, program, limits, cancellation), size, simulation, cancellation)


def _start_mpi() -> None:
    """Load the MPI library and initialise it, which importing mpi4py's module does."""
    try:
        mpi.ask_for_thread_level("serialized")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "suspicious MPI")  # `check_size` says that, once and with a remedy.
            from bspmine.runtime.mpi import job  # noqa: F401
    except (ImportError, RuntimeError):
        raise InputError(launcher.NO_MPI_LIBRARY) from None


class _RankLimits(NamedTuple):
    """What one rank may use. `allowance` is its part of its cgroups' limits, if that is less than its `node_bytes`."""

    n_threads: int
    node_bytes: int
    allowance: int | None
    idle_bytes: int


def _rank_limits(n_threads: int, n_node_ranks: int, allowance: float, n_process_ranks: int) -> _RankLimits:
    """Divide the memory among the ranks that share this node, and the address space among those in this process."""
    # Half of the address space goes on libraries, and on buffers that are reserved but never filled.
    address_bytes = resources.address_space() / (2 * n_process_ranks)
    node_bytes = int(min(resources.node_memory() // n_node_ranks, address_bytes))
    if allowance >= node_bytes:
        return _RankLimits(n_threads, node_bytes, allowance=None, idle_bytes=0)
    return _RankLimits(n_threads, node_bytes, int(allowance), resources.resident_memory() // n_process_ranks)


def _rank_main(
    program: Callable[[World], R],
    limits: _RankLimits,
    cancellation: Cancellation,
    transport: Transport,
    usage: Usage,
    make_world: Callable[[Transport, TraceRecorder], World] = World,
) -> R:
    """Run the program on one rank. This makes the rank's World, and has the kernels of this thread report to it."""
    recorder = TraceRecorder(transport.rank, transport.size, usage, *limits)
    recorder.meter.cancellation = cancellation
    outer_meter = current.meter
    current.meter = recorder.meter
    try:
        with resources.limited(limits.n_threads):
            return program(make_world(transport, recorder))
    finally:
        current.meter = outer_meter
