"""Tables of numbers and categories, as a kind of input."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bspmine.algorithms.data_kinds import DataKind, Reader
from bspmine.data.tables.reading import TableReading

if TYPE_CHECKING:
    from bspmine.data.layout import Layout
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World


class TableKind(DataKind["TableSource", "Table"]):
    """A family that `is_one_hot` makes a feature of each category, so it takes fewer categories in a column."""

    options = TableReading.options()

    def __init__(self, is_one_hot: bool) -> None:
        self.is_one_hot = is_one_hot

    def open(self, path: str | Path, reading: Mapping[str, Any]) -> "TableSource":
        from bspmine.data.tables.sniff import open_table

        return open_table(path, is_one_hot=self.is_one_hot, **reading)

    def first_edition(self, source: "TableSource") -> dict[str, Any]:
        return {"edition": 1}

    def load_reader(self) -> None:
        from bspmine.data.tables import read  # noqa: F401

    def prepare(self, source: "TableSource") -> None:
        from bspmine.data.tables.read import prepare

        prepare(source)

    def read(self, world: "World", source: "TableSource", layout: "Layout | None" = None) -> "Table":
        from bspmine.data.tables.read import read_share

        return read_share(world, source, layout)

    def read_unevenly(
        self, world: "World", read: Reader["Table"], layout: "Layout", has_mixed_devices: bool
    ) -> "Table":
        return replace(read(world, layout), speeds=layout.weights)

    def shard_of_sample(self, world: "World", sample: "Table") -> "Table":
        from bspmine.data.tables.sample import shard_of

        return shard_of(sample, world.rank, world.size)

    def load_kernels(self) -> None:
        from bspmine.data import wide_csv  # noqa: F401
        from bspmine.data.stores.workload import load_kernels as load_store_kernels
        from bspmine.data.tables import arff_pieces, arrow_pieces, cell_kinds, read, typed_csv  # noqa: F401
        from bspmine.data.tables.libsvm import reading  # noqa: F401

        load_store_kernels()

    def fingerprint(self, world: "World", data: "Table") -> int:
        from bspmine.data.fingerprints import table_fingerprint

        return table_fingerprint(world, data)

    def write_sample(self, path: Path, data: object, reading: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
        from bspmine.data.sample_files import write_table_sample

        return write_table_sample(path, data, {**reading, "is_one_hot": self.is_one_hot})

    def write_synthetic(
        self, path: Path, sample: "TableSource | None", columns: int, task: str | None, seed: int
    ) -> tuple[dict[str, Any], str]:
        from bspmine.data.tables import synthetic

        return synthetic.write(path, sample, columns, task, seed)


TABLES = TableKind(is_one_hot=False)
ONE_HOT_TABLES = TableKind(is_one_hot=True)
