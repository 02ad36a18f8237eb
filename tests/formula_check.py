"""The check that every strategy passes: with a run's true counts, its formula gives the traced traffic."""

from bspmine.runtime import run
from costmodel.trace_checks import WORK_TOLERANCE, miscounts, mismatches


def assert_formula_gives_trace(
    family, strategy, read, settings, ranks, program=None, budget=None, with_kernels=True, **where
):
    """`read(world)` gives a rank's share. `program` stands in for the strategy's own."""
    mine = program or strategy.load().program

    def job(world):
        world.budget = budget or world.budget
        with world.phase("read"):
            share = read(world)
        return share, mine(world, share, settings)

    outcome = run(job, n_ranks=ranks, **where)
    trace = outcome.trace
    share, result = outcome.result
    counts = {**family.true_counts(strategy.name, trace, share, settings, result), "p": ranks}
    formula = strategy.load().cost(settings, budget and budget.limit).algorithm
    assert formula.traffic(counts) == (trace.supersteps, trace.h_bytes)

    # Rank 0 stands for the kernels, with all its data on its device.
    counts |= {"s": counts["shares"][0], "u": int(trace.ranks[0].device == "gpu"), "G": 2**60}
    by_formula = {}
    for step in formula.steps(counts, lambda step: step.h_bytes):
        steps, h_bytes, kernels = by_formula.get(step.label, (0, 0, set()))
        steps += step.times * (step.collective is not None)
        by_formula[step.label] = (steps, h_bytes + step.times * step.h_bytes, kernels | {k for k, *_ in step.work})
    by_trace = {
        label: (max(t.supersteps for t in all_), max(t.h_bytes for t in all_), set(all_[0].kernels))
        for label, all_ in trace.by_label().items()
    }
    if budget or not with_kernels:  # which kernels a budget adds under which label depends on how the work is cut
        by_formula, by_trace = ({k: v[:2] for k, v in each.items() if v[0]} for each in (by_formula, by_trace))
    assert by_formula == by_trace
    return counts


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
