"""The check that every strategy passes: with a run's true counts, its stated formula gives the trace."""

from bspmine.runtime import run
from costmodel.trace_checks import WORK_TOLERANCE, miscounts, mismatches


def assert_stated_gives_trace(
    family, strategy, read, settings, ranks, program=None, budget=None, tolerance=WORK_TOLERANCE, **where
):
    """Run a strategy, hold its stated formula to the trace, and return the run's counts.

    The stated labels must have exactly the traced supersteps and bytes, and at least one of them must have run. Each
    stated amount of work must be within `tolerance` of the busiest rank's. `read(world)` gives a rank's share, and
    `program` stands in for the strategy's own.
    """
    mine = program or strategy.load().program

    def job(world):
        world.budget = budget or world.budget
        with world.phase("read"):
            share = read(world)
        return share, mine(world, share, settings)

    outcome = run(job, n_ranks=ranks, **where)
    share, result = outcome.result
    counts = {**family.true_counts(strategy.name, outcome.trace, share, settings, result), "p": ranks}
    cost = strategy.load().cost(settings, budget and budget.limit)
    stated = cost.exact or cost.algorithm
    faults = mismatches(stated, counts, outcome.trace, is_partial=True)
    faults += map(str, miscounts(stated, counts, outcome.trace, tolerance))
    assert not faults, "; ".join(faults)
    supersteps, _ = stated.traffic(counts)
    assert supersteps > 0 or ranks == 1
    return counts
