"""Say how a pilot samples stores. They can be entered at any row, but a window costs all the chunks that it touches."""

from collections.abc import Sequence

from bspmine.data.stores.fields import StoreFile

_MOST_DECODED_BYTES = 2**27
_MOST_DECODINGS = 8
"""The chunks that a sample decodes may have so many bytes, and so many times those of the whole table."""
_MOST_READS = 512
"""A sample reads from an array up to so many times in all. Each time, the array is opened anew."""
_LEAST_WINDOWS = 2


def most_windows_in(files: Sequence[StoreFile]) -> int:
    """Return the most windows that a sample of these stores may have."""
    arrays = files[0].arrays
    window_bytes = sum(array.chunk_rows * array.row_bytes for array in arrays if array.reads_whole_chunks)
    decoded_bytes = min(_MOST_DECODED_BYTES, _MOST_DECODINGS * sum(file.size for file in files))
    return max(_LEAST_WINDOWS, min(_MOST_READS // max(1, len(arrays)), decoded_bytes // max(1, window_bytes)))


def undivided_fraction(files: Sequence[StoreFile]) -> float:
    """Return the fraction of the stores that a rank must decode, however few its rows. That is one row of chunks."""
    most_rows = 0
    for file in files:
        chunk_rows = max((array.chunk_rows for array in file.arrays if array.reads_whole_chunks), default=0)
        most_rows = max(most_rows, min(chunk_rows, file.n_rows))
    return most_rows / sum(file.n_rows for file in files)
