"""Many classes, categories and columns: the subsets that are found, the work, and the memory."""

import copy
import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numba.core.dispatcher import Dispatcher

import bspmine
from bspmine.algorithms.trees import limits, tiling
from bspmine.algorithms.trees.kernels import category_orders, subsets
from bspmine.algorithms.trees.model_reader import open_model
from bspmine.algorithms.trees.settings import ForestSettings, SingleTreeSettings
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.files import Document
from tests.algorithms.trees.ways import PROBLEMS, as_bytes, cramped, grow, job, mixed, own_rows
from tests.formula_check import assert_stated_gives_trace


def table_of(values, labels, categories=0):
    """Return a table whose target is classes, and whose first column has so many `categories`."""
    table = replace(from_numbers(np.column_stack([values, labels]).astype(float)), has_target=True)
    table.columns[-1].categories = [f"c{label}" for label in range(labels.max() + 1)]
    if categories:
        table.columns[0].categories = [f"k{code}" for code in range(categories)]
    return table


def test_groups_of_many_classes_are_parted_though_no_one_class_shows_them():
    random = np.random.default_rng(0)
    is_odd = random.permutation(600) % 2
    codes = random.integers(600, size=20_000)
    labels = 2 * random.integers(100, size=len(codes)) + is_odd[codes]
    (tree,) = grow(table_of(codes, labels, 600), max_depth=1).result.trees
    assert len(set(is_odd[tree.listed])) == 1
    assert len(tree.listed) == 300


def test_among_many_classes_the_categories_of_a_heavy_one_are_found():
    random = np.random.default_rng(0)
    codes = random.integers(50, size=5000)
    labels = np.where(codes % 10 == 3, 77, random.integers(70, size=len(codes)))
    (tree,) = grow(table_of(codes, labels, 50), max_depth=1).result.trees
    assert tree.listed.tolist() == [3, 13, 23, 33, 43]


def test_the_work_of_a_split_by_categories_is_at_most_linear_in_the_classes(monkeypatch):
    """The search runs as plain Python here, with a score that counts the sums which it is given."""
    counted = []
    modules = {module.__name__: module for module in (subsets, category_orders)}
    for module in modules.values():
        for name, function in vars(module).items():
            if isinstance(function, Dispatcher) and function.__module__ in modules:
                monkeypatch.setattr(module, name, function.py_func)
    monkeypatch.setattr(subsets, "split_score", lambda rule, factors, left, total: counted.append(len(left)) or 0.0)
    monkeypatch.setattr(category_orders, "POWER_ITERATIONS", 1)
    work = []
    for classes in (40, 400):
        counted.clear()
        rows = np.arange(800)
        grow(table_of(rows % 23, rows % classes, 23), max_depth=1)
        work.append(sum(counted))
    assert 0 < work[1] <= 10 * work[0]


@pytest.mark.parametrize("classes", [2, 3])
def test_hundreds_of_thousands_of_categories(classes):
    random = np.random.default_rng(0)
    label_of = random.integers(classes, size=140_000)
    codes = np.arange(280_000) % len(label_of)
    table = table_of(codes, label_of[codes], len(label_of))
    model = grow(table).result
    found = np.concatenate([shares.argmax(axis=1) for _, shares in model.outputs(table, 0, table.rows)])
    assert (model.n_nodes, found.tolist()) == (2 * classes - 1, label_of[codes].tolist())


@pytest.fixture
def small_batches(monkeypatch):
    """Give a budget under which lists come in blocks of four, and are searched a few nodes at a time."""
    monkeypatch.setattr(tiling, "MIN_BLOCK_LISTS", 4)
    monkeypatch.setattr(tiling, "BLOCK_ROW_BYTES", 2**30)
    monkeypatch.setattr(limits, "BATCH_DIVISOR", 10_000)
    with cramped() as budget:
        yield budget


@pytest.mark.parametrize("problem", PROBLEMS)
def test_blocks_and_batches_give_the_same_bytes(problem, small_batches):
    target, options = PROBLEMS[problem]
    table, options = mixed(target, 600), options | {"max_depth": 6}
    expected = grow(table, **options)
    for strategy, ranks in (("rows", 1), ("rows", 3), ("attributes", 2), ("subtree", 3)):
        outcome = grow(table, strategy, ranks, small_batches, **options)
        assert as_bytes(outcome) == as_bytes(expected)
        assert strategy != "rows" or outcome.trace.by_label()["categories"][0].supersteps > 2 * outcome.result.depth
    forests = grow(table, "trees", 2, small_batches, trees=2, **options), grow(table, "trees", trees=2, **options)
    assert as_bytes(forests[0]) == as_bytes(forests[1])


@pytest.mark.parametrize("strategy", ["rows", "attributes", "subtree"])
def test_the_formula_counts_blocks_and_batches(strategy, small_batches):
    family, chosen, settings = job(strategy, {"max_depth": 4})

    def read(world):
        return own_rows(world, mixed("amount", 600))

    assert_stated_gives_trace(family, chosen, read, settings, 3, budget=small_batches)


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def shaped(name):
    random = np.random.default_rng(0)
    if name == "columns":
        return table_of(random.random((1500, 600)), random.integers(2, size=1500)), {}
    if name == "classes by columns":
        values = np.where(random.random((2000, 60)) < 0.05, np.nan, random.integers(4, size=(2000, 60)))
        return table_of(values, random.integers(400, size=2000)), {"max_depth": 5}
    codes = random.integers(2000, size=20_000)
    labels = 50 * (codes % 20) + random.integers(50, size=len(codes))
    return table_of(codes, labels, 2000), {"max_depth": 4}


