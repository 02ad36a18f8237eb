"""Refuse files that hold no baskets, or more than baskets, although their lines would pass for lists of items."""

import re

from bspmine.data.files import BOM, File
from bspmine.data.head import COMMENT_SIGNS
from bspmine.errors import InputError

_MOST_LINES = 50
_MOST_CHARACTERS = 2**12
"""Only so many lines are looked at, and only so much of each."""

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_AS_ITEMS = "or give --format lines to take every field as an item"
_FOREIGN_LINES = {
    rf"{_NUMBER}(?:,{_NUMBER})*+(?:\s+qid:\d+)?(?:\s+\d+:{_NUMBER})++(?:\s*#.*)?": (
        "is in LIBSVM's format, with a label and then index:value; pass `X > 0` of scikit-learn's "
        "load_svmlight_file in Python"
    ),
    r"(?:(?:<\d+>\s+)?(?:\d+(?:\[\d+\]|\(\d+\))?\s+)++-1\s+)++(?:\d+\s+)*-2(?:\s+SUtility:.*)?": (
        "holds SPMF's sequences, in which -1 ends an itemset and -2 a sequence; save one itemset a line"
    ),
    rf"\d+(?:\s+\d+)*+:{_NUMBER}:{_NUMBER}(?:\s+{_NUMBER})++(?::.*)?": (
        "holds SPMF's transactions with utilities; keep only what stands before the first colon"
    ),
    r"\d+(?:\s+\d+)++\s*\|\s*\d+": "holds SPMF's transactions with times; keep only what stands before the bar",
    r"\d+(?:\s+\d+)*+\s+(?:==>.*)?#SUP:.*": "holds patterns that SPMF has found, not baskets; give its input",
}
"""The pattern of a line in each such format, with the cause and the remedy for a message."""


def refuse_arrays(file: File) -> None:
    """Refuse HDF5 and Zarr, which hold tables of numbers."""
    if file.kind in ("hdf5", "zarr"):
        name = "HDF5" if file.kind == "hdf5" else "Zarr"
        raise InputError(
            f"{file.path}: is {name}, from which baskets are not read; save them as Parquet or text, "
            "or pass a matrix of 0 and 1 in Python"
        )


def refuse_foreign_lines(file: File, head: str, first_line: int = 1) -> None:
    """Refuse text if a third of its first lines or more have a foreign format. `head` begins with `first_line`."""
    numbered = enumerate(map(str.strip, re.split(r"\r\n?|\n", head.removeprefix(BOM))), first_line)
    lines = [(number, line) for number, line in numbered if line and not line.startswith(COMMENT_SIGNS)][:_MOST_LINES]
    if not any(sign in line for _, line in lines for sign in ":|-"):
        return
    for pattern, problem in _FOREIGN_LINES.items():
        numbers = [number for number, line in lines if re.fullmatch(pattern, _shortened(line))]
        if 3 * len(numbers) >= len(lines):
            raise InputError(f"{file.path}, line {numbers[0]}: {problem}, {_AS_ITEMS}")


def _shortened(line: str) -> str:
    """Return a long line without the fields in its middle."""
    if len(line) <= _MOST_CHARACTERS:
        return line
    start = line[: _MOST_CHARACTERS // 2].rpartition(" ")[0]
    end = line[-_MOST_CHARACTERS // 2 :].partition(" ")[2]
    return f"{start} {end}"
