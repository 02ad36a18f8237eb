"""A holdout by time or by group, against a cut that pandas makes of the whole table."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.tabular.targets import in_training
from bspmine.data.layout import Layout
from bspmine.data.tables.holdout.cutting import RowKeys
from bspmine.data.tables.holdout.keys import time_keys
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sample import shard_of
from bspmine.errors import InputError
from bspmine.execution.jobs import Job
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.tabular.scored_jobs import scored_model
from tests.prediction.drawn_jobs import small_machine
from tests.support import command, record, refusal, succeeds

ROWS = 600


def visits():
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS).round(3)
    return pd.DataFrame(
        {
            "x": x,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 40, ROWS), "D"),
            "shop": random.choice([f"shop {number}" for number in range(30)], ROWS),
            "account": random.integers(0, 50, ROWS),
            "customer": [f"c{number}" for number in random.integers(0, 700, ROWS)],  # These are taken for ids.
            "y": np.where(x + random.normal(size=ROWS) > 0, "yes", "no"),
        }
    )


VISITS = visits()
LATEST = (VISITS.day >= min(VISITS.day, key=lambda day: abs((VISITS.day >= day).mean() - 0.25))).to_numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holdout")
    VISITS.to_csv(folder / "visits.csv", index=False)
    VISITS.to_parquet(folder / "visits.parquet", row_group_size=250)
    VISITS[~LATEST].to_csv(folder / "earlier.csv", index=False)
    VISITS[LATEST].to_csv(folder / "latest.csv", index=False)
    return folder


def held_out(path, ranks=1, layout=None, budget=None, **options):
    """Return a flag for each row, as the last rank sees them all."""
    job = Job.of(FAMILIES["tree"], path, **{"target": "y", "holdout": 0.25, **options})
    source = job.open()

    def program(world):
        world.budget = budget or world.budget
        table = read_share(world, source, layout)
        return world.broadcast(in_training(job.settings, table, 0, table.rows), world.size - 1, label="flags") == 0

    return run(program, n_ranks=ranks).result


def written(tmp_path, frame, **how):
    frame.to_csv(tmp_path / "table.csv", **{"index": False, **how})
    return tmp_path / "table.csv"


@given(
    st.lists(st.sampled_from([-1e300, -2, -0.0, 0.0, 5e-324, 1, 1 + 2**-52, np.nan]) | st.floats(-9, 9), min_size=1),
    st.integers(1, 99),
    st.sampled_from([1, 3]),
)
def test_the_cut_is_the_nearest_that_keeps_ties_together(values, percent, ranks):
    times = np.array(values, float)
    fraction = Fraction(percent, 100)

    def program(world):
        table = shard_of(from_numbers(times[:, None]), world.rank, world.size)
        keys = RowKeys(world, table, time_keys(table, 0, world.rank))
        cut = keys.cut(fraction)
        return cut and np.unpackbits(keys.bits_from(cut), count=len(times)).tolist()

    known = times[~np.isnan(times)]
    wanted = fraction * len(known)
    nearest = min(np.unique(known)[1:], key=lambda time: abs(int((known >= time).sum()) - wanted), default=None)
    assert run(program, n_ranks=ranks).result == (None if nearest is None else (times >= nearest).tolist())


@pytest.mark.parametrize("ignore", [[], ["day"]])
@pytest.mark.parametrize(("file", "ranks"), [("visits.csv", 1), ("visits.csv", 3), ("visits.parquet", 5)])
def test_the_latest_rows_are_held_out_whether_or_not_the_time_is_an_attribute(folder, warned, file, ranks, ignore):
    assert held_out(folder / file, ranks, holdout_latest="Day", ignore=ignore).tolist() == LATEST.tolist()


@pytest.mark.parametrize("column", ["shop", "account", "customer"])
def test_a_group_is_on_one_side_and_on_the_same_one_however_it_is_read(folder, warned, column):
    flags = held_out(folder / "visits.csv", holdout_by=column)
    assert pd.Series(flags).groupby(VISITS[column]).nunique().max() == 1
    assert abs(flags.sum() - ROWS / 4) <= VISITS[column].value_counts().max() / 2
    assert (flags != held_out(folder / "visits.csv", holdout_by=column, seed=1)).any()

    ways = [
        {"ranks": 3, "layout": Layout([5, 0, 2])},
        {"ranks": 2, "ignore": [column]},
        {"categorical": [column]},
        {"budget": MemoryBudget(2**24, limit=2**28)},
    ]
    for way in ways:
        for file in "visits.csv", "visits.parquet":
            assert held_out(folder / file, holdout_by=column, **way).tolist() == flags.tolist(), (file, way)


def test_keys_that_exceed_the_budget_go_to_a_scratch_file():
    times = np.random.default_rng(0).permutation(200_000).astype(float)

    def program(world):
        world.budget = MemoryBudget(2**23, limit=2**28)
        table = from_numbers(times[:, None])
        keys = RowKeys(world, table, time_keys(table, 0, 0))
        return np.unpackbits(keys.bits_from(keys.cut(Fraction(1, 4))))

    assert np.array_equal(run(program, n_ranks=1).result, times >= 150_000)


@pytest.mark.parametrize("ignore", [[], ["key"]])
@pytest.mark.parametrize("option", ["holdout_latest", "holdout_by"])
def test_rows_with_no_value_are_trained_on_and_spellings_of_a_number_agree(tmp_path, warned, option, ignore):
    keys = ["1", "", "2", "NA", "1.0", "-999.0", "2.0", "2"]
    path = written(tmp_path, pd.DataFrame({"x": range(8), "key": keys, "y": list("ab") * 4}))
    flags = held_out(path, ranks=11, holdout=0.5, ignore=ignore, missing=["NA", "-999"], **{option: "key"})
    assert np.flatnonzero(flags).tolist() in ([[2, 6, 7]] if option == "holdout_latest" else [[2, 6, 7], [0, 4]])
    assert "leaves 3 rows with no 'key' in training" in warned.text


def test_a_cut_far_from_the_fraction_is_warned_of(tmp_path, warned):
    path = written(tmp_path, pd.DataFrame({"year": [2023] * 30 + [2024] * 70, "y": list("ab") * 50}))
    assert held_out(path, holdout_latest="year").sum() == 70
    assert "70.0% of the rows are held out, not 25.0%" in warned.text


def test_the_time_may_be_an_index_a_folder_or_a_sparse_feature(tmp_path, warned):
    frame = VISITS[["x", "day", "y"]]
    as_index = written(tmp_path, frame.set_index("day").rename_axis(None), index=True, sep=";", decimal=",")
    assert held_out(as_index, 2, holdout_latest="1").tolist() == LATEST.tolist()

    frame.assign(day=frame.day.dt.date).to_parquet(tmp_path / "days", partition_cols=["day"])
    assert held_out(tmp_path / "days", 2, holdout_latest="day", ignore=["day"]).tolist() == sorted(LATEST)

    features = np.column_stack([frame.x, (frame.day - frame.day.min()).dt.days])
    dump_svmlight_file(features, frame.y == "yes", str(tmp_path / "days.svm"), zero_based=False)
    assert held_out(tmp_path / "days.svm", 2, target=None, holdout_latest="2").tolist() == LATEST.tolist()


QUICK = {
    "tree": {"max_depth": 4},
    "forest": {"trees": 3, "max_depth": 3},
    "boosting": {"trees": 2},
    "mlp": {"hidden": "3", "epochs": 2},
    "rbf": {"centres": 3, "epochs": 2},
    "ga": {"generations": 2},
    "kmeans": {"clusters": 2, "iterations": 2},
}
STRATEGIES = [(name, strategy.name) for name in QUICK for strategy in FAMILIES[name].strategies]


@pytest.mark.parametrize(("algorithm", "strategy"), STRATEGIES)
def test_no_strategy_learns_from_a_held_out_row(tmp_path, algorithm, strategy):
    """The model must not change when the held-out rows' targets do, or for k-means their values."""
    options = {"holdout": 0.25, "holdout_latest": "day", "ignore": ["day"], "strategy": strategy, **QUICK[algorithm]}
    frame = VISITS[["x", "day", "account", "y"]]
    changed = frame.assign(y=frame.y.mask(LATEST, "yes"))
    if algorithm == "kmeans":
        changed = frame.assign(x=frame.x.mask(LATEST, 100))
    outputs = []
    for rows in frame, changed:
        model = scored_model(algorithm, written(tmp_path, rows), ranks=2, target="y", **options)
        assert model.scores["holdout"]["rows"] == LATEST.sum()
        outputs.append(model.predict_proba(frame) if model.classes else model.encoded_centres)
    assert np.array_equal(*outputs)


