"""Draw a sample of the rows in some files for a pilot, and scale the work of reading it up to all rows.

A pilot is a short run on a sample, from which a job's cost is predicted. The sample is read in *windows*: short ranges
of the stored bytes of all files laid end to end. A first, tiny sample, the *probe*, tells how many rows there are.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from bspmine.data.chunks import CHUNK_BYTES, Span
from bspmine.data.files import File
from bspmine.data.records import MAX_CHUNK_BYTES
from bspmine.data.sample_limit import SampleLimit
from bspmine.data.stores.fields import StoreFile
from bspmine.data.stores.sampling import most_windows_in, undivided_fraction
from bspmine.errors import InputWarning
from bspmine.runtime import World, random_stream
from costmodel.trace import KernelTotals, Trace

PROBE_BYTES = 2**16
WHOLE_BELOW = 2**20
"""Files of up to so many bytes are read whole."""
COMPRESSION_RATIO = 4
"""gzip and Parquet are taken to grow by this factor when they are read, so a sample takes fewer of their bytes."""

_PROBE_WINDOWS = 8
_USUAL_WINDOWS = 1024
_WINDOW_ROWS = 32
"""A sample has up to so many windows, of at least so many rows. Neighbouring rows are alike in a sorted file, and a
tree on a few long windows has too few nodes. But each window takes about a millisecond."""
_SAFETY_FACTOR = 0.95
"""The probe's estimate of the rows may be a few percent out, so a sample aims this far below the rows it wants."""


class HasRows(Protocol):
    """Data that has been read, such as baskets or a table."""

    @property
    def rows(self) -> int: ...


class SampledSource(Protocol):
    """Some `files` of a table or of baskets. Ranks that share a row group of Parquet divide so many of its columns."""

    @property
    def files(self) -> Sequence[File]: ...

    @property
    def sample_limit(self) -> SampleLimit: ...

    @property
    def divided_columns(self) -> int: ...


DataT = TypeVar("DataT", bound=HasRows)

KernelWork = dict[str, KernelTotals]
"""The work of each kernel, by its name."""


@dataclass
class Drawn(Generic[DataT]):
    """A sample, and what it stands for.

    Attributes
    ----------
    rows
        The sample itself.
    fraction
        Its fraction of the `total`.
    total
        The number of rows to predict for: that of the `SampleLimit` if it has one, and else that of the files.
    seen
        The number of rows that were parsed, those of the probe included.
    """

    rows: DataT
    fraction: float
    total: int
    seen: int


class _Window(NamedTuple):
    """A span of stored bytes to read. Reading it takes in `n_bytes`, which for gzip are more than the span has."""

    start: int
    stop: int
    n_bytes: int


def draw_rows(
    world: World,
    files: Sequence[File],
    limit: SampleLimit,
    read: Callable[[list[Span] | None], DataT],
    wanted: Callable[[int], int],
    seed: int,
    least_window: int = 256,
    is_in_order: bool = True,
) -> Drawn[DataT]:
    """Read a sample of the files on a World of one rank, and note their number of rows in the `limit`.

    Parameters
    ----------
    read
        Reads the rows that begin in some spans of the files, or all rows if it is given None.
    wanted
        Gives the size of the sample for a number of rows in all.
    least_window
        The fewest bytes in a window of the probe, or in any window if the files are not in order.
    is_in_order
        False if the lines that make up one row may lie anywhere in the files. Such files are read whole if the limit
        allows that, and so are gzip and Parquet, which cannot be entered at any byte.
    """
    size = sum(file.size for file in files)
    random = random_stream(seed, "pilot sample")
    is_plain = all(map(_is_entered_anywhere, files))
    most_bytes = limit.most_bytes if is_plain else limit.most_bytes // COMPRESSION_RATIO

    def read_sample(n_bytes: float, window_bytes: int) -> tuple[DataT, float]:
        """Return the rows in about so many bytes, and the fraction of all bytes that they came from."""
        windows = _windows(files, n_bytes, window_bytes, random)
        data = read([(window.start, window.stop) for window in windows])
        return data, sum(window.n_bytes for window in windows) / size

    is_worth_sampling = size > WHOLE_BELOW and is_plain and is_in_order
    if size > most_bytes or is_worth_sampling:
        # So few rows may mislead. Whatever is amiss with the data, the sample warns of it.
        with world.phase("probe"), warnings.catch_warnings(action="ignore", category=InputWarning):
            probe, probe_fraction = read_sample(max(PROBE_BYTES, _PROBE_WINDOWS * least_window), least_window)
        n_probed = probe.rows
        estimated_rows = max(1, round(n_probed / probe_fraction))
        wanted_bytes = size * _fraction_to_read(wanted(limit.rows or estimated_rows), estimated_rows, n_probed)
        limit.is_reached = wanted_bytes > most_bytes

        sample_bytes = min(wanted_bytes, most_bytes)
        if sample_bytes < size:
            window_bytes = math.ceil(_WINDOW_ROWS * size / estimated_rows) if is_in_order else least_window
            sample, fraction = read_sample(sample_bytes, window_bytes)
            if sample.rows and fraction < 1:
                limit.real_rows = round(sample.rows / fraction)
                total = limit.rows or limit.real_rows
                return Drawn(sample, sample.rows / total, total, sample.rows + n_probed)

    everything = read(None)
    limit.real_rows = everything.rows
    total = limit.rows or everything.rows
    return Drawn(everything, everything.rows / total, total, everything.rows)


