"""Baskets of items, as a kind of input."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bspmine.algorithms.data_kinds import DataKind, Reader
from bspmine.data.baskets.options import BasketReading
from bspmine.data.names import MISSING

if TYPE_CHECKING:
    from bspmine.data.baskets.blocks import Baskets
    from bspmine.data.baskets.source import BasketSource
    from bspmine.data.layout import Layout
    from bspmine.runtime import World


class BasketKind(DataKind["BasketSource", "Baskets"]):
    """Each row is a set of items."""

    options = BasketReading.options()

    def open(self, path: str | Path, reading: Mapping[str, Any]) -> "BasketSource":
        from bspmine.data.baskets.sniff import open_source

        return open_source(path, **reading)

    def first_edition(self, source: "BasketSource") -> dict[str, Any]:
        had_marks = source.parts[0].schema.format in ("onehot", "categorical")
        return {"missing": MISSING if had_marks else ()}

    def load_reader(self) -> None:
        from bspmine.data.baskets import read  # noqa: F401

    def prepare(self, source: "BasketSource") -> None:
        from bspmine.data.baskets.read import prepare

        prepare(source)

    def read(self, world: "World", source: "BasketSource", layout: "Layout | None" = None) -> "Baskets":
        from bspmine.data.baskets.read import read_share

        return read_share(world, source, layout)

    def read_unevenly(
        self, world: "World", read: Reader["Baskets"], layout: "Layout", has_mixed_devices: bool
    ) -> "Baskets":
        """Parsing is work for the CPU. So where only some ranks have a GPU, all read evenly and then move the rows."""
        from bspmine.data.baskets.rebalance import rebalance

        if has_mixed_devices and not world.budget.limit:
            baskets = rebalance(world, read(world, None), layout)
        else:
            baskets = read(world, layout)
        return replace(baskets, speeds=layout.weights)

    def shard_of_sample(self, world: "World", sample: "Baskets") -> "Baskets":
        from bspmine.data.layout import Layout

        return sample.stretch(*Layout.even(world.size).local_range(sample.rows, world.rank))

    def load_kernels(self) -> None:
        from bspmine.data.baskets import arff_entries, cache, read, tables  # noqa: F401

    def fingerprint(self, world: "World", data: "Baskets") -> int:
        from bspmine.data.fingerprints import baskets_fingerprint

        return baskets_fingerprint(world, data)

    def write_sample(self, path: Path, data: object, reading: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
        from bspmine.data.sample_files import write_basket_sample

        return write_basket_sample(path, data, reading)

    def write_synthetic(
        self, path: Path, sample: "BasketSource | None", columns: int, task: str | None, seed: int
    ) -> tuple[dict[str, Any], str]:
        from bspmine.data.baskets import synthetic

        return synthetic.write(path, sample, columns, seed)


BASKETS = BasketKind()