def test_the_command_scores_as_on_a_table_that_is_cut_in_two_files(folder):
    job = "--target", "y", "--ignore", "day,customer,shop", "--max-depth", 3
    cut = "--holdout", "25%", "--holdout-latest", "day", "--memory", "400M"
    printed = succeeds(command("run", "tree", "visits.csv", *job, *cut, "--out", "cut", cwd=folder, ranks=3))
    succeeds(command("run", "tree", "earlier.csv", *job, "--test", "latest.csv", "--out", "files", cwd=folder))
    score = record(folder / "cut")["result"]["holdout"]
    described = score.pop("held_out")
    assert score == record(folder / "files")["result"]["test"]
    first_day = VISITS.day[LATEST].min().date()
    last_day = VISITS.day[~LATEST].max().date()
    assert described in [
        f"{LATEST.sum()} rows with 'day' {words}" for words in (f"from {first_day} on", f"after {last_day}")
    ]
    assert f"holding out {described}" in printed


REFUSED = {
    "has no column 'when'; give --holdout-latest as": {"holdout_latest": "when"},
    "'shop' holds categories such as 'shop 0'": {"holdout_latest": "shop"},
    "'customer' holds text, and --holdout-latest needs dates or numbers": {"holdout_latest": "customer"},
    "line 2 has 'shop .*where --holdout-latest": {"holdout_latest": "shop", "ignore": ["shop"]},
    "'same' has only one value, so it cannot divide the rows": {"holdout_by": "same"},
    "'none' has no values": {"holdout_by": "none", "ignore": ["none"]},
    "not both": {"holdout_by": "shop", "holdout_latest": "day"},
    "--holdout-by needs --holdout.*add --holdout 20%": {"holdout_by": "shop", "holdout": None},
    "give it in place of --test": {"holdout_by": "shop", "holdout": None, "test": "other.csv"},
}


