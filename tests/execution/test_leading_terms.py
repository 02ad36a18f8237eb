"""The leading terms by which "auto" chooses are held to the priced traces of the real strategies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.dry_runs import DryRunner, Trial
from bspmine.data.baskets.quest import Quest, quest_baskets
from bspmine.machines import nominal
from bspmine.runtime import run
from costmodel.measuring import total
from costmodel.pricing import priced_times

MOST_REGRET = 1.25
"""The chosen strategy may take so many times as long as the best."""
MOST_ERROR = 3
"""The leading terms may be off from a whole trace by this factor. They leave out what the strategies do alike."""
LONGEST_CALL_SECONDS = 1e-4
"""A calibration's fit can charge a call with work that its units miss, which would swamp jobs as small as these."""


def table(n_rows, n_attributes, n_classes=0):
    random = np.random.default_rng(0)
    values = random.normal(size=(n_rows, n_attributes)).astype(np.float32)
    if not n_classes:
        return bspmine.read_table(values)
    scores = values[:, 0] * values[:, -1] + values[:, n_attributes // 2] + 0.3 * random.normal(size=n_rows)
    classes = np.argsort(np.argsort(scores)) * n_classes // n_rows
    return bspmine.read_table(pd.DataFrame(values).assign(y=pd.Categorical(classes.astype(str))), target="y")


def machines(algorithm):
    """Yield one node, and then a node for each rank on a slow network."""
    for machine in (nominal.machine("workstation"), nominal.machine("ethernet").placed(1, ranks_per_node=1)):
        rates = [replace(rate, per_call=min(rate.per_call, LONGEST_CALL_SECONDS)) for rate in machine.kernels]
        yield replace(machine, kernels=rates).with_rates([], machine.overheads[algorithm])


LLOYD = {"iterations": 10, "tolerance": 0.0, "init": "random"}

# Each case has the algorithm, the data's shape, the options, the ranks, how often the job repeats the part that the
# terms are for, and the strategy that must be taken on one node.
CASES = {
    "sparse baskets": ("apriori", (60_000,), {"min_support": "0.5%"}, 8, 1, "count-distribution"),
    "dense baskets": ("apriori", (60_000, 24, 8, 60, 40), {"min_support": "30%"}, 2, 1, "prefix-search"),
    "short itemsets": ("apriori", (60_000, 24, 8, 60, 40), {"min_count": 9, "max_size": 3}, 2, 1, "prefix-search"),
    "many items": ("apriori", (30_000, 10, 4, 20_000, 8000), {"min_count": 8}, 1, 1, "prefix-search"),
    "small tree": ("tree", (3000, 9, 2), {}, 2, 1, "attributes"),
    "few attributes": ("tree", (200_000, 3, 2), {"max_depth": 10}, 12, 1, "subtree"),
    "one attribute": ("tree", (300_000, 1, 2), {"max_depth": 5}, 16, 1, "rows"),
    "many classes": ("tree", (8000, 24, 10), {"max_depth": 6}, 4, 1, "attributes"),
    "many trees": ("forest", (3000, 9, 2), {"trees": 4}, 2, 1, "trees"),
    "few trees": ("forest", (40_000, 16, 2), {"trees": 2, "max_depth": 6}, 8, 1, "attributes"),
    "boosting on many rows": ("boosting", (200_000, 12, 2), {"trees": 8}, 4, 8, "rows"),
    "boosting on many attributes": ("boosting", (3000, 200, 2), {"trees": 8}, 4, 8, "attributes"),
    "few clusters": ("kmeans", (40_000, 8), {"clusters": 30, **LLOYD}, 4, 10, "rows"),
    "many clusters": ("kmeans", (3000, 64), {"clusters": 500, **LLOYD}, 4, 10, "centroids"),
    "many rows of a class": ("ga", (200_000, 9, 2), {"generations": 20}, 8, 1, "rows"),
    "few rows of a class": ("ga", (5000, 9, 26), {"generations": 20}, 4, 1, "population"),
    "small perceptron": ("mlp", (2048, 20, 3), {"hidden": "100", "batch_size": 256, "epochs": 6}, 2, 48, "exemplar"),
    "large batch": ("mlp", (2048, 20, 3), {"hidden": "256,256", "batch_size": 512, "epochs": 2}, 4, 8, "exemplar"),
    "large perceptron": ("mlp", (256, 20, 3), {"hidden": "512,512", "batch_size": 32, "epochs": 2}, 4, 16, "column"),
    "few centres": ("rbf", (1024, 5, 3), {"centres": 16, "batch_size": 64, "epochs": 6}, 2, 96, "exemplar"),
    "wide centres": ("rbf", (256, 600, 3), {"centres": 64, "batch_size": 8, "epochs": 4}, 2, 128, "neuron"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_terms_are_near_the_trace_and_choose_nearly_the_best(case):
    algorithm, shape, options, n_ranks, repeats, expected = CASES[case]
    family = FAMILIES[algorithm]
    data = quest_baskets(Quest(*shape)) if algorithm == "apriori" else table(*shape)
    trial = Trial(data, family.settings.parse(**options))

    def candidates(world):
        return family.choose(world, family.data.shard_of_sample(world, data), trial.settings)

    terms = run(candidates, n_ranks=n_ranks).result.terms
    traces = {strategy: DryRunner(family).run(strategy, trial, n_ranks).trace for strategy in terms}
    for strategy, trace in traces.items():
        traced = {kernel for by_rank in trace.by_label().values() for totals in by_rank for kernel in totals.kernels}
        named = {kernel for kernel, _, units in terms[strategy].kernels if any(units.values())}
        assert named <= traced, strategy

    chosen = []
    for machine in machines(algorithm):
        rough = {strategy: repeats * terms[strategy].seconds(machine, algorithm) for strategy in terms}
        priced = {strategy: total(priced_times(trace, machine)).seconds for strategy, trace in traces.items()}
        for strategy in terms:
            assert 1 / MOST_ERROR < rough[strategy] / priced[strategy] < MOST_ERROR, (machine.host, strategy)
        chosen.append(min(rough, key=rough.get))
        assert priced[chosen[-1]] <= MOST_REGRET * min(priced.values()), machine.host
    assert chosen[0] == expected
