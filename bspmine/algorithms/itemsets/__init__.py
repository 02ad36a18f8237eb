"""Frequent itemsets."""

from bspmine.algorithms.data_kinds import BASKETS
from bspmine.algorithms.family import Family, Option, Strategy

APRIORI = Family(
    name="apriori",
    summary="Find all frequent itemsets of some baskets.",
    options=(
        Option("min_support", str, "The least share of baskets that an itemset is in: 0.01 or 1%.", "SHARE"),
        Option("min_count", int, "The same as a number of baskets.", "N"),
    ),
    data=BASKETS,
    strategies=(
        Strategy(
            "count-distribution",
            column="replicated",
            program=f"{__name__}.count_distribution:mine",
            cost=f"{__name__}.cost:COUNT_DISTRIBUTION",
        ),
    ),
    kernels=(f"{__name__}.share", f"{__name__}.table"),
    settings=f"{__name__}.settings:Settings.parse",
    counts=f"{__name__}.counts:true_counts",
    pilot=f"{__name__}.pilot:survey",
    probe=f"{__name__}.workload:probe",
    save=f"{__name__}.model:save",
    load=f"{__name__}.model:load",
)
