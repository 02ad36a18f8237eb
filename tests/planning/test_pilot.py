import gzip

import pytest

from bspmine.algorithms.itemsets.count_distribution import mine
from bspmine.algorithms.itemsets.counts import true_counts
from bspmine.algorithms.itemsets.pilot import survey
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.baskets.read import read_share
from bspmine.data.baskets.sniff import open_source
from bspmine.runtime import run

ROWS, SETTINGS = 400_000, Settings.parse("0.3%")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two halves that differ, so that a sample from the top alone would mislead."""
    folder = tmp_path_factory.mktemp("pilot")
    text = b"".join(QuestText(Quest(basket_size=size, seed=size)).rows(0, ROWS // 2) for size in (6, 14))
    (folder / "baskets.dat").write_bytes(text)
    (folder / "baskets.gz").write_bytes(gzip.compress(text, 1))
    return folder


def both(path, settings, seed=0):
    source = open_source(path)
    baskets = run(read_share, source).result
    outcome = run(mine, baskets, settings)
    return run(survey, source, settings, seed).result, true_counts(outcome.trace, baskets, outcome.result)


@pytest.mark.parametrize(("name", "most_read"), [("baskets.dat", ROWS // 10), ("baskets.gz", ROWS)])
def test_a_tenth_of_the_rows_gives_the_counts(folder, name, most_read):
    estimate, truth = both(folder / name, SETTINGS)
    assert estimate.pilot.rows_mined <= ROWS // 10
    assert estimate.pilot.rows_mined <= estimate.pilot.rows_read <= most_read
    for symbol in "ntmfQ":
        assert estimate.counts[symbol] == pytest.approx(truth[symbol], rel=0.03), symbol
    for symbol in "CLW":
        assert sum(estimate.counts[symbol]) == pytest.approx(sum(truth[symbol]), rel=0.25), symbol
    assert estimate.shared_reading["parse_lines"].units["items"] == pytest.approx(truth["t"], rel=0.03)
    assert ("inflate" in estimate.serial_reading) == name.endswith("gz")


def test_the_seed_decides_the_sample(folder):
    source = open_source(folder / "baskets.dat")
    first, again, other = (run(survey, source, SETTINGS, seed).result.counts for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("rows", [300, 40_000])
def test_a_small_file_is_mined_whole_and_the_pilot_says_so(tmp_path, rows):
    (tmp_path / "small.dat").write_bytes(QuestText(Quest()).rows(0, rows))
    estimate, truth = both(tmp_path / "small.dat", Settings.parse("1%"))
    assert {**estimate.counts, "shares": [1]} == truth
    assert (estimate.uncertainty, f"mined all {rows:,} rows" in str(estimate.pilot)) == (0, True)
