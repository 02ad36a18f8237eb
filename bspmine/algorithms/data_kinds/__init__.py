"""The protocol of a kind of input, such as tables or baskets. Families that mine the same kind share its readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

from bspmine.options import Option

if TYPE_CHECKING:
    from bspmine.data.files import File
    from bspmine.data.layout import Layout
    from bspmine.data.sample_limit import SampleLimit
    from bspmine.runtime import World


class Source(Protocol):
    """Input files that have been looked at, but not read. Its `str` says how they will be read."""

    @property
    def name(self) -> str:
        """The path that the user gave."""

    @property
    def size(self) -> int:
        """The bytes of all files."""

    @property
    def files(self) -> "Sequence[File]": ...

    @property
    def libraries(self) -> list[str]:
        """The libraries that reading loads beyond the usual ones, by their names in a machine profile."""

    @property
    def sample_limit(self) -> "SampleLimit": ...

    @property
    def divided_columns(self) -> int:
        """The number of columns that ranks divide among them if they share a row group of Parquet."""

    def limited_to(self, limit: "SampleLimit") -> Self:
        """Return the same source for a pilot, whose sample keeps within the limit."""


SourceT = TypeVar("SourceT", bound=Source)
DataT = TypeVar("DataT")

Reader = Callable[["World", "Layout | None"], DataT]
"""A function that returns this rank's shard of the data. The layout is None if the shards are to be even."""


class DataKind(ABC, Generic[SourceT, DataT]):
    """How one kind of input is opened, read and sampled. `options` are its reading options."""

    options: tuple[Option, ...]

    @abstractmethod
    def open(self, path: str | Path, reading: Mapping[str, Any]) -> SourceT:
        """Look at a file, a folder of parts or a glob, without reading it through."""

    def first_edition(self, source: SourceT) -> dict[str, Any]:
        """Return the options under which a source is read as version 0.7 read it, so that its checkpoints fit."""
        return {}

    @abstractmethod
    def load_reader(self) -> None:
        """Import the code that reading any source needs."""

    @abstractmethod
    def prepare(self, source: SourceT) -> None:
        """Load the code that reading this source needs, so that its time and memory count as start-up."""

    @abstractmethod
    def read(self, world: "World", source: SourceT, layout: "Layout | None" = None) -> DataT:
        """Return this rank's shard of the source. All ranks call this together."""

    @abstractmethod
    def read_unevenly(self, world: "World", read: Reader[DataT], layout: "Layout", has_mixed_devices: bool) -> DataT:
        """Return this rank's shard under a layout whose weights are the ranks' speeds."""

    @abstractmethod
    def shard_of_sample(self, world: "World", sample: DataT) -> DataT:
        """Return this rank's even shard of a sample that the process holds whole, as `read` would give it."""

    @abstractmethod
    def load_kernels(self) -> None:
        """Import every kernel that reading may call, so that calibration times it."""

    @abstractmethod
    def fingerprint(self, world: "World", data: DataT) -> int:
        """Return a digest of all ranks' data that does not depend on how the rows are spread over them."""

    @abstractmethod
    def write_sample(self, path: Path, data: object, reading: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
        """Write a sample of data in memory to a file for a pilot. Return its reading options, and the data's rows."""

    @abstractmethod
    def write_synthetic(
        self, path: Path, sample: SourceT | None, columns: int, task: str | None, seed: int
    ) -> tuple[dict[str, Any], str]:
        """Write a file in place of data that does not exist yet. Return its reading options, and words for it."""