@pytest.mark.parametrize("name", ["columns", "classes by columns", "classes by categories"])
def test_training_keeps_to_its_budget(name):
    table, options = shaped(name)
    budget = MemoryBudget(8 * 2**20, limit=2**30)
    assert peak_of(lambda: grow(table, "rows", 1, budget, **options)) < budget.bytes


def test_the_sums_of_a_column_that_cannot_fit_are_refused_and_the_remedy_works():
    table, options = shaped("classes by categories")
    with pytest.raises(bspmine.InputError, match=r"one column's categories.*give 2\.4 MiB more"):
        grow(table, budget=MemoryBudget(4 * 2**20, limit=2**30), **options)
    assert grow(table, budget=MemoryBudget(int(6.5 * 2**20), limit=2**30), **options).result.depth == 4


@pytest.mark.slow
def test_outputs_and_the_file_of_many_classes_take_a_few_megabytes(tmp_path):
    labels = np.arange(20_000) % 1000
    table = table_of(labels, labels)
    model = grow(table).result
    assert model.trees[0].sums.nbytes > 15 * 2**20
    assert peak_of(lambda: [len(found) for _, found in model.outputs(table, 0, table.rows)]) < 6 * 2**20
    assert peak_of(lambda: (model.save(tmp_path / "model.json"), model.importances, copy.copy(model))) < 6 * 2**20
    assert peak_of(lambda: (model.to_text(), model.to_sql(), model.to_svg())) < 8 * 2**20
    assert peak_of(lambda: open_model(tmp_path / "model.json")) < 1.3 * model.trees[0].sums.nbytes


def test_a_forest_opens_in_little_more_than_its_own_size(tmp_path):
    model = grow(mixed("amount"), trees=30).result
    model.save(tmp_path / "model.json")
    own_size = sum(array.nbytes for tree in model.trees for array in tree)
    assert peak_of(lambda: open_model(tmp_path / "model.json")) < 1.4 * own_size + 2**20


def test_predicting_classes_does_not_hold_all_of_their_shares():
    values = np.arange(20_000)[:, None] % 500
    fit = bspmine.DecisionTreeClassifier(max_depth=2).fit(values, values[:, 0])
    assert peak_of(lambda: (fit.predict(values), fit.model_.predict(values))) < 10 * 2**20


@pytest.mark.parametrize(
    ("strategy", "options"),
    [("rows", {}), ("rows", {"class_weight": "balanced"}), ("rows", {"prune": "mdl"}), ("trees", {"trees": 4})],
)
def test_a_model_of_many_classes_is_refused_only_near_the_memory_that_it_takes(strategy, options):
    random = np.random.default_rng(0)
    table = table_of(random.random(1500), random.permutation(1500) % 500)
    whole = grow(table, strategy, **options | {"prune": "none"}).result
    own_size = sum(tree.sums.nbytes for tree in whole.trees)
    budget = MemoryBudget(3 * own_size, limit=2**30)
    assert peak_of(lambda: grow(table, strategy, 1, budget, **options)) < budget.bytes
    with pytest.raises(bspmine.InputError, match="no longer fits"):
        grow(table, strategy, 1, MemoryBudget(own_size, limit=2**30), **options)


def test_a_confusion_matrix_is_written_without_being_held_as_text(tmp_path):
    @dataclass
    class Scores(Document):
        KIND = "scores"
        confusion: list[list[int]]

    scores = Scores([[0] * 200] * 200)
    assert peak_of(lambda: scores.save(tmp_path / "run.json")) < 24 * 200**2


def test_chunks_of_outputs_leave_out_the_right_rows(monkeypatch):
    frame = mixed("five", 300).to_pandas()
    estimator = bspmine.RandomForestClassifier(20, oob_score=True)
    expected = pd.DataFrame(estimator.fit(frame.iloc[:, :-1], frame.target).oob_decision_function_)
    monkeypatch.setattr("bspmine.algorithms.trees.fitted.CHUNK_OUTPUTS", 35)
    assert expected.equals(pd.DataFrame(estimator.fit(frame.iloc[:, :-1], frame.target).oob_decision_function_))


def test_too_many_trees_are_refused_and_any_bound_is_taken():
    for parse, name in ((ForestSettings.parse, "trees"), (SingleTreeSettings.parse, "restarts")):
        assert getattr(parse(**{name: 100_000}), name) == 100_000
        with pytest.raises(bspmine.InputError, match=f"--{name} must be a whole number from 1 to 100,000"):
            parse(**{name: 100_001})
    huge = dict.fromkeys(["max_depth", "window", "max_features"], 10**18)
    assert as_bytes(grow(mixed("two", 50), **huge)) == as_bytes(grow(mixed("two", 50)))