def _is_entered_anywhere(file: File) -> bool:
    return file.kind == "text" or isinstance(file, StoreFile)


def _stores_among(files: Sequence[File]) -> list[StoreFile]:
    return [file for file in files if isinstance(file, StoreFile)]


def _fraction_to_read(n_wanted: int, n_rows: int, n_probed: int) -> float:
    """Return the fraction of the files that gives `n_wanted` rows. The probe's rows count towards up to half."""
    if n_wanted >= n_rows:
        return 1
    return (_SAFETY_FACTOR * n_wanted - min(n_probed, n_wanted / 2)) / n_rows


def _windows(files: Sequence[File], n_bytes: float, least_window: int, random: np.random.Generator) -> list[_Window]:
    """Return windows of about `n_bytes` in all. They come from every file, if there are enough of them."""
    file_starts = list(accumulate((file.size for file in files), initial=0))
    if all(map(_is_entered_anywhere, files)):
        # The bytes are cut into equal strata, and each has one window at a random place.
        most_windows = max(_USUAL_WINDOWS, 2 * len(files))
        row_bytes = 1
        stores = _stores_among(files)
        if stores:  # Their rows are equally long, so windows of whole rows tell exactly how many there are.
            most_windows = most_windows_in(stores)
            row_bytes = stores[0].size // stores[0].n_rows
        n_windows = max(1, min(most_windows, int(n_bytes // max(least_window, row_bytes))))
        stratum = file_starts[-1] / n_windows
        width = max(1, int(n_bytes / n_windows / row_bytes)) * row_bytes
        starts = np.arange(n_windows) * stratum + random.random(n_windows) * (stratum - width)
        return [_Window(start, start + width, width) for start in starts.astype(np.int64).tolist()]

    # Evenly spaced files are chosen, few enough for each to give a whole chunk.
    n_files = max(1, min(len(files), int(n_bytes * COMPRESSION_RATIO // CHUNK_BYTES)))
    chosen = (np.arange(n_files) + random.random()) * len(files) / n_files
    windows = []
    for index in map(int, chosen):
        for start, stop, window_bytes in _windows_in_file(files[index], n_bytes / n_files):
            windows.append(_Window(file_starts[index] + start, file_starts[index] + stop, window_bytes))
    return windows


def _windows_in_file(file: File, n_bytes: float) -> list[_Window]:
    """Return windows of about `n_bytes` in one file, which can be read without reading what lies before them."""
    if file.kind == "parquet":
        return list(_row_group_starts(file, n_bytes))
    if file.kind == "gzip":
        return [_gzip_start(file, n_bytes)]
    stop = int(min(n_bytes, file.size))
    return [_Window(0, stop, stop)]


def _row_group_starts(file: File, n_bytes: float) -> Iterator[_Window]:
    """Yield a window at the start of each of some evenly spaced row groups. All rows count as equally long."""
    from bspmine.data.arrow import BATCH_ROWS, group_rows, parquet

    with parquet(file) as opened:
        rows_by_group = group_rows(opened)
    first_rows = list(accumulate(rows_by_group, initial=0))
    row_bytes = file.size / max(1, sum(rows_by_group))
    n_windows = min(len(rows_by_group), max(1, int(n_bytes / row_bytes / BATCH_ROWS)))
    for number in range(n_windows):
        group = number * len(rows_by_group) // n_windows
        width = int(min(rows_by_group[group] * row_bytes, n_bytes / n_windows))
        # One byte more keeps the rounding from reaching back into the group before.
        start = int(first_rows[group] * row_bytes) + 1
        yield _Window(start, start + width, width)


def _gzip_start(file: File, n_bytes: float) -> _Window:
    """Return a window at the top of a gzip file. That is read in whole chunks, so the span ends inside the last."""
    chunk_start = 0
    chunk_end = 0
    with file.open() as (content, stored):
        while chunk_end < min(n_bytes, file.size) and content.read(CHUNK_BYTES):
            chunk_start = chunk_end
            chunk_end = stored.tell()
    if chunk_end >= file.size:
        return _Window(0, file.size, chunk_end)
    return _Window(0, (chunk_start + chunk_end) // 2 + 1, chunk_end)


def scaled_work(trace: Trace, fraction: float, source: SampledSource) -> tuple[KernelWork, KernelWork]:
    """Estimate the work of reading all of a source, from the trace of a "read" phase over a `fraction` of it.

    Return the work that the ranks divide, and the work that no number of ranks divides.
    """
    divided: KernelWork = {}
    for ranks in trace.by_label("read").values():
        for kernel, work in ranks[0].kernels.items():
            divided.setdefault(kernel, KernelTotals()).add(work)

    if fraction != 1:
        # A sample is read in small windows, but a run calls each kernel once for each chunk.
        readers = divided.keys() & {"fetch", "inflate", "transcode"}
        sample_bytes = sum(divided[kernel].units["bytes"] for kernel in readers)
        n_chunks = max(1, round(sample_bytes / fraction / CHUNK_BYTES))
        n_sampled_pieces = _count_pieces(divided)
        n_sampled_columns = divided["read_times"].calls if "read_times" in divided else 0
        for kernel, work in divided.items():
            units = {unit: amount / fraction for unit, amount in work.units.items()}
            n_calls = n_chunks
            if kernel == "parse_plain":  # A table's CSV is parsed in larger chunks.
                n_calls = max(1, round(units["bytes"] / MAX_CHUNK_BYTES))
            divided[kernel] = KernelTotals(n_calls, units=units)
        if n_sampled_columns:  # Times are read once for each of their columns in each piece.
            n_calls = max(1, round(_count_pieces(divided) * n_sampled_columns / n_sampled_pieces))
            units = _with_repeated_times(divided["read_times"].units, source.sample_limit.parsed_times)
            divided["read_times"] = KernelTotals(n_calls, units=units)

    repeated: KernelWork = {}
    largest_parts = {
        "inflate": _largest_gzip,
        "decode_parquet": _largest_parquet_column,
        "read_hdf5": _largest_chunks,
        "read_zarr": _largest_chunks,
    }
    for kernel, largest_part in largest_parts.items():
        if kernel in divided:
            whole = divided[kernel]
            undivided = largest_part(source)
            repeated[kernel] = _part_of(whole, undivided)
            divided[kernel] = _part_of(whole, 1 - undivided)
    return divided, repeated


def _count_pieces(work: KernelWork) -> int:
    """Return how often a table's reader has been given some of its rows."""
    return sum(work[kernel].calls for kernel in work.keys() & {"parse_plain", "collect", "collect_typed"})


def _with_repeated_times(units: dict[str, float], parsed_times: dict[str, float]) -> dict[str, float]:
    """Correct the work of parsing times, which repeat more often in a run's chunks than in a sample's windows."""
    corrected = units | {unit: min(units[unit], amount) for unit, amount in parsed_times.items()}
    if units["matched"]:
        corrected["matched_bytes"] *= corrected["matched"] / units["matched"]
    return corrected


def _largest_gzip(source: SampledSource) -> float:
    """Return the largest gzip file's fraction of them all. The rank that has its last rows inflates all of it."""
    sizes = [file.size for file in source.files if file.kind == "gzip"]
    return max(sizes) / sum(sizes)


def _largest_parquet_column(source: SampledSource) -> float:
    """Return the largest fraction of all Parquet data that one rank must decode, however few its rows.

    That is a row group, or one of its columns if the ranks divide those. More rows are taken to come in more groups.
    """
    files = [file for file in source.files if file.kind == "parquet"]
    fraction = max(map(_largest_group_bytes, files)) / sum(file.size for file in files) / source.divided_columns
    limit = source.sample_limit
    return fraction * min(1, limit.real_rows / limit.rows) if limit.rows else fraction


def _largest_chunks(source: SampledSource) -> float:
    """Return the largest fraction of all stores that one rank must decode. More rows are taken to have more chunks."""
    fraction = undivided_fraction(_stores_among(source.files))
    limit = source.sample_limit
    return fraction * min(1, limit.real_rows / limit.rows) if limit.rows else fraction


def largest_row_group(source: SampledSource) -> int:
    """Return the most rows in a row group of a source's Parquet files, or 0 if no file has an index of those."""
    indexes = [file.footer_index for file in source.files if file.footer_index is not None]
    return max((int(np.diff(index.row_edges).max(initial=0)) for index in indexes), default=0)


def _largest_group_bytes(file: File) -> float:
    if file.footer_index is None:
        return file.size
    row_edges = file.footer_index.row_edges
    return file.size * int(np.diff(row_edges).max()) / max(1, row_edges[-1])


def _part_of(work: KernelTotals, fraction: float) -> KernelTotals:
    units = {unit: amount * fraction for unit, amount in work.units.items()}
    return KernelTotals(round(work.calls * fraction), units=units)
