"""The RBF network's strategies take the same steps, and cost what their formulas say."""

from functools import cache

import pytest

from bspmine.algorithms import FAMILIES
from bspmine.algorithms.neural.rbf import RBF, initialisation
from bspmine.algorithms.neural.rbf.counts import MEANINGS
from bspmine.preprocessing import batches
from bspmine.runtime import run
from tests.algorithms.neural.test_rbf_training import settings_of, train
from tests.algorithms.neural.ways import CRAMPED, assert_agree, table_of
from tests.algorithms.trees.ways import own_rows
from tests.choosing import auto_choice
from tests.formula_check import assert_stated_gives_trace

PROBLEMS = {
    "classes": (table_of(), {"early_stopping": True, "weight_decay": 0.01}),
    "regression": (table_of(classes=0), {"optimizer": "sgd", "centres": 23}),
    "a full batch": (table_of(300, classes=6), {"batch_size": "full", "centres": 1}),
    "more ranks than rows": (table_of(5, gaps=False), {"batch_size": 2, "centres": 9}),
}


@cache
def alone(problem):
    table, options = PROBLEMS[problem]
    return train(table, **options).result


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize("strategy", ["exemplar", "neuron"])
def test_the_same_weights(strategy, ranks):
    for problem, (table, options) in PROBLEMS.items():
        assert_agree(train(table, strategy, ranks, **options).result, alone(problem))


@pytest.mark.parametrize("options", [{"exchange": "total"}, {"reproducible": True}])
def test_exemplar_s_own_options_give_the_same_weights(options):
    table, usual = PROBLEMS["classes"]
    assert_agree(train(table, "exemplar", 3, **usual, **options).result, alone("classes"))


@pytest.mark.parametrize(
    ("strategy", "options", "answers"),
    [("exemplar", {"reproducible": True}, 1), ("restarts", {"restarts": 3}, 1), ("exemplar", {}, 4)],
)
def test_the_same_bits(strategy, options, answers):
    table = table_of(700)
    options = {"dtype": "float32", "validation": 0.2, "batch_size": 150, "centres": 21, **options}
    models = [train(table, strategy, ranks, **options).result for ranks in (1, 2, 3, 7)]
    assert len({each.weights.tobytes() + each.history["loss"].tobytes() for each in models}) == answers


def test_kmeans_takes_the_same_sample_from_all_over_the_table_at_any_rank_count(monkeypatch):
    monkeypatch.setattr(initialisation, "MIN_SAMPLE_ROWS", 60)
    monkeypatch.setattr(initialisation, "SAMPLE_ROWS_PER_CENTRE", 1)
    monkeypatch.setattr(initialisation, "_CHUNK_ROWS", 16)
    one, many = (train(table_of(), "exemplar", ranks, reproducible=True) for ranks in (1, 3))
    assert one.result.weights.tobytes() == many.result.weights.tobytes()
    own = many.trace.work("bin_exactly", "values")
    assert (one.trace.work("bin_exactly", "values"), sum(own), min(own) > 0) == ([60], 60, True)


def test_more_starts_find_a_lower_validation_loss():
    losses = [train(table_of(), "restarts", 2, restarts=n).result.losses["validation loss"] for n in (1, 9)]
    assert train(table_of(), validation=0.1).result.losses["validation loss"] == losses[0] > losses[1]


def test_a_rank_has_only_its_own_neurons_and_rows():
    outcome = train(table_of(300, gaps=False), "neuron", 3, centres=31, epochs=1, batch_size="full")
    assert outcome.trace.work("step_weights", "weights") == [11 * 11 + 3, 10 * 11, 10 * 11]
    assert outcome.trace.work("lift_rows", "rows") == [100, 100, 100]


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("neuron", {}),
        ("restarts", {"restarts": 2}),
        ("exemplar", {"batch_size": "full"}),
        ("exemplar", {"reproducible": True}),
    ],
)
def test_rows_that_stream_from_disk_give_the_same_weights(monkeypatch, strategy, options):
    monkeypatch.setattr(batches, "WINDOW_VALUES", 2**12)
    table = table_of(5003)
    options = {"epochs": 2, "batch_size": 128, **options}
    streamed = train(table, strategy, 2, CRAMPED, **options)
    held = train(table, strategy, 2, **options)
    assert min(streamed.trace.work("await_block", "bytes")) > 8 * 2000 * 7 * 8
    assert_agree(streamed.result, held.result, 0 if "reproducible" in options else 1e-9)


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize(
    ("strategy", "problem", "options"),
    [
        *((name, "classes", {}) for name in ("exemplar", "neuron", "restarts")),
        ("exemplar", "regression", {"exchange": "total", "dtype": "float32"}),
        ("exemplar", "a full batch", {"reproducible": True}),
        ("neuron", "more ranks than rows", {"dtype": "float32"}),
    ],
)
def test_the_formula_gives_the_trace(strategy, problem, options, ranks):
    table, usual = PROBLEMS[problem]
    chosen = RBF.strategies_named(strategy)[0]
    settings = settings_of(**usual | options)
    counts = assert_stated_gives_trace(RBF, chosen, lambda w: own_rows(w, table), settings, ranks)
    assert counts.keys() - {*"psuG", "shares"} <= MEANINGS.keys()


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({"centres": 128, "batch_size": 256}, "exemplar"),
        ({"centres": 8000, "batch_size": 64}, "neuron"),
        ({"centres": 8000, "batch_size": 64, "reproducible": True}, "exemplar"),
    ],
)
def test_auto_splits_the_neurons_only_if_they_are_many(options, chosen):
    assert run(auto_choice, FAMILIES["rbf"], table_of(10_000), settings_of(**options), n_ranks=2).result[0] == chosen
