"""The trees against a naive best-first version, and the options against what they promise."""

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.boosting.kernels.binning import bin_numbers, choose_categories, choose_edges
from bspmine.algorithms.boosting.kernels.elementary import log_of
from bspmine.runtime import run
from tests.algorithms.boosting import naive
from tests.algorithms.boosting.ways import N_CATEGORIES, as_bytes, boost, mixed, shard


def raw_scores(model, values):
    table = run(lambda world: shard(world, values), n_ranks=1).result
    return np.concatenate([scores for _, scores in model.raw_scores(table, 0, len(values))])


def coarse(n_rows, n_classes, seed):
    """Return a table in which every value has a bin of its own."""
    values = mixed(n_rows, n_classes, seed)
    values[:, :-1] = (4 * values[:, :-1]).round() / 4
    return values


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (0, {}),
        (0, {"l2": 30.0, "max_depth": 3, "learning_rate": 0.7}),
        (0, {"loss": "absolute_error", "max_leaves": 9}),
        (2, {"min_samples_leaf": 45}),
        (2, {"max_leaves": 2, "trees": 6, "l2": 2.0}),
        (3, {"max_leaves": 12, "trees": 2}),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_trees_are_those_of_a_naive_best_first_version(n_classes, options, seed):
    values = coarse(1500, n_classes, seed)
    weights = np.random.default_rng(seed).uniform(0.2, 5, len(values))  # They leave no two gains equal.
    options = {"trees": 3, "max_leaves": 20, **options}
    model = boost(values, weights=weights, **options).result
    scores, all_splits = naive.boosted(values[:, :-1], values[:, -1], weights, n_classes, N_CATEGORIES, options)

    np.testing.assert_allclose(raw_scores(model, values), scores, atol=1e-5)
    for tree, splits in zip(model.trees.each_tree(), all_splits, strict=True):
        inner = np.flatnonzero(tree.attribute >= 0)
        in_turn = inner[np.argsort(tree.left[inner])]
        assert tree.attribute[in_turn].tolist() == [attribute for attribute, _ in splits]
        np.testing.assert_allclose(tree.gain[in_turn], [gain for _, gain in splits], rtol=1e-4)
    assert 4 in model.trees.attribute


def test_a_tree_takes_far_fewer_exchanges_than_it_has_leaves():
    outcome = boost(mixed(20_000), ranks=2, trees=3, max_leaves=255)
    assert outcome.result.n_leaves == 3 * 255
    assert outcome.trace.by_label()["histograms"][0].supersteps <= 3 * 25


@pytest.mark.parametrize(("n_classes", "loss"), [(0, "squared_error"), (0, "absolute_error"), (2, None), (4, None)])
def test_the_history_has_the_mean_loss(n_classes, loss):
    values = mixed(800, n_classes)
    weights = np.random.default_rng(0).uniform(0, 3, len(values))
    model = boost(values, weights=weights, loss=loss).result
    scores = raw_scores(model, values)
    y = values[:, -1]
    if n_classes == 2:
        scores = np.column_stack([np.zeros(len(y)), scores])
    losses = np.abs(scores[:, 0] - y) ** (2 if loss == "squared_error" else 1)
    if n_classes:
        losses = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(y)), y.astype(int)]
    assert model.history["loss"][-1] == pytest.approx(np.average(losses, weights=weights), rel=1e-6)


def test_rows_that_are_not_trained_on_change_nothing():
    values = mixed(1000, 0)
    weights = (np.arange(1000) < 800).astype(float)
    spoilt = values.copy()
    spoilt[800:, [0, 1, 2, 5, 6]] *= 1e9
    spoilt[900:, -1] = np.nan
    weights[900:] = 1
    assert as_bytes(boost(spoilt, weights=weights)) == as_bytes(boost(values[:800]))


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_the_scale_of_the_targets_and_of_the_weights_does_not_matter(factor, loss):
    values = mixed(600, 0)
    plain = boost(values, loss=loss).result
    scaled = boost(values * [1, 1, 1, 1, 1, 1, factor], weights=np.full(600, 1 / factor), loss=loss).result
    assert (scaled.trees.value / factor).tolist() == plain.trees.value.tolist()


def test_an_outlier_does_not_blur_the_medians():
    values = mixed(600, 0)
    values[0, -1] = 100
    mild = boost(values, loss="absolute_error").result
    values[0, -1] = 1e20
    assert boost(values, loss="absolute_error").result.trees.value.tolist() == mild.trees.value.tolist()


def test_early_stopping_keeps_the_trees_up_to_the_best_round():
    values = mixed(500)
    options = {"learning_rate": 0.6, "validation": "30%"}
    stopped = boost(values, trees=200, patience=5, **options).result
    validation_losses = stopped.history["validation_loss"]
    assert 1 < stopped.n_rounds == validation_losses.argmin() == len(validation_losses) - 6
    assert as_bytes(boost(values, trees=stopped.n_rounds, **options))[:-2] == [
        array.tobytes() for array in (stopped.initial, *stopped.trees)
    ]
    assert boost(values, trees=200, patience=5, tolerance=10.0, **options).result.n_rounds == 1


def test_each_round_draws_its_rows_and_each_tree_its_attributes():
    model = boost(mixed(4000), trees=8, subsample="25%", max_features="1/3").result
    trees = list(model.trees.each_tree())
    root_rows = [tree.rows[0] for tree in trees]
    tested = [frozenset(tree.attribute.tolist()) - {-1} for tree in trees]
    assert 900 < min(root_rows) < max(root_rows) < 1100
    assert max(map(len, tested)) == 2
    assert len(set(tested)) > 3


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_a_round_that_draws_no_row_adds_nothing(loss):
    model = boost(mixed(30, 0), subsample="1e-9", loss=loss).result
    assert model.trees.value.tolist() == [0, 0, 0, 0]


