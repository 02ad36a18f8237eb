"""The model that k-means gives: its centres, which assign new rows to clusters and score them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bspmine.algorithms.clustering.comparison import ClusterComparison
from bspmine.algorithms.clustering.display import cluster_parts, comparison_parts
from bspmine.algorithms.clustering.model_file import write_model_file
from bspmine.algorithms.display.page import Display
from bspmine.algorithms.display.parts import Verbatim
from bspmine.algorithms.history import History
from bspmine.algorithms.lloyd.centres import pack_centres
from bspmine.algorithms.lloyd.keys import label_mask_for, squared_distances_in
from bspmine.algorithms.lloyd.nearest import nearest_keys
from bspmine.algorithms.tabular.model import Outputs, TableModel
from bspmine.backend.arrays import Array
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from bspmine.data.writers import Field
from bspmine.errors import InputError
from bspmine.numerics.binned_sums import N_BIN_WORDS, bin_exactly, binned_total
from bspmine.preprocessing.features import Features
from bspmine.runtime import World
from costmodel.files import PathLike
from costmodel.words import plural

if TYPE_CHECKING:
    from bspmine.algorithms.lloyd.sparse.centres import TransposedCentres
    from bspmine.data.tables.sparse_rows import SparseRows

_LARGEST_SQUARED_DISTANCE = 1e290
_SPARSE_CHUNK_ENTRIES = 2**20
_SPARSE_CHUNK_ROWS = 2**15

# The columns of the model's outputs.
_CLUSTER = 0
_SQUARED_DISTANCE = 1


@dataclass(repr=False, eq=False)
class Clusters(TableModel):
    """A fitted k-means model.

    Attributes
    ----------
    schema, features
        The training table's columns, and how they become features.
    encoded_centres : shape (n_clusters, n_features)
        The centres as features. Distances and the inertia are in these units, which differ from the table's if the
        features are scaled.
    sizes : shape (n_clusters,)
        Each cluster's number of training rows, or their total weight.
    history
        The inertia at the start and after each iteration.
    labels
        The clusters of the training rows, while they are on their way to an estimator.
    lacks_rows
        Whether some clusters are empty because there were too few distinct rows.
    scores
        The inertia of held-out or test rows.
    comparison
        If a range of clusters was given, each one's inertia, silhouette and sizes. A model's own file lacks it.

    Examples
    --------
    >>> import bspmine
    >>> model = bspmine.KMeans(2, init=[[0.0], [9.0]]).fit([[1.0], [3.0], [10.0]]).model_
    >>> model.centres.tolist(), model.inertia, model.predict(np.array([[8.0]])).tolist()
    ([[2.0], [10.0]], 2.0, [1])
    """

    HAS_TARGET: ClassVar[bool] = False

    schema: Schema
    features: Features
    encoded_centres: Array
    sizes: Array
    history: History
    labels: Array | None = None
    lacks_rows: bool = False
    classes: list[str] | None = None
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    comparison: ClusterComparison | None = None

    @property
    def centres(self) -> Array:
        """The centres in the table's own units, with a column for each of `features.names`."""
        return self.features.to_table_units(self.encoded_centres)

    @property
    def inertia(self) -> float:
        """The sum of the training rows' squared distances from their centres, or NaN if there is no history."""
        return float(self.history["inertia"][-1]) if len(self.history) else math.nan

    @property
    def iterations(self) -> int:
        """The number of iterations that the winning search made."""
        return max(0, len(self.history) - 1)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `bspmine.load` and `bspmine apply` open."""
        write_model_file(path, self.schema, self.features, self.encoded_centres, self.sizes, self.history["inertia"])

    def predict(self, data: Any, **reading: Any) -> Array:
        """Return the cluster of each row, as int32.

        Parameters
        ----------
        data
            A path, a DataFrame or an array that has the training columns.
        **reading
            Reading options for a path, such as the separator.
        """
        return self._outputs_of(data, reading)[:, _CLUSTER].astype(np.int32)

    def predict_proba(self, data: Any, **reading: Any) -> Array:
        raise AttributeError("clusters have no probabilities; use predict")

    def outputs(self, table: Table, start: int, stop: int) -> Outputs:
        """Yield chunks of these rows' outputs: each row's cluster, and its squared distance from that centre."""
        label_mask = label_mask_for(len(self.encoded_centres))
        find_keys = self._sparse_keys if self.features.keeps_sparse(table) else self._dense_keys
        for first, keys in find_keys(table, start, stop, label_mask):
            squared_distances = squared_distances_in(keys, label_mask)
            if not squared_distances.max() < _LARGEST_SQUARED_DISTANCE:
                row_number = first + squared_distances.argmax() + 1
                raise InputError(f"row {row_number:,} has a value too large to measure; mend it")
            yield first, np.column_stack([keys & label_mask, squared_distances])

    def _dense_keys(self, table: Table, start: int, stop: int, label_mask: int) -> Outputs:
        """Yield chunks of these rows' keys for their nearest centres."""
        centres = np.array(self.encoded_centres)  # Those of an unpickled model may be read-only.
        origin = centres.mean(axis=0, dtype=np.float64).astype(centres.dtype)
        packed = pack_centres(centres, origin, label_mask)
        for first, values in self.features.chunks(table, start, stop, model_values=centres.size):
            yield first, nearest_keys(values, packed)

    def _sparse_keys(self, table: Table, start: int, stop: int, label_mask: int) -> Outputs:
        from bspmine.algorithms.lloyd.sparse.nearest import nearest_sparse_keys

        centres = self._transposed_centres(label_mask)
        for rows in self._sparse_chunks(table, start, stop):
            yield rows.first_row, nearest_sparse_keys(rows, centres)

    def _transposed_centres(self, label_mask: int) -> "TransposedCentres":
        """Prepare the centres for sparse rows, which lack the offset that standardising adds."""
        from bspmine.algorithms.lloyd.sparse.centres import transpose_centres

        centres = self.encoded_centres
        if self.features.sparse_offset.any():
            centres = (centres - self.features.sparse_offset).astype(centres.dtype, copy=False)
        return transpose_centres(centres, None, label_mask)

    def _sparse_chunks(self, table: Table, start: int, stop: int) -> Iterator["SparseRows"]:
        assert table.sparse is not None
        for block in table.sparse.between(start, stop).blocks(_SPARSE_CHUNK_ENTRIES):
            block_stop = block.first_row + len(block)
            for first in range(block.first_row, block_stop, _SPARSE_CHUNK_ROWS):
                yield self.features.encode_sparse(table, first, min(block_stop, first + _SPARSE_CHUNK_ROWS))

    def distances(self, table: Table) -> Array:
        """Return the distance of each row of a whole table from each centre, with shape (n_rows, n_clusters)."""
        distances = np.empty((table.rows, len(self.encoded_centres)), self.encoded_centres.dtype)
        if self.features.keeps_sparse(table):
            from bspmine.algorithms.lloyd.sparse.nearest import all_squared_distances

            centres = self._transposed_centres(label_mask=0)
            for rows in self._sparse_chunks(table, 0, table.rows):
                np.sqrt(all_squared_distances(rows, centres), out=distances[rows.first_row :][: len(rows)])
            return distances

        from scipy.spatial.distance import cdist

        for first, values in self.features.chunks(table, 0, table.rows):
            distances[first : first + len(values)] = cdist(values, self.encoded_centres)
        return distances

    def scored(
        self, world: World, table: Table, outputs: Iterable[tuple[int, Array]], label_map: Mapping[str, str]
    ) -> dict[str, Any]:
        """Return the number of rows and their exact inertia, over all ranks. Rows with outputs of NaN do not count."""
        bins = np.zeros(N_BIN_WORDS, np.int64)
        no_weights = np.empty((0, 0))
        n_rows = 0
        for _, chunk in outputs:
            squared_distances = chunk[:, _SQUARED_DISTANCE]
            squared_distances = squared_distances[~np.isnan(squared_distances)]
            bin_exactly(bins, squared_distances.view(np.int64), 0, no_weights)
            n_rows += len(squared_distances)
        totals = world.allreduce(np.append(bins, n_rows), label="scores")
        return {"rows": int(totals[-1]), "inertia": binned_total(totals[:-1])}

    def score_lines(self) -> list[str]:
        return [f"{name}: {_describe_inertia(score['inertia'], score['rows'])}" for name, score in self.scores.items()]

    def display(self) -> Display:
        """Return the clusters' sizes and profiles, after the comparison that chose their number, if there was one."""
        headline, *inertia_lines = repr(self).split("\n")
        parts = comparison_parts(self.comparison) if self.comparison else []
        parts += cluster_parts(self.features, self.encoded_centres, self.sizes)
        if len(self.history):
            parts.append(self.history.curves())
        parts.append(Verbatim("inertia", inertia_lines, on_page=bool(inertia_lines)))
        return Display(headline, parts)

    def output_fields(self) -> list[Field]:
        return [Field("prediction", int), Field("distance", float)]

    def output_cells(self, outputs: Array) -> Iterable[list[Any]]:
        return ([int(cluster), math.sqrt(squared_distance)] for cluster, squared_distance in outputs.tolist())

    def __repr__(self) -> str:
        clusters = plural(len(self.encoded_centres), "cluster")
        lines = [f"{clusters} of {self.sizes.min():,.0f} to {self.sizes.max():,.0f} rows"]
        if len(self.history):
            lines[0] += f", after {plural(self.iterations, 'iteration')}"
            lines.append(f"training: {_describe_inertia(self.inertia, self.sizes.sum())}")
        return "\n".join([*lines, *self.score_lines()])


def inertia_history(inertias: Array) -> History:
    """Make a history of the inertia at the start and after each iteration."""
    return History("iteration", np.arange(len(inertias)), {"inertia": inertias}, is_log=True)


def _describe_inertia(inertia: float, n_rows: float) -> str:
    if not n_rows:
        return "no row can be scored"
    return f"inertia {inertia:.8g}, {inertia / n_rows:.6g} a row, on {n_rows:,.0f} rows"
