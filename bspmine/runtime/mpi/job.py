"""Run a program on the ranks of an MPI job, and end them all together if one fails.

A rank that leaves the program, in whatever way, answers the next barrier of each of its groups with a last header. So
the others notice at their next exchange, and leave too. All then meet on a *control* communicator, compare how they
ended, and raise the same error, after which the script can go on. Only if some rank does not come in time is the job
aborted.

A run on a communicator of the caller's is only a part of the job. It works on duplicates of that communicator, and ends
the job only where its ranks would otherwise hang.
"""

import math
import os
import pickle
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn, TypeAlias, TypeVar

import numpy as np
from mpi4py import MPI

from bspmine.errors import InputError, StoppedError, SuperstepMismatchError
from bspmine.runtime import cgroups
from bspmine.runtime.failure import (
    GRACE_SECONDS,
    STOPPING_SECONDS,
    CollectiveMismatch,
    RankEnding,
    error_of_run,
    with_rank_noted,
)
from bspmine.runtime.launcher import Launcher, how_to_join, ranks_on_node
from bspmine.runtime.mpi import library_name
from bspmine.runtime.mpi.stalls import watching_for_stalls
from bspmine.runtime.mpi.transport import MpiTransport
from bspmine.runtime.mpi.waiting import RequestWaiter
from bspmine.runtime.recorder import TraceRecorder
from bspmine.runtime.resources import own_cores
from bspmine.runtime.transport import Transport
from bspmine.runtime.usage import Usage
from bspmine.runtime.world import World

R = TypeVar("R")

Communicator: TypeAlias = MPI.Intracomm

RankMain = Callable[[Transport, Usage, Callable[[Transport, TraceRecorder], World]], R]
"""A function that runs the program on one rank. Its last argument makes the rank's World."""

ErrorReporter = Callable[[BaseException], int]
"""A function that prints an error, and returns the exit status for it."""

_NOTICE_SECONDS = 0.3
"""A rank that is about to report an error waits so long for word that a lower rank will."""

_FORWARDING_SECONDS = 0.1
"""On an abort, the launcher drops any output that it has not yet forwarded. It gets so long to do that."""

_ROUNDING_SLACK = 1e-9
_STDERR = 2


