import gzip
from dataclasses import replace

import numpy as np
import pytest

from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.baskets.read import read_share
from bspmine.data.baskets.sniff import open_source
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget

ROWS, SETTINGS = 400_000, AprioriSettings.parse(min_support="0.3%")
BUDGET = MemoryBudget(2**32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two halves that differ, so that a sample from the top alone would mislead."""
    folder = tmp_path_factory.mktemp("pilot")
    text = b"".join(QuestText(Quest(basket_size=size, seed=size)).rows(0, ROWS // 2) for size in (6, 14))
    (folder / "baskets.dat").write_bytes(text)
    (folder / "baskets.gz").write_bytes(gzip.compress(text, 1))
    return folder


def surveyed(path, settings, seed=0, strategies=APRIORI.strategies[:1]):
    return run(APRIORI.pilot, open_source(path), replace(settings, seed=seed), strategies, BUDGET).result


def true_counts(path, settings, strategy=APRIORI.strategies[0], ranks=1):
    def program(world):
        with world.phase("read"):
            share = read_share(world, open_source(path))
        return share, settings, strategy.load().program(world, share, settings)

    outcome = run(program, n_ranks=ranks)
    return APRIORI.true_counts(strategy.name, outcome.trace, *outcome.result)


def counts_of(estimate):
    return estimate.estimate_counts("count-distribution", 1, BUDGET).counts


def both(path, settings):
    return surveyed(path, settings), true_counts(path, settings)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", APRIORI.strategies, ids=lambda strategy: strategy.name)
def test_each_strategy_s_pilot_foresees_its_traffic_and_sizes_on_more_ranks(folder, strategy):
    path, formula = folder / "baskets.dat", strategy.load().cost(SETTINGS, None).algorithm
    estimated = surveyed(path, SETTINGS, strategies=[strategy]).estimate_counts(strategy.name, 4, BUDGET).counts
    true = true_counts(path, SETTINGS, strategy, ranks=4)
    assert formula.traffic({**estimated, "p": 4}) == pytest.approx(formula.traffic({**true, "p": 4}), rel=0.25)
    for symbol in {"c", "U_o", "N_g"} & true.keys():
        assert np.sum(estimated[symbol]) == pytest.approx(np.sum(true[symbol]), rel=0.35), symbol
    if "c_o" in true:  # The estimate counts whole rows, though a rank gets only the items that its classes need.
        assert true["c_o"] <= estimated["c_o"] <= 2 * true["c_o"]


@pytest.mark.parametrize(("name", "most_read"), [("baskets.dat", ROWS // 10), ("baskets.gz", ROWS)])
def test_a_tenth_of_the_rows_gives_the_counts(folder, name, most_read):
    estimate, truth = both(folder / name, SETTINGS)
    assert estimate.pilot.rows_mined <= ROWS // 10
    assert estimate.pilot.rows_mined <= estimate.pilot.rows_read <= most_read
    for symbol in "ntmf":
        assert counts_of(estimate)[symbol] == pytest.approx(truth[symbol], rel=0.03), symbol
    for symbol in "CN":
        assert np.sum(counts_of(estimate)[symbol]) == pytest.approx(np.sum(truth[symbol]), rel=0.25), symbol
    assert estimate.shared_reading["parse_lines"].units["items"] == pytest.approx(truth["t"], rel=0.03)
    assert ("inflate" in estimate.serial_reading) == name.endswith("gz")


def test_the_seed_decides_the_sample(folder):
    first, again, other = (counts_of(surveyed(folder / "baskets.dat", SETTINGS, seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("rows", [300, 40_000])
def test_a_small_file_is_mined_whole_and_the_pilot_says_so(tmp_path, rows):
    (tmp_path / "small.dat").write_bytes(QuestText(Quest()).rows(0, rows))
    estimate, truth = both(tmp_path / "small.dat", AprioriSettings.parse(min_support="1%"))
    assert {**counts_of(estimate), "shares": [1]} == truth
    assert (estimate.uncertainty, f"mined all {rows:,} rows" in str(estimate.pilot)) == (0, True)
