"""The dry runs of k-means on a sparse table. Their tables are sparse too, and folded into a few hundred columns."""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.clustering.centre_reading import GivenCentres
from bspmine.algorithms.clustering.trials import KMeansTrials
from bspmine.algorithms.dry_runs import ranks_up_to
from bspmine.algorithms.lloyd.sparse.centres import GROUP_CENTRES
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse import sparse_values, with_rows
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.data.tables.table import Table
from costmodel.inference import RankRange

_RANKS = (2, 4)
_WIDTH = 384
_ROWS = 1800
_MOST_CLUSTERS = GROUP_CENTRES


class SparseKMeansTrials(KMeansTrials):
    """It makes the dry runs of a job on a sparse table."""

    _MORE_CLUSTERS = 2.5  # They then fill more groups, and not the last one.

    def ranges(self, strategy: str, most_ranks: int) -> list[RankRange]:
        ranges = [self._range(strategy, first_ranks=1, ranks=[1], most_clusters=_MOST_CLUSTERS)]
        if most_ranks > 1:
            ranges.append(self._range(strategy, 2, ranks_up_to(most_ranks, _RANKS), _MOST_CLUSTERS))
        return ranges

    def _tables(self, n_clusters: int) -> list[Table]:
        widths = [_WIDTH, _WIDTH * 2 // 3] if self._problem.features.width > _WIDTH else [_WIDTH]
        return [self._folded_table(min(_ROWS, self._problem.table.rows), width) for width in widths]

    def _folded_table(self, n_rows: int, most_columns: int) -> Table:
        """Return evenly spaced rows of the sample, in which column j has been added to column j mod `most_columns`."""
        sample = self._problem.table
        table = with_rows(sample, np.arange(n_rows) * sample.rows // n_rows, [0, n_rows])
        rows = table.sparse
        assert rows is not None
        width = min(most_columns, rows.n_columns)
        cells, cell_of_entry = np.unique(rows.entry_rows() * width + rows.indices % width, return_inverse=True)
        data = np.bincount(cell_of_entry, rows.data, len(cells)).astype(rows.data.dtype)
        indptr = offsets_of(np.bincount(cells // width, minlength=n_rows))
        folded = SparseRows(indptr, (cells % width).astype(np.int32), data, width)
        columns = table.columns[:width] + table.columns[rows.n_columns :]
        return replace(table, columns=columns, values=sparse_values(folded) + table.values[rows.n_columns :])

    def _given_centres(self, table: Table, values: Array) -> GivenCentres:
        width = len(table.attributes)
        padded = np.pad(values, [(0, 0), (0, -values.shape[1] % width)])
        return GivenCentres("init", padded.reshape(len(values), -1, width).sum(axis=1), [])
