"""Sparse matrices and frames give what their dense forms give, and are not expanded before a family asks for it."""

import copy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bspmine
from bspmine.data.fingerprints import table_fingerprint
from bspmine.data.sparse_matrices import sparse_rows
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.sample import shard_of
from bspmine.data.tables.sparse import sparse_table
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.subset import only
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import run
from tests.support import python, succeeds

random = np.random.default_rng(2)
DENSE = random.normal(size=(400, 12)) * (random.random((400, 12)) < 0.3)
DENSE[:, 3] = 1.7e9 + random.random(400)
DENSE[:, 5] = 0
DENSE[1:, 7] = 50 + random.random(399)
DENSE[::17, 8] = np.nan
AMOUNTS = DENSE[:, 0] - DENSE[:, 1]
CLASSES = AMOUNTS > 0


def table_of(values):
    return sparse_table(sparse_rows(scipy.sparse.csr_array(values)), [0, len(values)])


def all_values(table):
    return np.hstack([chunk.values for chunk in table.chunks(0, table.rows, range(len(table.columns)))]).T


def outputs(estimator, X):
    if is_classifier(estimator):
        return estimator.predict_proba(X)
    return estimator.predict(X) if is_regressor(estimator) else estimator.transform(X)


def test_rows_agree_with_numpy():
    rows = SparseRows.of_dense(DENSE).between(100, 400)
    chosen = random.integers(100, 400, 50)
    np.testing.assert_array_equal(rows.take(chosen).dense(), DENSE[chosen])
    np.testing.assert_array_equal(rows.with_columns([8, 0, 5, 3]).dense(), DENSE[100:, [8, 0, 5, 3]])
    np.testing.assert_array_equal(SparseRows.joined(rows.blocks(64)).dense(), DENSE[100:])
    np.testing.assert_array_equal(rows.to_scipy().toarray(), DENSE[100:])
    assert rows.take(chosen[:0]).dense().shape == (0, 12)


def test_columns_and_chunks_expand():
    shard = shard_of(table_of(DENSE), 1, 2)
    for start, stop in (200, 203), (210, 400), (399, 400), (300, 300):
        for index, values in enumerate(shard.values):
            np.testing.assert_array_equal(values.between(start, stop), DENSE[start:stop, index])
    (chunk,) = shard.chunks(210, 400, [8, 1, 8])
    np.testing.assert_array_equal(chunk.values.T, DENSE[210:, [8, 1, 8]])


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_statistics_have_the_dense_bits(ranks, dtype):
    table = table_of(DENSE.astype(dtype))
    found = run(lambda world: statistics(world, shard_of(table, world.rank, ranks)), n_ranks=ranks).result
    for got, right in zip(found, run(statistics, from_numbers(DENSE.astype(dtype))).result, strict=True):
        np.testing.assert_array_equal(got, right)


@pytest.mark.parametrize("scaled", [False, True])
def test_features_are_the_dense_ones(scaled):
    table = table_of(DENSE)
    features = Features.of(table, run(statistics, table).result, np.float32, scaled)
    right = features.encode(from_numbers(DENSE), 0, 300)
    np.testing.assert_array_equal(features.encode(table, 0, 300), right)
    encoded = features.encode_sparse(table, 0, 300)
    np.testing.assert_allclose(encoded.dense() + features.sparse_offset, right, atol=1e-6)
    assert encoded.n_entries <= np.count_nonzero(DENSE[:300]) + 1


def test_kept_rows_and_fingerprints_at_any_rank_count():
    def program(world, table):
        kept = only(world, shard_of(table, world.rank, world.size), lambda start, stop: CLASSES[start:stop])
        return world.allgather(kept.sparse.dense(), label="rows"), table_fingerprint(world, kept)

    values, fingerprint = run(program, table_of(DENSE), n_ranks=3).result
    np.testing.assert_array_equal(values, DENSE[CLASSES])
    assert fingerprint == run(table_fingerprint, table_of(DENSE[CLASSES])).result
    assert fingerprint != run(table_fingerprint, table_of(DENSE[CLASSES][::-1])).result


