"""Scores, against exact arithmetic and scikit-learn."""

import json
import math
import tracemalloc
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import rankdata
from sklearn import metrics as oracle
from sklearn.dummy import DummyClassifier
from sklearn.metrics import confusion_matrix, log_loss, precision_recall_fscore_support, roc_auc_score, roc_curve

from bspmine import metrics
from bspmine.data.layout import Layout
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import run


def score(truth, outputs_of, classes, ranks):
    def program(world):
        table = replace(from_numbers(truth[:, None]), bounds=Layout.even(world.size).boundaries(len(truth)))
        start, stop = table.local_range(world.rank)
        outputs = ((first, outputs_of(slice(first, min(first + 97, stop)))) for first in range(start, stop, 97))
        return metrics.scored(world, table, outputs, classes, {})

    return run(program, n_ranks=ranks).result


NOISE = np.random.default_rng(0).normal(size=(2, 500))
TARGETS = {
    "ordinary": (NOISE[0], 0.1),
    "far from zero": (1e15 + NOISE[0], 0.5),
    "one outlier": (np.append(1e12, NOISE[0, 1:]), 1e-6),
    "squares past the floats": (1e200 * NOISE[0], 1e199),
    "squares below the floats": (1e-200 * NOISE[0], 1e-201),
    "two rows": (np.array([1.0, 2.0]), 0.1),
}


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize(("truth", "error"), TARGETS.values(), ids=TARGETS)
def test_regression_is_scored_as_exact_arithmetic_does(truth, error, ranks):
    predicted = truth + error * NOISE[1, : len(truth)]
    exact = list(map(Fraction, truth))
    errors = [Fraction(each) - true for each, true in zip(predicted, exact, strict=True)]
    mean, squares, unit = sum(exact) / len(exact), sum(each**2 for each in errors), Fraction(error)
    expected = {
        "rows": len(exact),
        "rmse": error * math.sqrt(squares / len(exact) / unit**2),
        "mae": float(sum(map(abs, errors)) / len(exact)),
        "r2": float(1 - squares / sum((each - mean) ** 2 for each in exact)),
    }
    found = score(truth, lambda rows: predicted[rows, None], None, ranks)
    assert found == score(truth, lambda rows: predicted[rows, None], None, 7)
    assert found.pop("baseline")["mean"] == float(mean)
    assert found == pytest.approx(expected, rel=1e-14, abs=0)


@pytest.mark.parametrize("value", [1e-323, -1e-323, 1.7e308, -1.7e308])
def test_the_sums_of_the_least_and_the_largest_floats_reach_all_ranks_whole(value):
    truth = np.tile([value, 0], 250)
    found = score(truth, lambda rows: truth[::-1][rows, None], None, 5)
    assert found.pop("baseline")["rmse"] == pytest.approx(abs(value) / 2, rel=1e-14, abs=0)
    assert found == pytest.approx({"rows": 500, "rmse": abs(value), "mae": abs(value), "r2": -3}, rel=1e-14, abs=0)


def test_a_constant_target_has_no_r2():
    assert score(np.full(500, 0.1), lambda rows: NOISE[0, rows, None], None, 3)["r2"] is None


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("n_classes", [3, 1500])
def test_classes_are_counted_and_only_the_first_unseen_labels_are_listed(warned, n_classes, ranks):
    random = np.random.default_rng(0)
    truth = random.permutation(np.append(random.integers(n_classes, size=2000), n_classes + np.arange(2500)))
    predicted = np.where(random.random(len(truth)) < 0.7, truth, 1) % n_classes
    classes = list(map(str, range(n_classes)))
    found = score(truth.astype(float), lambda rows: predicted[rows, None] == np.arange(n_classes), classes, ranks)
    known = truth < n_classes
    assert found["accuracy"] == np.mean(truth[known] == predicted[known])
    assert found["confusion"] == (confusion_matrix(truth[known], predicted[known]).tolist() if n_classes == 3 else None)
    assert found["unseen_labels"] == {str(n_classes + number): 1 for number in range(1000)}
    assert "on 2,000 rows; 2,500 more have labels" in metrics.lines("test", found)[0]
    assert "2,500 rows are not scored" in warned.text


def classified(truth, probabilities, ranks=1):
    classes = list(map(str, range(probabilities.shape[1])))
    return score(truth.astype(float), lambda rows: probabilities[rows], classes, ranks)


def drawn_classes(n_rows, n_classes, spread=1.5):
    """Return classes of unequal frequency, and probabilities that tell something about them."""
    random = np.random.default_rng(n_classes)
    truth = np.append(np.arange(n_classes), (n_classes * random.random(n_rows - n_classes) ** 2).astype(int))
    logits = random.normal(size=(n_rows, n_classes))
    logits[np.arange(n_rows), truth] += 1.5
    return truth, softmax(spread * logits, axis=1)


