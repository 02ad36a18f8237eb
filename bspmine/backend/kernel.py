"""Declared kernels. Calling one picks its form for the rank's device, and counts and times its work.

A *kernel* is a function that does a known amount of work, in *units* of its own such as rows or bytes. The cost model
prices a run by those amounts, at rates that calibration measures on the kernel's *workload*. Every kernel has a CPU
form, and may have a GPU form.

A kernel refers to its GPU form and to its workload by name, so that a run loads neither unless it needs them. Those
names are imported here and nowhere else.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from time import perf_counter
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from costmodel.trace import KernelTotals

if TYPE_CHECKING:
    from bspmine.backend.cuda import Gpu

P = ParamSpec("P")
R = TypeVar("R")

Workload = Callable[[int], AbstractContextManager[Sequence[Callable[[Any], object]]]]
"""A context manager that takes a scale and gives sample jobs. Each job is a function of a World of one rank."""

KERNELS: dict[str, "Kernel"] = {}
"""Every kernel that has been imported, by name."""


class Cancelled(BaseException):
    """Unwinds a rank whose caller has left. A program's `except Exception` lets it pass."""


class Cancellation:
    """A flag that ends the ranks of a run at their next kernel, since a thread cannot be killed.

    If a rank starts a run of its own, the rank's flag is that run's `outer` one, and ends it too.
    """

    def __init__(self, outer: "Cancellation | None" = None) -> None:
        self._outer = outer
        self._is_set = False

    def set(self) -> None:
        self._is_set = True

    def check(self) -> None:
        """Raise `Cancelled` if this flag or an outer one is set."""
        if self._is_set:
            raise Cancelled
        if self._outer:
            self._outer.check()


class Meter:
    """Holds a rank's device, and in `pending` the work of each kernel since the rank's last exchange.

    Kernels are timed by the rank's `clock`, which in a simulation is virtual. They have taken `kernel_seconds` so far.
    """

    def __init__(self, clock: Callable[[], float] = perf_counter) -> None:
        self.clock = clock
        self.gpu: Gpu | None = None
        self.pending: dict[str, KernelTotals] = {}
        self.kernel_seconds = 0.0
        self.cancellation = Cancellation()


class _ThreadState(threading.local):
    meter: Meter | None = None


current = _ThreadState()
"""`current.meter` is the meter of the rank that runs in this thread, or None if the thread is no rank."""


class Kernel(Generic[P, R]):
    """A function that was declared with `kernel`, which explains the attributes."""

    def __init__(
        self,
        cpu: Callable[P, tuple[R, Sequence[float]]],
        units: Sequence[str],
        workload: str | None,
        gpu: str | None,
        working_set: tuple[str, int] | None,
    ) -> None:
        functools.update_wrapper(self, cpu)
        self.name = cpu.__name__
        self.cpu = cpu
        self.gpu = gpu
        self.units = units
        self.workload = workload
        self.working_set = working_set

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        meter = current.meter
        if meter is None:
            return self.cpu(*args, **kwargs)[0]
        meter.cancellation.check()

        seconds_before = meter.kernel_seconds
        start = meter.clock()
        if self.gpu and meter.gpu:
            result, amounts = self.gpu_form()(meter.gpu, *args, **kwargs)
            # Launches return at once. The clock, and any exchange that follows, must see the work done.
            meter.gpu.synchronize()
        else:
            result, amounts = self.cpu(*args, **kwargs)
        seconds = meter.clock() - start
        inner_seconds = meter.kernel_seconds - seconds_before
        meter.kernel_seconds = seconds_before + seconds
        work = KernelTotals(1, seconds - inner_seconds, dict(zip(self.units, amounts, strict=True)))

        if self.name in meter.pending:
            meter.pending[self.name].add(work)
        else:
            meter.pending[self.name] = work
        return result

    def gpu_form(self) -> "Callable[Concatenate[Gpu, P], tuple[R, Sequence[float]]]":
        """Import and return the function of this kernel's name in its `gpu` module."""
        assert self.gpu, f"{self.name} has no GPU form"
        return getattr(_import_once(self.gpu), self.name)


def kernel(
    *units: str, workload: str | None = None, gpu: str | None = None, working_set: tuple[str, int] | None = None
) -> Callable[[Callable[P, tuple[R, Sequence[float]]]], Kernel[P, R]]:
    """Declare a function as the CPU form of a kernel.

    The function returns its result, and the amount of work that it did in each of the `units`. Callers get the result
    alone. If it calls another kernel, that one's time is not counted as its own.

    Parameters
    ----------
    *units
        The names of the units of work.
    workload
        "package.module:name" of a context manager that gives sample jobs for calibration to time. It takes a scale,
        which is 1, or more for a GPU. Each job is a function of a World of one rank. Kernels may share a workload.
    gpu
        The name of a module that has a function of the same name, which takes the rank's `Gpu` and then the same
        arguments. The module's `SOURCE`, if it has one, is the path of a .cu file to compile at start-up.
    working_set
        For a kernel whose rates depend on how much memory a call touches: the unit that measures that memory, and the
        bytes of one such unit.

    Examples
    --------
    >>> @kernel("values")
    ... def total(values):
    ...     return sum(values), (len(values),)
    >>> total([1, 2, 3])
    6
    """

    def declare(cpu: Callable[P, tuple[R, Sequence[float]]]) -> Kernel[P, R]:
        declared = Kernel(cpu, units, workload, gpu, working_set)
        KERNELS[declared.name] = declared
        return declared

    return declare


_import_once = functools.cache(import_module)
"""Even for a module that is loaded, `import_module` takes longer than a small kernel."""


def load_workload(name: str) -> Workload:
    """Import and return the workload that kernels name as "package.module:name"."""
    module, _, function = name.partition(":")
    return getattr(import_module(module), function)


def load_gpu_forms(gpu: "Gpu") -> None:
    """Import and compile the GPU forms of all kernels that have been imported so far."""
    modules = {declared.gpu for declared in KERNELS.values() if declared.gpu}
    for module in sorted(modules):
        source = vars(import_module(module)).get("SOURCE")
        if source:
            gpu.load(source)
