"""The workload on which calibration times the kernels for ARFF, for other encodings and for unusual CSV.

Its files differ in their size, their width and the length of their cells, so that each unit gets its rate.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from bspmine.data.arff import ArffHeader, read_header
from bspmine.data.arff_rows import read_rows
from bspmine.data.chunks import read_chunks
from bspmine.data.files import File
from bspmine.data.finding import find_files
from bspmine.data.rewriting import single_blanks, with_doubled_quotes
from bspmine.runtime import World, random_stream

_ROWS = 2**14
_FEW_ROWS = 20
_NARROW = 8
_WIDE = 400

Job = Callable[[World], object]


@contextmanager
def reading(scale: int) -> Iterator[list[Job]]:
    """Give the jobs that read each file. Reading is the same on every device, so the `scale` is not used."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        yield [*_csv_jobs(Path(folder)), *_arff_jobs(Path(folder))]


def _numbers(n_rows: int, width: int, digits: int) -> list[list[str]]:
    values = random_stream(0, "text workload").random((n_rows, width))
    return np.round(values, digits).astype(str).tolist()


def _csv_jobs(folder: Path) -> Iterator[Job]:
    """Write a large and a small table in each of two encodings. Blanks separate them, and some quotes are escaped."""
    for n_rows in _ROWS, _FEW_ROWS:
        names = ['"café"', '"tea"', '"tray 12\\""', '"jam"'] * (n_rows // 4)
        rows = zip(_numbers(n_rows, _NARROW, digits=4), names, strict=True)
        text = "".join(f"{' '.join(numbers)} {name}\n" for numbers, name in rows)
        for encoding in "cp1252", "utf-16":
            path = folder / f"{n_rows}-{encoding}.txt"
            path.write_text(text, encoding)
            yield partial(_read_csv, file=find_files(path, encoding)[0])


def _read_csv(world: World, file: File) -> None:
    for chunk in read_chunks(file, 0, (0, file.size)):
        single_blanks(with_doubled_quotes(chunk.text, " "))


def _arff_jobs(folder: Path) -> Iterator[Job]:
    """Write dense rows of short and of long numbers, a few rows of many columns, and sparse rows."""
    shapes = [(_ROWS, _NARROW, 1), (_ROWS // 2, _NARROW, 12), (_FEW_ROWS, _WIDE, 2), (_FEW_ROWS, _NARROW, 2)]
    files = [(width, list(map(",".join, _numbers(n_rows, width, digits)))) for n_rows, width, digits in shapes]
    sparse_rows = [f"{{{row % (_WIDE - 1)} 1.5, {_WIDE - 1} 2}}" for row in range(_ROWS // 16)]
    for number, (width, lines) in enumerate([*files, (_WIDE, sparse_rows)]):
        declarations = [f"@attribute x{column} numeric" for column in range(width)]
        path = folder / f"{number}.arff"
        path.write_text("\n".join(["@relation r", *declarations, "@data", *lines]))
        (file,) = find_files(path)
        yield partial(_read_arff, file=file, header=read_header(file))


def _read_arff(world: World, file: File, header: ArffHeader) -> None:
    for rows in read_rows(file, header, (0, file.size)):
        list(rows.pieces(range(len(header.attributes))))