def as_scikit_learn_scores(truth, probabilities):
    precision, recall, _, _ = precision_recall_fscore_support(truth, probabilities.argmax(1), zero_division=np.nan)
    ranked = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return {
        "accuracy": oracle.accuracy_score(truth, probabilities.argmax(1)),
        "auc": roc_auc_score(truth, ranked, multi_class="ovr"),
        "log_loss": log_loss(truth, probabilities),
        "precision": [None if np.isnan(value) else value for value in precision],
        "recall": recall.tolist(),
    }


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 26])
def test_a_classifier_and_its_baseline_score_as_in_scikit_learn(n_classes, has_ties):
    truth, probabilities = drawn_classes(2000, n_classes)
    if has_ties:  # These are the votes of eight trees, so some true classes get none.
        probabilities = np.random.default_rng(0).multinomial(8, probabilities) / 8
    found = classified(truth, probabilities, ranks=3)
    assert found == classified(truth, probabilities) == json.loads(json.dumps(found, allow_nan=False))
    assert found["auc_error"] == 0

    constant = DummyClassifier().fit(probabilities, truth).predict_proba(probabilities)
    for measures, outputs in (found, probabilities), (found["baseline"], constant):
        for name, expected in as_scikit_learn_scores(truth, outputs).items():
            assert measures[name] == pytest.approx(expected, abs=1e-8), name
    assert found["baseline"]["class"] == "0"


SCALES = {
    "ordinary": expit,
    "near 0": lambda logits: 1e-200 * np.exp(logits),
    "near 1": lambda logits: 1 - 1e-9 * expit(-logits),
    "near both": lambda logits: expit(12 * logits),
    "narrow": lambda logits: 0.3 + 1e-5 * logits,
}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_the_auc_of_more_probabilities_than_bins_is_within_its_small_bound(scale):
    random = np.random.default_rng(0)
    truth = random.random(60_000) < 0.2
    positive = scale(random.normal(size=len(truth)) + truth - 1)
    probabilities = np.column_stack([1 - positive, positive])
    found = classified(truth, probabilities)
    assert abs(found["auc"] - roc_auc_score(truth, positive)) <= found["auc_error"] < 1e-4
    order = positive.argsort()  # Each rank then has a range of its own, which needs fewer bins than all do.
    assert found == classified(truth[order], probabilities[order], ranks=3)


@pytest.mark.parametrize("digits", [1, 12])
def test_the_curve_has_few_points_and_they_lie_on_scikit_learn_s(digits):
    truth, probabilities = drawn_classes(3000, 2)
    probabilities = probabilities.round(digits)
    probabilities[probabilities[:, 1] < 0.3] = 1, 0
    found = classified(truth, probabilities, ranks=2)
    points = np.column_stack(roc_curve(truth, probabilities[:, 1], drop_intermediate=False)[:2]).round(6).tolist()
    assert len(found["roc"]) <= 100
    assert [point for point in points if point in found["roc"]] == found["roc"]
    assert (found["roc"][0], found["roc"][-1]) == ([0, 0], [1, 1])
    assert oracle.auc(*np.transpose(found["roc"])) == pytest.approx(found["auc"], abs=1e-3)


def test_thousands_of_classes_are_ranked_in_bounded_memory():
    truth, probabilities = drawn_classes(3000, 2000)
    tracemalloc.start()
    found = classified(truth, probabilities)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < probabilities.nbytes / 2
    ranks = rankdata(probabilities, axis=0)[np.arange(len(truth)), truth]
    positives = np.bincount(truth)
    areas = (np.bincount(truth, ranks) - positives * (positives + 1) / 2) / (positives * (len(truth) - positives))
    assert abs(found["auc"] - areas.mean()) <= found["auc_error"] < 0.02
    assert " ± " in metrics.lines("test", found)[0]


def test_what_the_rows_do_not_define_is_none():
    probabilities = np.array([[0.6, 0.3, 0.1], [0.2, 0.7, 0.1], [0.5, 0.4, 0.1], [np.nan] * 3])
    found = classified(np.array([0, 1, 1, 2]), probabilities, ranks=6)
    assert (found["auc"], found["precision"], found["recall"]) == (1, [0.5, 1, None], [1, 0.5, None])
    assert metrics.lines("test", found) == [
        "test: accuracy 66.67% on 3 rows; AUC 1.0000, log loss 0.5946",
        "  always '1': accuracy 66.67%; AUC 0.5000, log loss 0.6365",
        "  true \\ predicted      0       1  2  recall",
        "                 0      1       0  0  100.0%",
        "                 1      1       1  0   50.0%",
        "                 2      0       0  0       -",
        "         precision  50.0%  100.0%  -",
    ]
    of_one_class = classified(np.array([1, 1, 1, 0]), probabilities[:, :2])
    assert (of_one_class["auc"], of_one_class["baseline"]["auc"], "roc" in of_one_class) == (None, None, False)
    assert metrics.lines("test", classified(np.full(4, np.nan), probabilities)) == ["test: no row can be scored"]


def test_the_baseline_of_a_regression_is_the_mean_of_the_scored_rows():
    truth = np.exp(NOISE[0])
    predicted = np.where(NOISE[1] > 0, truth + 1, np.nan)
    scored = truth[NOISE[1] > 0]
    constant = np.full(len(scored), scored.mean())
    expected = {
        "mean": scored.mean(),
        "rmse": oracle.root_mean_squared_error(scored, constant),
        "mae": oracle.mean_absolute_error(scored, constant),
        "r2": 0,
    }
    assert score(truth, lambda rows: predicted[rows, None], None, 3)["baseline"] == pytest.approx(expected)


def test_scores_that_earlier_versions_stored_are_printed():
    of_classes = {"rows": 4, "accuracy": 0.75, "classes": ["a", "b"], "confusion": [[2, 0], [1, 1]]}
    assert [line.split() for line in metrics.lines("test", of_classes)[2:]] == [["a", "2", "0"], ["b", "1", "1"]]
    of_numbers = {"rows": 4, "rmse": 2.0, "mae": 1.0, "r2": 0.5}
    assert metrics.lines("test", of_numbers) == ["test: RMSE 2, MAE 1, R² 0.5000 on 4 rows"]
