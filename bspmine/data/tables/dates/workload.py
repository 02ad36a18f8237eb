"""Generate the columns of times that calibration reads to time their kernel.

They differ in how often they repeat, in their spelling and in its length, so that its units can be told apart.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.read import prepare, read_share
from bspmine.data.tables.sniff import open_table
from bspmine.data.times import DAY_SECONDS
from bspmine.runtime import World, random_stream

_CASES = (
    (60_000, 60_000, "{year}-{month}-{day} {clock}"),
    (80_000, 300, "{year}-{month}-{day}"),
    (15_000, 15_000, "{day}/{month}/{year} {clock}"),
    (8_000, 8_000, "Thu, {day} January {year} {clock}.125 +01:00"),
    (15_000, 15_000, "{clock}"),
    (40, 40, "{day}/{month}/{year} {clock}"),
)
"""The rows of a file, the times that they are drawn from, and the template of a cell."""
_TYPED_ROWS = 200_000
_SPAN_SECONDS = 3650 * DAY_SECONDS
_SEED = 101


@contextmanager
def reading(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs that read each file. Reading is the same on every device, so the `scale` is not used."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        typed_path = Path(folder, "typed.npy")
        np.save(typed_path, _random_times(_TYPED_ROWS).view([("when", "datetime64[s]")]))
        sources = [open_table(typed_path)]
        for number, case in enumerate(_CASES):
            path = Path(folder, f"{number}.tsv")
            path.write_text(_random_text(*case))
            sources.append(open_table(path, header=False, separator="\t"))
        prepare(sources[0])
        yield [partial(read_share, source=source) for source in sources]


def _random_times(n_times: int) -> Array:
    return random_stream(_SEED, "times").integers(_SPAN_SECONDS, size=n_times).astype("datetime64[s]")


def _random_text(n_rows: int, n_times: int, template: str) -> str:
    lines = []
    for iso in np.datetime_as_string(_random_times(n_times)).tolist():
        date, clock = iso.split("T")
        year, month, day = date.split("-")
        lines.append(f"1.5\t{template.format(year=year, month=month, day=day, clock=clock)}\n")
    return "".join(lines) * (n_rows // n_times)
