"""Choose the attributes that most likely matter to a model, where there are too many to shuffle each one."""

import numpy as np

from bspmine.algorithms.tabular.model import TableModel
from bspmine.algorithms.tabular.scored_sample import ScoredSample
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows

_MOST_CLASSES = 32
"""Only the probabilities of so many of the commonest classes are looked at."""


def likely_attributes(model: TableModel, sample: ScoredSample, n_wanted: int) -> Array:
    """Return the rising indices of so many attributes.

    They are those with the greatest `importances`, if the model has such a mapping from its attributes' names, as trees
    do. Otherwise they are those that correlate most with one of the model's outputs on the sample.
    """
    importances = getattr(model, "importances", None)
    if importances:
        weights = np.array([importances.get(name, 0.0) for name in model.attributes])
    else:
        weights = _correlations(sample, _outputs(model, sample))
    return np.sort(np.argsort(-weights, kind="stable")[:n_wanted])


def _outputs(model: TableModel, sample: ScoredSample) -> Array:
    """Return the model's outputs on the sample, with the shape (outputs, rows)."""
    wanted = np.zeros(1, np.intp)
    if model.classes:
        wanted = np.argsort(-np.bincount(sample.targets.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
    table = sample.shuffled([None], np.arange(sample.rows)[None])
    return np.concatenate([chunk[:, wanted] for _, chunk in model.outputs(table, 0, table.rows)]).T


def _correlations(sample: ScoredSample, outputs: Array) -> Array:
    """Return each attribute's largest absolute correlation with an output. A missing value counts as 0."""
    largest = np.zeros(len(sample.table.attributes))
    with np.errstate(all="ignore"):  # What is constant or overflows gives NaN, which `fmax` passes over.
        norms = _norms(sample)
        norms[norms == 0] = np.nan
        for output in outputs:
            centred = output - output.mean()
            correlations = _products(sample, centred) / (norms * np.sqrt(np.square(centred).sum()))
            largest = np.fmax(largest, np.abs(correlations))
    return largest


def _norms(sample: ScoredSample) -> Array:
    """Return the root of each attribute's sum of squared deviations from its mean."""
    if not isinstance(sample.values, SparseRows):
        return np.sqrt(sample.rows) * np.nan_to_num(sample.values).std(axis=1)
    rows = sample.values
    means = _products(sample, np.ones(sample.rows)) / sample.rows
    squares = np.bincount(rows.indices, (np.nan_to_num(rows.data) - means[rows.indices]) ** 2, rows.n_columns)
    n_zeros = sample.rows - np.bincount(rows.indices, minlength=rows.n_columns)
    return np.sqrt(squares + n_zeros * means**2)


def _products(sample: ScoredSample, factors: Array) -> Array:
    """Return each attribute's sum over the rows of its value times the row's factor."""
    if not isinstance(sample.values, SparseRows):
        return np.nansum(sample.values * factors, axis=1)
    rows = sample.values
    return np.bincount(rows.indices, np.nan_to_num(rows.data) * factors[rows.entry_rows()], rows.n_columns)
