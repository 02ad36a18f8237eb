"""The published figures, and the same bytes from every rank count and transport."""

import functools
import hashlib
import json
import tempfile
from pathlib import Path

import pytest

import bspmine
from bspmine.runtime.launcher import is_first
from tests.algorithms.itemsets.naive import as_dict, by_intersection
from tests.support import DATA, expected_cases, python, succeeds


def mined(case, ranks=None):
    return bspmine.frequent_itemsets(DATA / case["file"], min_count=case["min_count"], n_ranks=ranks)


def digest(found):
    with tempfile.TemporaryDirectory() as folder:
        found.to_csv(path := Path(folder, "itemsets.csv"))
        return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def on_one_rank():
    return [digest(mined(case)) for case in expected_cases()]


def test_every_case_gives_the_expected_figures():
    for case in expected_cases():
        baskets, found = bspmine.read_baskets(DATA / case["file"]), mined(case)
        assert (len(baskets), len(baskets.names)) == (case["rows"], case["items"])
        assert (len(found), found.by_size) == (case["frequent"], case["by_size"])
        assert sum(count for _, count in found) == case["sum_of_counts"]
        if case["rows"] < 10_000 and case["frequent"] < 60_000:
            assert as_dict(found) == by_intersection(baskets, case["min_count"])


@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_threads_write_the_same_bytes(ranks):
    assert [digest(mined(case, ranks)) for case in expected_cases()] == on_one_rank()


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_mpi_ranks_write_the_same_bytes(ranks):
    expected = on_one_rank()
    assert json.loads(succeeds(python("-m", "tests.algorithms.itemsets.test_public_data", ranks=ranks))) == expected


if __name__ == "__main__":
    digests = [digest(found) for found in map(mined, expected_cases()) if is_first()]
    if is_first():
        print(json.dumps(digests))
