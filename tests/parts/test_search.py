import numpy as np
import pytest

from bspmine.parts.search import independent_search
from bspmine.runtime import random_stream, run

LOSSES = [np.nan, 3.0, 1.0, 2.0, 1.0]


def search(group, index):
    group.barrier(label="search")
    return LOSSES[index], random_stream(0, "start", index).random(index + 1)


@pytest.mark.parametrize("ranks", [1, 2, 3, 7, 12])
def test_the_same_search_wins_at_any_rank_count(ranks):
    outcome = run(independent_search, len(LOSSES), search, n_ranks=ranks)
    index, loss, result = outcome.result
    assert (index, loss, result.tolist()) == (2, 1.0, random_stream(0, "start", 2).random(3).tolist())
    assert outcome.trace.supersteps == 3 + -(-len(LOSSES) // ranks)
