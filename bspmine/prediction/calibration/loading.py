"""A program that measures what each family's code adds to a rank's start. Its arguments are the families' names.

It prints a line of JSON for each: [name, seconds, resident bytes]. It first imports what every run needs, and then
loads each family in a fork of its own, so that no family finds another's code loaded. The last lines are for the
libraries that a rank loads only for some tables: Arrow's CSV parser, and h5py and zarr if they are installed.
"""

import json
import os
import sys
import time
from importlib import import_module
from importlib.util import find_spec

from bspmine.algorithms import FAMILIES
from bspmine.data.tables.libraries import ARROW_CSV, STORE_LIBRARIES
from bspmine.runtime.resources import resident_memory

_COMMON_MODULES = ("bspmine.runtime.start", "bspmine.data.baskets.read", "bspmine.data.tables.sniff")


def main(names: list[str]) -> None:
    """Measure these families, one after the other."""
    for module in _COMMON_MODULES:
        import_module(module)
    for name in [*names, ARROW_CSV, *filter(find_spec, STORE_LIBRARIES.values())]:
        child = os.fork()
        if child == 0:
            print(json.dumps([name, *_load(name)]), flush=True)
            os._exit(0)
        os.waitpid(child, 0)


def _load(name: str) -> tuple[float, int]:
    """Load a family or a library, and return the seconds and the bytes that this took."""
    began = time.perf_counter()
    bytes_before = resident_memory()
    if name == ARROW_CSV:
        _load_csv_parser()
    elif name in STORE_LIBRARIES.values():
        import_module(name)
    else:
        family = FAMILIES[name]
        family.data.load_reader()
        for strategy in family.strategies:
            strategy.load()
    return time.perf_counter() - began, resident_memory() - bytes_before


def _load_csv_parser() -> None:
    """Import the parser and run it once, since the pages of its code are resident only then."""
    import pyarrow.csv

    from bspmine.data.arrow_buffers import POOL

    options = pyarrow.csv.ReadOptions(use_threads=False)
    pyarrow.csv.read_csv(pyarrow.py_buffer(b"x,y\n0.5,a\n"), options, memory_pool=POOL)


if __name__ == "__main__":
    main(sys.argv[1:])