def test_class_weights_are_the_rows_weights():
    values = mixed(900, 3)[np.arange(900) % 7 > 0]
    labels = values[:, -1].astype(int)
    balancing = len(labels) / 3 / np.bincount(labels)
    assert as_bytes(boost(values, ranks=2, class_weight="balanced")) == as_bytes(
        boost(values, weights=balancing[labels])
    )
    assert as_bytes(boost(values, class_weight=["2=5"])) == as_bytes(boost(values, weights=1.0 + 4 * (labels == 2)))


def test_rare_unseen_and_missing_categories_go_together():
    random = np.random.default_rng(0)
    names = np.array([f"shop {number}" for number in range(300)], object)
    common = random.integers(10, size=4000)
    X = np.concatenate([names[common], names[10:]])[:, None]
    y = np.concatenate([common % 2, np.full(290, 5.0)])
    fitted = bspmine.GradientBoostingRegressor(60, max_bins=10, categorical=[0]).fit(X, y)
    predicted = fitted.predict(np.array([["shop 2"], ["shop 3"], ["shop 200"], ["new"], [None]], object))
    np.testing.assert_allclose(predicted, [0, 1, 5, 5, 5], atol=0.02)


def test_a_missing_value_that_training_never_had_goes_with_most_rows():
    X = np.arange(100.0)[:, None]
    for cut, expected in ((30, 1), (70, 0)):
        fitted = bspmine.GradientBoostingClassifier(10).fit(X, X[:, 0] >= cut)
        assert fitted.predict([[np.nan]]).tolist() == [expected]


@pytest.mark.parametrize("seed", range(20))
def test_bins_are_few_enough_and_even_and_keep_heavy_values_apart(seed):
    random = np.random.default_rng(seed)
    n_bins = int(random.integers(2, 256))
    heavy = random.normal(size=seed % 3)
    sample = np.concatenate([random.normal(size=6000).round(seed % 5), np.repeat(heavy, 4000), [np.nan]])
    edges = choose_edges(sample.copy(), n_bins)
    bins = np.empty(len(sample), np.uint8)
    bin_numbers(sample, edges, bins)
    assert bins.tolist() == [*(np.searchsorted(edges, sample[:-1], "right") + 1), 0]

    counts = np.bincount(bins)[1:]
    values, repeats = np.unique(sample[:-1], return_counts=True)
    values_in_bin = np.bincount(np.searchsorted(edges, values, "right"))
    assert counts.min() > 0
    assert len(counts) <= n_bins
    if len(values) <= n_bins:
        assert len(counts) == len(values)
    assert counts[values_in_bin > 1].max(initial=0) <= 3 * len(sample) / n_bins
    assert (values_in_bin[np.searchsorted(edges, values[repeats > 2 * len(sample) / n_bins], "right")] == 1).all()


def test_neighbouring_and_extreme_floats_get_bins_of_their_own():
    largest = np.finfo(float).max
    sample = np.array([-largest, -5e-324, 0.0, 5e-324, 1.0, np.nextafter(1, 2), largest / 1.5, largest])
    assert np.searchsorted(choose_edges(sample.copy(), 255), sample, "right").tolist() == list(range(8))


@pytest.mark.parametrize(
    ("codes", "n_bins", "least_count", "expected"),
    [
        ([7, 7, 2, np.nan, 5, 5, 1], 3, 2, [[1, 5, 7]]),
        ([7, 7, 2, np.nan, 5, 5, 1], 3, 1, [[1, 5, 7], [2]]),
        ([np.nan], 3, 1, [[]]),
        (range(100), 2, 1, np.arange(64).reshape(32, 2).tolist()),
    ],
)
def test_the_commonest_categories_get_bins(codes, n_bins, least_count, expected):
    assert [group.tolist() for group in choose_categories(np.array(codes, float), n_bins, least_count)] == expected


def test_a_thousand_categories_are_told_apart():
    random = np.random.default_rng(0)
    codes = random.integers(1000, size=(40_000, 1))
    y = random.integers(2, size=1000)[codes[:, 0]]
    fitted = bspmine.GradientBoostingClassifier(30, categorical=[0]).fit(codes, y)
    assert fitted.score(codes, y) > 0.99


def test_rare_classes_do_not_make_the_steps_overshoot():
    random = np.random.default_rng(0)
    y = random.integers(120, size=3000)
    X = (y + 0.2 * random.normal(size=3000))[:, None]
    fitted = bspmine.GradientBoostingClassifier(5, max_leaf_nodes=4, min_samples_leaf=5).fit(X, y)
    assert (np.diff(fitted.train_score_) < 0).all()
    assert fitted.model_.trees.value.max() == 1
    assert fitted.score(X, y) > 0.8


def test_a_job_that_cannot_learn_says_so():
    with pytest.raises(bspmine.InputError, match="has diverged"):
        boost(mixed(100, 0), trees=1000, learning_rate=9.9)
    with pytest.warns(bspmine.InputWarning, match="the loss has risen"):
        boost(mixed(100, 0), learning_rate=3)
    with pytest.warns(bspmine.InputWarning, match="no tree can split 39 rows into leaves of 20"):
        boost(mixed(39))


def test_the_logarithm():
    numbers = np.exp(np.random.default_rng(0).uniform(-700, 700, 500))
    np.testing.assert_allclose([log_of(number) for number in numbers], np.log(numbers), rtol=0, atol=3e-11)