@pytest.mark.parametrize(("message", "options"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_column_that_cannot_divide_the_rows_is_refused(tmp_path, warned, message, options):
    with pytest.raises(InputError, match=message):
        held_out(written(tmp_path, VISITS.assign(same="one", none=None)), ranks=2, **options)


def test_ranks_refuse_with_one_line(tmp_path):
    path = written(tmp_path, VISITS[["x", "y"]].assign(same=1))
    job = "run", "tree", path, "--target", "y", "--holdout", 0.2, "--holdout-by", "same", "--out", tmp_path / "run"
    assert "give --holdout-by another column" in refusal(command(*job, ranks=2))


def test_only_a_column_that_is_given_counts_in_a_checkpoint_s_identity():
    settings = FAMILIES["tree"].settings
    at_random = settings.parse(holdout=0.2, importance_rows=50).identity()
    assert not {"holdout_by", "holdout_latest", "importance_rows"} & at_random.keys()
    assert settings.parse(holdout=0.2, holdout_by="shop").identity() == at_random | {"holdout_by": "shop"}


@pytest.mark.parametrize("given_as", ["file", "frame", "made-up columns"])
def test_a_prediction_takes_the_options(folder, warned, given_as):
    data = VISITS if given_as == "frame" else folder / "visits.csv"
    job = {"target": "y", "ignore": ["day", "customer"], "max_depth": 2, "holdout": 0.25, "strategy": "rows"}
    job |= {"machine": small_machine(2**34, cores=2), "ranks": [1], "rows": 10**6}
    if given_as == "made-up columns":
        job["columns"] = 4
    assert bspmine.predict("tree", data, holdout_latest="day", **job).best.counts["n"] == 10**6
