"""`read_table` reads a file, a data frame or an array into a `Table`, for use from Python."""

from collections.abc import Iterable
from typing import Any

from bspmine.data.names import ColumnKey
from bspmine.data.tables.table import Table
from bspmine.data.tables.whole import whole_table


def read_table(
    data: Any,
    *,
    target: ColumnKey | None = None,
    ignore: ColumnKey | Iterable[ColumnKey] | None = None,
    categorical: ColumnKey | Iterable[ColumnKey] | None = None,
    separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: str | Iterable[str] | None = None,
    date_format: str | None = None,
    dataset: str | list[str] | None = None,
) -> Table:
    """Read a whole table, and decide which columns are numeric and which categorical, as the command line does.

    Parameters
    ----------
    data
        A path, a data frame of any library, an array or a sparse matrix.
    target, ignore, categorical
        The column to predict, the columns to leave out, and those that hold categories even if they are numbers. A
        column is a name, a number from 1, or "last".
    separator, header, decimal
        A text file's field separator, whether its first line names the columns, and its decimal sign, "." or ",". By
        default they are detected from the file.
    encoding
        The encoding of a text file, such as "cp1252". By default it is UTF-8.
    missing
        The words that stand for a missing value in text, in place of "?", "NA" and the like.
    date_format
        How dates are spelled, such as "%d/%m/%Y". It is needed only where the day and the month could be swapped.
    dataset
        The path of an array or a group within an HDF5 file or a Zarr store that has several, or a list of arrays.

    Returns
    -------
    Table
        It has a `len`, and prints how the data was read. `to_pandas()` and `to_arrow()` put the target last.

    Examples
    --------
    >>> read_table([[1.5, "red"], [2.5, "blue"]], target="last")
    2 rows of 1 numeric and 0 categorical attributes, target '2'
    """
    return whole_table(
        data,
        target=target,
        ignore=ignore,
        categorical=categorical,
        separator=separator,
        header=header,
        decimal=decimal,
        encoding=encoding,
        missing=missing,
        date_format=date_format,
        dataset=dataset,
    )
