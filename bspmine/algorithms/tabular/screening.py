"""Choose the attributes that most likely matter to a model, where there are too many to shuffle each one."""

import numpy as np

from bspmine.algorithms.tabular.model import TableModel
from bspmine.algorithms.tabular.row_samples import Rows, as_table
from bspmine.algorithms.tabular.scored_sample import ScoredSample
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table

_MOST_CLASSES = 32
"""Only the probabilities of so many of the commonest classes are looked at."""


def likely_attributes(model: TableModel, table: Table, sample: ScoredSample, n_wanted: int) -> list[int]:
    """Return the rising indices of so many of a table's attributes.

    They are those with the greatest `importances`, if the model has such a mapping from its attributes' names, as trees
    do. Otherwise they are those that correlate most with one of the model's outputs on the sample.
    """
    importances = getattr(model, "importances", None)
    if importances:
        weights = np.array([importances.get(name, 0.0) for name in model.attributes])
    else:
        weights = _correlations(sample.rows, _outputs(model, table, sample))
    return sorted(np.argsort(-weights, kind="stable")[:n_wanted].tolist())


def _outputs(model: TableModel, table: Table, sample: ScoredSample) -> Array:
    """Return the model's outputs on the sample, with the shape (outputs, rows)."""
    wanted = np.zeros(1, np.intp)
    if model.classes:
        wanted = np.argsort(-np.bincount(sample.targets.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
    outputs = model.outputs(as_table([sample.rows], table), 0, len(sample.rows))
    return np.concatenate([chunk[:, wanted] for _, chunk in outputs]).T


def _correlations(rows: Rows, outputs: Array) -> Array:
    """Return each attribute's largest absolute correlation with an output. A missing value counts as 0."""
    with np.errstate(all="ignore"):  # What is constant or overflows gives NaN, which `fmax` passes over.
        norms = _norms(rows)
        norms[norms == 0] = np.nan
        largest = np.zeros(len(norms))
        for output in outputs:
            centred = output - output.mean()
            correlations = _products(rows, centred) / (norms * np.sqrt(np.square(centred).sum()))
            largest = np.fmax(largest, np.abs(correlations))
    return largest


def _norms(rows: Rows) -> Array:
    """Return the root of each attribute's sum of squared deviations from its mean."""
    if not isinstance(rows, SparseRows):
        return np.sqrt(len(rows)) * np.nan_to_num(rows).std(axis=0)
    means = _products(rows, np.ones(len(rows))) / len(rows)
    squares = np.bincount(rows.indices, (np.nan_to_num(rows.data) - means[rows.indices]) ** 2, rows.n_columns)
    n_zeros = len(rows) - np.bincount(rows.indices, minlength=rows.n_columns)
    return np.sqrt(squares + n_zeros * means**2)


def _products(rows: Rows, factors: Array) -> Array:
    """Return each attribute's sum over the rows of its value times the row's factor."""
    if not isinstance(rows, SparseRows):
        return np.nansum(rows * factors[:, None], axis=0)
    return np.bincount(rows.indices, np.nan_to_num(rows.data) * factors[rows.entry_rows()], rows.n_columns)
