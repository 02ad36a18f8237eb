"""The steps of Lloyd's algorithm for sparse rows. Importing this module loads all their compiled code."""

from bspmine.algorithms.lloyd.row_kernels import RowKernels
from bspmine.algorithms.lloyd.sparse.centres import transpose_centres
from bspmine.algorithms.lloyd.sparse.nearest import measure_sparse_rows, search_sparse_rows
from bspmine.algorithms.lloyd.sparse.picking import pick_and_expand_rows
from bspmine.algorithms.lloyd.sparse.start import SparseCandidates
from bspmine.algorithms.lloyd.sparse.sums import follow_sparse_keys

SPARSE_KERNELS = RowKernels(
    pack_centres=transpose_centres,
    search_rows=search_sparse_rows,
    measure_rows=measure_sparse_rows,
    follow_keys=follow_sparse_keys,
    pick_rows=pick_and_expand_rows,
    candidates=SparseCandidates,
)