SMALL = np.array([[0, 3, 1], [0, 0, 0], [2, 0, 0]])


def untidy():
    """Return SMALL with entries that are unsorted, repeated and 0, and with wide indices."""
    matrix = scipy.sparse.csr_array(([1.0, 1, 2, 0, 2], [2, 1, 1, 0, 0], [0, 3, 4, 5]), shape=(3, 3))
    matrix.indices = matrix.indices.astype(np.int64)
    matrix.indptr = matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    **{name: scipy.sparse.coo_array(SMALL).asformat(name) for name in ("coo", "csc", "bsr", "dia", "dok", "lil")},
    "matrix of bytes": scipy.sparse.csr_matrix(SMALL.astype(np.uint8)),
    "untidy": untidy(),
    "frame": pd.DataFrame(SMALL).astype(pd.SparseDtype(float, 0)),
    "partly sparse frame": pd.DataFrame(SMALL).astype({0: "Int64", 1: pd.SparseDtype(int, 0)}),
    "other fill value": pd.DataFrame(SMALL).astype({0: pd.SparseDtype(int, 2), 1: pd.SparseDtype(int, 0)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_and_stays_sparse(form):
    table = bspmine.read_table(FORMS[form])
    np.testing.assert_array_equal(table.sparse.dense(), SMALL)
    tree = bspmine.DecisionTreeRegressor().fit(FORMS[form], [1, 2, 3])
    assert tree.predict(SMALL).tolist() == tree.model_.predict(FORMS[form]).tolist() == [1, 2, 3]


def test_the_users_matrix_is_not_changed():
    matrix = untidy()
    before = copy.deepcopy(matrix)
    bspmine.KMeans(2).fit(matrix).predict(matrix)
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(matrix, name), getattr(before, name), strict=True)


def test_a_fill_value_of_nan_is_missing():
    frame = pd.DataFrame({"a": [1.0, np.nan], "b": [0.0, 2.0]})
    sparse = frame.astype({"a": pd.SparseDtype(float, np.nan), "b": pd.SparseDtype(float, 0)})
    np.testing.assert_array_equal(all_values(bspmine.read_table(sparse)), frame)


@pytest.mark.parametrize(
    "estimator",
    [
        bspmine.DecisionTreeClassifier(),
        bspmine.RandomForestRegressor(3, n_ranks=2),
        bspmine.GradientBoostingClassifier(3),
        bspmine.GradientBoostingRegressor(3, n_ranks=2),
        bspmine.GeneticRuleClassifier(population=10, generations=2),
    ],
    ids=lambda case: type(case).__name__,
)
def test_families_that_expand_give_the_dense_model(estimator):
    y = CLASSES if is_classifier(estimator) else AMOUNTS
    matrix = scipy.sparse.csc_array(DENSE)
    on_dense = clone(estimator).set_params(random_state=0).fit(DENSE, y)
    on_sparse = clone(estimator).set_params(random_state=0).fit(matrix, y)
    for got in outputs(on_sparse, matrix), outputs(on_sparse, DENSE), outputs(on_dense, matrix):
        np.testing.assert_array_equal(got, outputs(on_dense, DENSE))


@pytest.mark.parametrize("network", [bspmine.RBFRegressor, bspmine.MLPRegressor])
def test_networks_give_the_dense_model_but_for_rounding(network):
    matrix = scipy.sparse.csr_array(DENSE)
    on_dense = network(4, max_iter=2).fit(DENSE, AMOUNTS)
    on_sparse = network(4, max_iter=2).fit(matrix, AMOUNTS)
    for got in on_sparse.predict(matrix), on_sparse.predict(DENSE), on_dense.predict(matrix):
        np.testing.assert_allclose(got, on_dense.predict(DENSE), atol=1e-4)


def test_sparse_columns_beside_text_and_categories():
    frame = pd.DataFrame(DENSE[:, :3], columns=["a", "b", "c"]).assign(code=np.arange(400) % 3.0)
    frame.insert(1, "colour", np.where(CLASSES, "red", "blue"))
    sparse = frame.astype(dict.fromkeys(["a", "c", "code"], pd.SparseDtype(float, 0)))
    options = {"target": "c", "categorical": "code"}
    right = bspmine.read_table(frame, **options)
    assert bspmine.read_table(sparse, **options).to_arrow() == right.to_arrow()

    tree = bspmine.DecisionTreeRegressor(max_depth=4, categorical=["code"])
    right = clone(tree).fit(frame, AMOUNTS).predict(frame)
    tree.fit(sparse, AMOUNTS)
    for got in tree.predict(sparse), tree.predict(frame), tree.model_.predict(sparse.iloc[:, ::-1]):
        np.testing.assert_array_equal(got, right)


def test_a_target_and_ignored_columns_leave_a_matrix_sparse():
    table = bspmine.read_table(scipy.sparse.csr_array(DENSE), target=2, ignore=[1, 4])
    assert table.sparse.n_columns == 9
    np.testing.assert_array_equal(all_values(table), DENSE[:, [2, *range(4, 12), 1]])
    np.testing.assert_array_equal(bspmine.read_table(table).sparse.dense(), all_values(table))


def test_numbers_that_mark_a_missing_value():
    matrix = scipy.sparse.csr_array(SMALL)
    for mark in 0, 3:
        right = all_values(bspmine.read_table(SMALL, missing=str(mark)))
        np.testing.assert_array_equal(all_values(bspmine.read_table(matrix, missing=str(mark))), right)


def test_a_table_gives_back_sparse_columns_and_times():
    frame = pd.DataFrame({"x": pd.arrays.SparseArray([0.0, 2.0], fill_value=0.0)})
    frame["when"] = pd.to_datetime(["2024-03-01 12:30", None]).as_unit("us")
    table = bspmine.read_table(bspmine.read_table(frame))
    assert table.sparse is not None
    pd.testing.assert_frame_equal(table.to_pandas(), frame)


def test_pipelines():
    texts = ["cheap pills now", "cheap offer now", "minutes of the meeting", "agenda of the meeting"]
    labels = ["spam", "spam", "ham", "ham"]
    assert (
        make_pipeline(TfidfVectorizer(), bspmine.DecisionTreeClassifier()).fit(texts, labels).score(texts, labels) == 1
    )
    words = [text.split()[-1:] for text in texts]
    first, second, third, fourth = make_pipeline(OneHotEncoder(), bspmine.KMeans(2)).fit_predict(words)
    assert first == second != third == fourth


def test_bad_matrices_are_refused():
    infinite = scipy.sparse.csr_array([[0, 1], [0, np.inf]])
    with pytest.raises(bspmine.InputError, match="row 2: column '2' is infinite"):
        bspmine.read_table(infinite)
    with pytest.raises(ValueError, match="infinity"):
        bspmine.DecisionTreeRegressor().fit(infinite, [1, 2])
    with pytest.raises(bspmine.InputError, match="Complex"):
        bspmine.KMeans(1).fit(scipy.sparse.csr_array([[1j]]))
    with pytest.raises(bspmine.InputError, match="1-dimensional"):
        bspmine.KMeans(1).fit(scipy.sparse.coo_array([1, 2]))
    with pytest.raises(bspmine.InputError, match="the most is 16,777,216"):
        bspmine.KMeans(1).fit(scipy.sparse.csr_array((2, 2**40)))


@pytest.mark.parametrize(
    "estimator",
    [
        bspmine.DecisionTreeClassifier(),
        bspmine.GradientBoostingClassifier(max_leaf_nodes=2, max_bins=2),
        bspmine.GeneticRuleClassifier(),
    ],
    ids=repr,
)
def test_what_cannot_be_expanded_is_refused(estimator, monkeypatch):
    monkeypatch.setattr("bspmine.runtime.memory_budget.usable_part", lambda _: 2**16)
    X = scipy.sparse.eye_array(2000, 100, format="csr")
    with pytest.raises(bspmine.InputError, match="expands the 2,000 sparse rows of 100 columns"):
        estimator.fit(X, np.arange(2000) % 2)


def test_each_rank_may_give_its_own_rows():
    assert succeeds(python("-m", "tests.api.local_sparse_rows", ranks=3)).count("checked") == 3
