"""Write a sparse table as LIBSVM, so that a pilot can read a sample of it as it reads any file."""

from pathlib import Path

import numpy as np

from bspmine.data.tables.libsvm.recognising import FIRST_LINE
from bspmine.data.tables.table import Table


def write_libsvm(path: Path, table: Table) -> None:
    """Write a whole sparse table, whose features count from 1. The labels are its target, or 0 if it has none."""
    rows = table.sparse
    assert rows is not None
    labels = table.values[-1].between(0, table.rows) if table.has_target else np.zeros(table.rows)
    with path.open("w") as file:
        print(FIRST_LINE, file=file)
        for row, label in enumerate(labels.tolist()):
            part = slice(rows.indptr[row], rows.indptr[row + 1])
            entries = dict(zip((rows.indices[part] + 1).tolist(), rows.data[part].tolist(), strict=True))
            if row == 0:  # The head has the last feature, so that every sample of the file has all columns.
                entries.setdefault(rows.n_columns, 0.0)
            file.write(" ".join([str(label), *(f"{index}:{value}" for index, value in entries.items())]) + "\n")
