"""Generate the LIBSVM files that calibration reads to time the reader's kernels.

They differ in size and in the length of their numbers, so that a byte, an entry and a call can be told apart.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bspmine.data.tables.read import prepare, read_share
from bspmine.data.tables.sniff import open_table
from bspmine.runtime import World, random_stream

_CASES = ((8000, 40, 0), (4000, 40, 4), (3000, 40, 16), (20, 5, 4))
"""The lines, the entries in each, and the digits after the point of a random file."""
_DISTINCT_LINES = 500
_MOST_GAP = 50
_SEED = 101


@contextmanager
def reading(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs that read each file. Reading is the same on every device, so the `scale` is not used."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        sources = []
        for number, case in enumerate(_CASES):
            path = Path(folder, f"{number}.svm")
            path.write_text(_random_text(*case))
            sources.append(open_table(path))
        prepare(sources[0])
        yield [partial(read_share, source=source) for source in sources]


def _random_text(n_lines: int, n_entries: int, n_digits: int) -> str:
    stream = random_stream(_SEED, "libsvm")
    lines = []
    for _ in range(min(n_lines, _DISTINCT_LINES)):
        indices = stream.integers(1, _MOST_GAP, n_entries).cumsum().tolist()
        values = (1 + stream.random(n_entries)).tolist()
        entries = (f"{index}:{value:.{n_digits}f}" for index, value in zip(indices, values, strict=True))
        lines.append(f"1 {' '.join(entries)}\n")
    return "".join(lines) * (n_lines // len(lines))
