"""The kind of input that exists only as a Python object, such as the fitness function of `evolve`."""

from typing import TYPE_CHECKING, Any, NoReturn

from bspmine.algorithms.data_kinds import DataKind, Reader
from bspmine.errors import InputError

if TYPE_CHECKING:
    from bspmine.data.layout import Layout
    from bspmine.runtime import World


class ObjectKind(DataKind[Any, Any]):
    """Input that a caller hands whole to every rank. It has no reader, and all that needs a file is refused.

    `noun` names it in that refusal.
    """

    options = ()

    def __init__(self, noun: str) -> None:
        self.noun = noun

    def load_reader(self) -> None:
        pass

    def load_kernels(self) -> None:
        pass

    def read_unevenly(self, world: "World", read: Reader[Any], layout: "Layout", has_mixed_devices: bool) -> Any:
        """Every rank holds the whole object, so the layout has no bearing on it."""
        return read(world, None)

    def shard_of_sample(self, world: "World", sample: Any) -> Any:
        return sample

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise InputError(f"{self.noun} cannot be kept in a file; pass it from Python")

    open = prepare = read = fingerprint = write_sample = write_synthetic = _refuse
