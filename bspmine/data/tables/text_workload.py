"""Generate the files that calibration reads to time the kernels for ARFF, other encodings and unusual CSV.

They differ in their size, their width and the length of their cells, so that each unit's cost can be told apart.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from bspmine.data.tables.read import prepare, read_share
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.source import TableSource
from bspmine.runtime import World, random_stream

_ROWS = 2**14
_FEW_ROWS = 20
_NARROW = 8
_WIDE = 400


@contextmanager
def reading(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs that read each file. Reading is the same on every device, so the `scale` is not used."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        sources = [*_write_csv(Path(folder)), *_write_arff(Path(folder))]
        for source in sources:
            prepare(source)
        yield [partial(read_share, source=source) for source in sources]


def _numbers(n_rows: int, width: int, digits: int) -> list[list[str]]:
    values = random_stream(0, "text workload").random((n_rows, width))
    return np.round(values, digits).astype(str).tolist()


def _write_csv(folder: Path) -> Iterator[TableSource]:
    """Write a large and a small table that are in another encoding, and two whose fields blanks separate."""
    for n_rows in _ROWS, _FEW_ROWS:
        rows = _numbers(n_rows, _NARROW, digits=4)
        for encoding, separator in ("cp1252", ","), ("utf-16", ","), ("utf-8", " "):
            path = folder / f"{n_rows}-{encoding}.txt"
            path.write_text("".join(f'{separator.join(row)}{separator}"café"\n' for row in rows), encoding)
            yield open_table(path, encoding=encoding, header=False)


def _write_arff(folder: Path) -> Iterator[TableSource]:
    """Write dense rows of short and of long numbers, a few rows of many columns, and sparse rows."""
    shapes = [(_ROWS, _NARROW, 1), (_ROWS // 2, _NARROW, 12), (_FEW_ROWS, _WIDE, 2), (_FEW_ROWS, _NARROW, 2)]
    files = [(width, map(",".join, _numbers(n_rows, width, digits))) for n_rows, width, digits in shapes]
    sparse_rows = [f"{{{row % (_WIDE - 1)} 1.5, {_WIDE - 1} 2}}" for row in range(_ROWS // 16)]
    for number, (width, lines) in enumerate([*files, (_WIDE, sparse_rows)]):
        declarations = [f"@attribute x{column} numeric" for column in range(width)]
        path = folder / f"{number}.arff"
        path.write_text("\n".join(["@relation r", *declarations, "@data", *lines]))
        yield open_table(path)
