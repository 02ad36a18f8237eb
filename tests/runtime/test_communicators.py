"""Programs on communicators of the caller's, under mpiexec."""

import pytest

from tests.support import python, succeeds

pytestmark = pytest.mark.slow


def on_four_ranks(name):
    return python("-m", "tests.runtime.on_communicators", name, ranks=4, timeout=120)


def test_disjoint_communicators_run_and_fail_apart_and_stay_as_they_were():
    assert succeeds(on_four_ranks("side_by_side")).count("done") == 4


def test_a_failed_rank_waits_for_a_busy_one_so_that_the_job_goes_on():
    finished = on_four_ranks("while_a_rank_is_busy")
    assert succeeds(finished).count("done") == 4
    assert finished.stderr.count("rank 1 of 2 has left with KeyError('planted'), and waits") == 1


@pytest.mark.parametrize("name", ["uncaught", "inside_an_exchange"])
def test_a_failure_that_would_leave_ranks_waiting_ends_the_job_with_one_message(name):
    finished = on_four_ranks(name)
    assert (finished.returncode, finished.stderr.count("(on rank 1 of 2)")) == (1, 1), finished.stderr
    assert "done" not in finished.stdout
