"""A rank's GPU, through CuPy: its arrays, its copies, and the one launcher for CUDA kernels.

CUDA kernels are in .cu files, each declared with the macro `KERNEL` of common.cuh. They are compiled at run time by
NVRTC. The launcher reads their signatures from the source, and checks each argument against them.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

BLOCK = 128
"""The threads in a block. common.cuh has the same number."""
OPTIONS = ("--std=c++17", "--fmad=false")
"""NVRTC's options. Without fused multiply-adds, floats come out as they do on the CPU."""
COMMON = Path(__file__).with_name("common.cuh")

_BLOCKS_PER_MULTIPROCESSOR = 16
_DTYPES: dict[str, type[np.number[Any]]] = {
    "u8": np.uint8,
    "int": np.int32,
    "i64": np.int64,
    "u64": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
_KERNEL_DECLARATION = re.compile(r"^KERNEL (\w+)\(([^)]*)\)", re.MULTILINE)

DeviceArray = Any
"""A CuPy array. CuPy is optional, so its types cannot be named."""


class CudaParameter(NamedTuple):
    """A parameter of a CUDA kernel: a number of the type `dtype`, or a pointer to such numbers."""

    name: str
    dtype: type[np.number[Any]]
    is_array: bool


def full_source(path: Path) -> str:
    """Return a .cu file as NVRTC gets it, after common.cuh. It includes nothing, so it compiles with no toolkit."""
    common = COMMON.read_text(encoding="utf-8")
    if path == COMMON:
        return common
    # The directive makes an error name the file's own lines.
    return f'{common}#line 1 "{path.name}"\n' + path.read_text(encoding="utf-8")


@functools.cache
def signatures(path: Path) -> dict[str, list[CudaParameter]]:
    """Return the parameters of each kernel in a .cu file, by the kernel's name."""
    declarations = _KERNEL_DECLARATION.findall(path.read_text(encoding="utf-8"))
    return {name: [_parse_parameter(text) for text in parameters.split(",")] for name, parameters in declarations}


def _parse_parameter(text: str) -> CudaParameter:
    """Parse a declaration such as "const int* counts"."""
    c_type, *_, name = text.replace("const ", "").replace("*", " ").split()
    return CudaParameter(name, _DTYPES[c_type], is_array="*" in text)


def visible_gpus() -> list[str]:
    """Return the PCI address of each GPU that this process can see. This raises if CuPy or the driver is missing."""
    import cupy

    runtime = cupy.cuda.runtime
    return [runtime.deviceGetPCIBusId(index) for index in range(runtime.getDeviceCount())]


class Gpu:
    """The GPU number `index`, which so many ranks are `sharing`.

    Making one makes it the calling thread's device, and raises unless a kernel really runs on it.

    Attributes
    ----------
    xp
        The module `cupy`, whose functions make and use arrays on the device as NumPy's do on the host.
    name
        The GPU's model.
    address
        Its PCI address. Unlike the index, that is the same for all ranks of a node.
    memory
        This rank's part of the device's free memory, in bytes.
    """

    def __init__(self, index: int, sharing: int = 1) -> None:
        import cupy

        self.xp: Any = cupy
        self.index = index
        self.sharing = sharing
        self._device = cupy.cuda.Device(index)
        self._device.use()
        self._copy_stream = cupy.cuda.Stream(non_blocking=True)
        self._most_blocks = _BLOCKS_PER_MULTIPROCESSOR * self._device.attributes["MultiProcessorCount"]
        self._functions: dict[tuple[Path, str], Any] = {}

        n_threads_run = cupy.zeros(1, np.int32)
        self.launch(COMMON, "probe", 1, n_threads_run)
        if n_threads_run.get()[0] != BLOCK:
            raise RuntimeError("a test kernel gave a wrong answer")

        self.name: str = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        self.address: str = cupy.cuda.runtime.deviceGetPCIBusId(index)
        free_bytes = self._device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
        self.memory: int = free_bytes // sharing

    def load(self, path: Path) -> None:
        """Compile a .cu file now, so that no timed call does. CuPy keeps the result on disk."""
        module = self.xp.RawModule(code=full_source(path), options=OPTIONS)
        for name in signatures(path):
            self._functions[path, name] = module.get_function(name)

    def launch(self, path: Path, name: str, threads: int, *arguments: Any) -> None:
        """Start a kernel of a .cu file, and return without waiting for it.

        It gets enough blocks for so many `threads`, or as many as fill the device if those are fewer. So a kernel
        must loop over its tasks, as with `EACH_THREAD`.
        """
        checked = self._checked_arguments(name, signatures(path)[name], arguments)
        if (path, name) not in self._functions:
            self.load(path)
        if threads > 0:
            n_blocks = min(math.ceil(int(threads) / BLOCK), self._most_blocks)
            self._functions[path, name]((n_blocks,), (BLOCK,), checked)

    def _checked_arguments(
        self, kernel: str, parameters: Sequence[CudaParameter], arguments: Sequence[Any]
    ) -> tuple[Any, ...]:
        """Return the arguments with numbers in their C types. CuPy would pass a wrong one on as raw bytes."""
        if len(arguments) != len(parameters):
            raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(arguments)}")
        checked = []
        for (name, dtype, is_array), value in zip(parameters, arguments, strict=True):
            if is_array:
                if not (isinstance(value, self.xp.ndarray) and value.dtype == dtype and value.flags.c_contiguous):
                    raise TypeError(f"{kernel}: {name} must be a contiguous {dtype.__name__} array on the device")
                checked.append(value)
            elif issubclass(dtype, np.integer) and isinstance(value, int | np.integer):
                # NumPy refuses a Python int that does not fit, where it would wrap one of its own around.
                checked.append(dtype(int(value)))
            elif issubclass(dtype, np.floating) and isinstance(value, float):
                checked.append(dtype(value))
            else:
                raise TypeError(f"{kernel}: {name} must be a number of type {dtype.__name__}")
        return tuple(checked)

    def put(self, *arrays: Any) -> list[DeviceArray]:
        """Return the arrays on the device. One that is there already is not copied."""
        return [self.xp.asarray(array) for array in arrays]

    def offsets(self, sizes: DeviceArray) -> DeviceArray:
        """Return zero and then the running totals of `sizes`, in their dtype."""
        totals = self.xp.zeros(len(sizes) + 1, sizes.dtype)
        if len(sizes):
            totals[1:] = self.xp.cumsum(sizes, dtype=sizes.dtype)
        return totals

    def synchronize(self) -> None:
        """Wait for the kernels, but not for copies made with `copier`."""
        self.xp.cuda.get_current_stream().synchronize()

    def pinned(self, entries: int, dtype: DTypeLike) -> NDArray[Any]:
        """Return a host array in pinned memory, from which the device can copy while it computes."""
        memory = self.xp.cuda.alloc_pinned_memory(max(1, entries) * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, entries)

    def copier(self, target: DeviceArray) -> Callable[[NDArray[Any]], None]:
        """Return a function for another thread, which fills `target` from a pinned array while kernels run."""
        # CuPy's pool may have given `target` memory that a queued kernel still uses.
        self.synchronize()

        def copy(source: NDArray[Any]) -> None:
            self._device.use()
            target.set(source, stream=self._copy_stream)
            self._copy_stream.synchronize()

        return copy
