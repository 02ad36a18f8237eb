"""Every strategy takes the same steps, and costs what its formula says."""

from functools import cache

import pytest

from bspmine.algorithms.neural.mlp import MLP, memory
from bspmine.algorithms.neural.mlp.counts import MEANINGS
from bspmine.errors import StoppedError
from bspmine.preprocessing import batches
from bspmine.runtime.checkpoints import Checkpoints
from tests.algorithms.neural.ways import CRAMPED, SAME_STEPS, assert_agree, settings_of, table_of, train
from tests.algorithms.trees.ways import own_rows
from tests.formula_check import assert_stated_gives_trace

PROBLEMS = {
    "classes": (table_of(), {"early_stopping": True, "weight_decay": 0.01}),
    "regression": (table_of(classes=0), {"optimizer": "sgd", "activation": "tanh", "hidden": (2, 5, 3)}),
    "a full batch": (table_of(), {"batch_size": "full", "activation": "sigmoid", "hidden": "none"}),
    "more ranks than rows": (table_of(5, gaps=False), {"batch_size": 2}),
}


@cache
def alone(problem):
    table, options = PROBLEMS[problem]
    return train(table, **options).result


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize("strategy", SAME_STEPS)
def test_the_same_weights(strategy, ranks):
    for problem, (table, options) in PROBLEMS.items():
        assert_agree(train(table, strategy, ranks, **options).result, alone(problem))


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("exemplar", {"exchange": "total"}),
        ("exemplar", {"reproducible": True}),
        ("layer", {"micro_batches": 1}),
        ("layer", {"micro_batches": 100}),
    ],
)
def test_a_strategys_own_options_give_the_same_weights(strategy, options):
    table, usual = PROBLEMS["classes"]
    assert_agree(train(table, strategy, 3, **usual, **options).result, alone("classes"))


@pytest.mark.parametrize("batch_size", [150, "full"])
@pytest.mark.parametrize(("strategy", "options"), [("exemplar", {"reproducible": True}), ("restarts", {"restarts": 3})])
def test_the_same_bits(strategy, options, batch_size):
    table = table_of(700)
    found = set()
    for ranks in (1, 2, 3, 7):
        model = train(table, strategy, ranks, dtype="float32", validation=0.2, batch_size=batch_size, **options).result
        found.add(b"".join(each.tobytes() for each in (model.weights, *model.history.series.values())))
    assert len(found) == 1


def test_without_reproducible_the_last_bits_differ():
    assert len({train(table_of(700), ranks=p, dtype="float32").result.weights.tobytes() for p in (1, 2)}) == 2


def test_more_starts_find_a_lower_validation_loss():
    losses = [train(table_of(), "restarts", 2, seed=1, restarts=n).result.losses["validation loss"] for n in (1, 2, 9)]
    assert losses[0] == train(table_of(), seed=1, validation=0.1).result.losses["validation loss"]
    assert losses[0] >= losses[1] >= losses[2] < losses[0]


@pytest.mark.parametrize("strategy", SAME_STEPS[1:])
def test_a_rank_steps_only_its_own_weights(strategy):
    outcome = train(table_of(), strategy, 3, hidden=(30, 8, 30), epochs=1, batch_size="full")
    own = outcome.trace.work("step_weights", "weights")
    assert sum(own) == len(outcome.result.weights) > 2 * max(own)


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        *((name, {}) for name in (*SAME_STEPS[:3], "restarts")),
        ("exemplar", {"batch_size": "full"}),
        ("exemplar", {"batch_size": "full", "reproducible": True}),
    ],
)
def test_rows_that_stream_from_disk_give_the_same_weights(monkeypatch, strategy, options):
    monkeypatch.setattr(batches, "WINDOW_VALUES", 2**12)
    monkeypatch.setattr(memory, "_MIN_SMALL_TILE_ROWS", 64)
    monkeypatch.setattr(memory, "_SMALL_TILE_BYTES", 0)
    table = table_of(5003)
    options = {"epochs": 2, "batch_size": 128, **options}
    if strategy == "restarts":
        options["restarts"] = 2
    streamed = train(table, strategy, 2, CRAMPED, **options)
    held = train(table, strategy, 2, **options)
    assert min(streamed.trace.work("await_block", "bytes")) > 2 * 8 * 2000 * 8
    assert_agree(streamed.result, held.result, 0 if "reproducible" in options else 1e-9)


@pytest.mark.parametrize("strategy", [*SAME_STEPS, "restarts"])
def test_a_run_resumes_at_another_rank_count(tmp_path, strategy):
    table, options = PROBLEMS["classes"]
    options = {**options, "epochs": 5, **({"restarts": 4} if strategy == "restarts" else {})}

    class Interrupted(Checkpoints):
        def save(self, world, state, steps):
            super().save(world, state, steps)
            if steps == 2:
                raise StoppedError

    with pytest.raises(StoppedError):
        train(table, strategy, 5, checkpoints=Interrupted(tmp_path / "saved.npz", "the job", 0), **options)
    resumed = train(table, strategy, 3, checkpoints=Checkpoints(tmp_path / "saved.npz", "the job"), **options)
    assert_agree(resumed.result, train(table, strategy, **options).result)
    assert resumed.trace.by_label()["losses"][0].supersteps == 3


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize(
    ("strategy", "problem", "options"),
    [
        *((name, "classes", {}) for name in (*SAME_STEPS, "restarts")),
        ("exemplar", "regression", {"exchange": "total", "dtype": "float32"}),
        ("exemplar", "a full batch", {"reproducible": True}),
        ("layer", "regression", {"micro_batches": 3, "dtype": "float32"}),
        ("layer", "more ranks than rows", {}),
        ("neuron", "more ranks than rows", {"dtype": "float32"}),
        ("column", "a full batch", {}),
        ("restarts", "classes", {"epochs": 40, "patience": 1, "restarts": 5}),
    ],
)
def test_the_formula_gives_the_trace(strategy, problem, options, ranks):
    table, usual = PROBLEMS[problem]
    chosen = MLP.strategies_named(strategy)[0]
    settings = settings_of(**usual | options)
    # Here each superstep waits for another rank, so the formula's work is that of no one rank.
    tolerance = 0.5 if strategy in ("layer", "neuron") and ranks > 1 else 0.1
    counts = assert_stated_gives_trace(MLP, chosen, lambda w: own_rows(w, table), settings, ranks, tolerance=tolerance)
    assert counts.keys() - {*"psuG", "shares"} <= MEANINGS.keys()
