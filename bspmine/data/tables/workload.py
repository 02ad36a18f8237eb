"""Generated tables, which calibration reads to time the reader."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from bspmine.data.tables.agrawal import BLOCK_ROWS, Agrawal
from bspmine.data.tables.read import prepare, read_share
from bspmine.data.tables.sniff import open_table
from bspmine.runtime import World


@contextmanager
def reading(scale: int) -> Iterator[list[Callable[[World], object]]]:
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        paths = []
        for extra, blocks in ((0, 3), (30, 1)):
            data, path = Agrawal(blocks * BLOCK_ROWS, 7, extra, seed=101), Path(folder, f"{extra}.csv")
            path.write_bytes(b"".join(data.text(first, data.rows) for first in range(0, data.rows, BLOCK_ROWS)))
            np.save(path.with_suffix(".npy"), np.tile(data.arrays()[0].astype(np.float32), (4, 1)))
            paths += [path, path.with_suffix(".npy")]
        (quoted := Path(folder, "quoted.csv")).write_text('"a name",0.8414709848078965\n' * 2 * BLOCK_ROWS)
        np.save(few := Path(folder, "few.npy"), np.ones((50, 9)))  # so that a call's own cost can be told apart
        (short := Path(folder, "few.csv")).write_text("1.5,a\n" * 50)
        paths += [quoted, *[few, short] * 3]
        by_arrow = [open_table(paths[0], decimal="."), *(open_table(path, categorical=4) for path in (paths[1], few))]
        prepare(by_arrow[0])
        yield [partial(read_share, source=source) for source in (*map(open_table, paths), *by_arrow)]