class _UncaughtErrors:
    """The hook that ends the job when a script dies on some ranks, which would leave the rest waiting for them.

    Attributes
    ----------
    covers_any_error
        Whether a run has had the whole job. Until then, only the error of a run ends the job.
    error_of_run, is_first_rank
        The error that the latest run raised on all its ranks, and whether this rank is the one to print it.
    """

    covers_any_error = False
    error_of_run: BaseException | None = None
    is_first_rank = True

    def install(self) -> None:
        """Become Python's hook, unless the script has its own."""
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = self

    def __call__(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        is_of_run = error is self.error_of_run
        if is_of_run and not self.is_first_rank:
            time.sleep(GRACE_SECONDS)
        else:
            sys.__excepthook__(kind, error, trace)
        if is_of_run or self.covers_any_error:
            _abort(1)


_uncaught_errors = _UncaughtErrors()


def check_size(launcher: Launcher | None, n_ranks: int | None) -> None:
    """Refuse a job whose size is not the one that the launcher started, or that the caller asked for."""
    size = MPI.COMM_WORLD.Get_size()
    if launcher and launcher.size not in (None, size):
        raise InputError(
            f"the launcher started {launcher.size} ranks ({launcher.variable}), but {library_name()} sees "
            f"{size}: {how_to_join(library_name())}"
        )
    if n_ranks not in (None, size):
        raise InputError(f"{n_ranks} ranks were asked for, but this MPI job has {size}; give the count once")


def check_communicator(comm: object, n_ranks: int | None) -> None:
    """Refuse what is no communicator that this rank can run a program on, or has not the ranks that were asked for."""
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise InputError("comm was given, but MPI is not running; call `run` between MPI.Init and MPI.Finalize")
    if isinstance(comm, MPI.Comm) and comm == MPI.COMM_NULL:
        raise InputError("comm is MPI.COMM_NULL; call `run` only on the members of a communicator, before it is freed")
    if not isinstance(comm, MPI.Comm) or comm.Is_inter():
        raise InputError(f"comm must be an intracommunicator of mpi4py, not of the type {type(comm).__name__}")
    if n_ranks not in (None, comm.Get_size()):
        raise InputError(f"{n_ranks} ranks were asked for, but comm has {comm.Get_size()}; leave out n_ranks")


def part_of_node(comm: Communicator | None) -> tuple[int, int, float]:
    """Return this rank's number of cores, the number of ranks on its node, and the bytes that its cgroups allow it.

    A core on which several ranks may run counts for each of them as a fraction. Ranks outside `comm` cannot be asked,
    so as many as the launcher says are on the node get even parts of it.
    """
    cores = own_cores()
    limits = cgroups.memory_limits()
    node = (comm or MPI.COMM_WORLD).Split_type(MPI.COMM_TYPE_SHARED)
    cores_by_rank, limits_by_rank = zip(*node.allgather((cores, limits)), strict=True)
    node.Free()
    ranks_on_core = Counter(core for its_cores in cores_by_rank for core in its_cores)
    n_cores = int(sum(1 / ranks_on_core[core] for core in cores) + _ROUNDING_SLACK)
    allowance = cgroups.allowance(limits, limits_by_rank)
    n_node_ranks = len(cores_by_rank)
    if comm and ranks_on_node() > n_node_ranks:
        allowance *= n_node_ranks / ranks_on_node()
        n_node_ranks = ranks_on_node()
        n_cores = min(n_cores, (os.cpu_count() or 1) // n_node_ranks)
    return max(1, n_cores), n_node_ranks, allowance


def run(rank_main: RankMain[R], report: ErrorReporter | None, comm: Communicator | None = None) -> R:
    """Return this rank's result, or raise the same error on every rank of `comm`, or else of the job.

    If the other ranks do not reach an exchange soon after a failure, one rank reports it and aborts the job. On a
    `comm`, they are waited for instead, unless the failure has left them inside an exchange.
    """
    if comm is None:
        _uncaught_errors.covers_any_error = True
        _uncaught_errors.install()
    control = MPI.Intracomm((comm or MPI.COMM_WORLD).Dup())
    waiter = RequestWaiter(control)
    open_groups: list[MpiTransport] = []
    recorders: list[TraceRecorder] = []

    def make_world(transport: Transport, recorder: TraceRecorder) -> World:
        recorders.append(recorder)
        return World(transport, recorder)

    raised: BaseException | None = None
    try:
        result = rank_main(MpiTransport(control.Dup(), waiter, open_groups), Usage(), make_world)
    except BaseException as error:
        raised = error

    if isinstance(raised, KeyboardInterrupt):
        _report_and_abort(raised, control, report or _print_traceback)
    endings_of_others = _announce_end(raised, control, open_groups)
    if not _wait_for(endings_of_others, waiter, _patience(raised)):
        assert raised is not None  # A rank that has returned waits for ever.
        if comm is None or any(map(_is_inside_exchange, recorders)):
            _report_and_abort(raised, control, report or _print_traceback)
        where = f"rank {control.Get_rank()} of {control.Get_size()}"
        print(f"bspmine: {where} has left with {raised!r}, and waits for the others' next exchange", file=sys.stderr)
        _wait_for(endings_of_others, waiter, math.inf)

    largest = np.array([raised is not None, waiter.n_roll_calls], np.int64)
    control.Allreduce(MPI.IN_PLACE, largest, MPI.MAX)
    has_any_raised, most_roll_calls = largest.tolist()
    endings = _all_endings(RankEnding.of(raised), control) if has_any_raised else []
    waiter.close(most_roll_calls)
    for group in reversed(open_groups.copy()):
        group.close()
    is_first_rank = control.Get_rank() == 0
    control.Free()

    error_of_all_ranks = error_of_run(endings)
    _uncaught_errors.error_of_run = error_of_all_ranks
    if error_of_all_ranks is not None:
        _uncaught_errors.is_first_rank = is_first_rank
        _uncaught_errors.install()
        raise error_of_all_ranks
    return result


def watched(program: Callable[[World], R], seconds: float, report: ErrorReporter, world: World) -> R:
    """Run the program, but abort the job if this rank waits in one exchange for so many seconds."""
    with watching_for_stalls(world.recorder, seconds, lambda error: _abort(report(error))):
        result = program(world)
        world.barrier(label="end")
        return result


def _is_bystander(raised: BaseException | None) -> bool:
    """Return whether a rank has left the program only because another has failed."""
    return isinstance(raised, CollectiveMismatch) and raised.peer_failed


def _announce_end(
    raised: BaseException | None, control: MPI.Intracomm, open_groups: list[MpiTransport]
) -> list[MPI.Request]:
    """Tell this rank's groups that it has left the program. Return the requests that end once all ranks have left."""
    has_failed = _is_bystander(raised) or RankEnding.of(raised).error is not None
    last_barriers = [group.start_last_barrier(has_failed) for group in open_groups]
    return [*(request for request in last_barriers if request is not None), control.Ibarrier()]


def _patience(raised: BaseException | None) -> float:
    """Return the seconds for which a rank that has left the program waits for the others to leave it."""
    if raised is None or _is_bystander(raised):
        return math.inf  # If the job has to be aborted, the rank that failed will do so.
    return STOPPING_SECONDS if isinstance(raised, StoppedError) else GRACE_SECONDS


def _wait_for(requests: list[MPI.Request], waiter: RequestWaiter, seconds: float) -> bool:
    """Return whether each request ended within so many seconds."""
    for request in requests:
        try:
            if not waiter.wait(request, seconds):
                return False
        except CollectiveMismatch:  # Ranks that were deadlocked among themselves are now on their way here.
            request.Wait()
    return True


def _is_inside_exchange(recorder: TraceRecorder) -> bool:
    """Return whether a rank has passed an exchange's barrier, but has not moved its payload. Others may be blocked."""
    has_payload = recorder.position[:1] != ("end of group",)
    return has_payload and recorder.met_at > recorder.resumed_at


def _all_endings(ending: RankEnding, control: MPI.Intracomm) -> list[RankEnding]:
    """Return the endings from which every rank makes the same error. Only the lowest rank's own error is sent."""
    rank = control.Get_rank()
    size = control.Get_size()
    lowest_failed = control.allreduce(size if ending.error is None else rank, MPI.MIN)
    if lowest_failed == size:
        return control.allgather(ending)
    endings = [RankEnding()] * size
    is_lowest_failed = rank == lowest_failed
    received = control.bcast(_picklable(ending) if is_lowest_failed else None, lowest_failed)
    endings[lowest_failed] = ending if is_lowest_failed else received  # A rank's own error keeps its real traceback.
    return endings


def _picklable(ending: RankEnding) -> RankEnding:
    """Return the ending as other ranks can receive it. A traceback does not survive pickling, so it becomes a note."""
    assert ending.error is not None
    try:
        copy = pickle.loads(pickle.dumps(ending.error))
    except Exception:
        copy = RuntimeError(f"{type(ending.error).__name__}: {ending.error}")
    if not isinstance(copy, InputError):
        copy.add_note("".join(traceback.format_tb(ending.error.__traceback__)).rstrip())
    return RankEnding(copy)


def _print_traceback(error: BaseException) -> int:
    traceback.print_exception(error)
    return 1


def _report_and_abort(raised: BaseException, control: MPI.Intracomm, report: ErrorReporter) -> NoReturn:
    """Each rank that gets here tells the higher ones to keep quiet, so that only the lowest prints its error.

    A rank first listens for a time that grows with its number. So if all ranks fail at once, few of them send to all.
    """
    rank = control.Get_rank()
    size = control.Get_size()
    _defer_to_lower_rank(control, _NOTICE_SECONDS * rank / size)
    for higher_rank in range(rank + 1, size):
        control.Isend(b"", higher_rank).Free()
    _defer_to_lower_rank(control, _NOTICE_SECONDS)
    if isinstance(raised, CollectiveMismatch):
        raised = SuperstepMismatchError(f"ranks are at different supersteps: rank {rank} at {raised.position}")
    _abort(report(with_rank_noted(raised, rank, size)))


def _defer_to_lower_rank(control: MPI.Intracomm, seconds: float) -> None:
    """Listen for so long. If a lower rank says that it will report its error, end without a word."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if control.Iprobe():
            time.sleep(GRACE_SECONDS)  # The lower rank should abort the job meanwhile.
            _abort(1)


def _abort(status: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(_FORWARDING_SECONDS)
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)  # MPI would add a message of its own.
    MPI.COMM_WORLD.Abort(status)
    os._exit(status)
