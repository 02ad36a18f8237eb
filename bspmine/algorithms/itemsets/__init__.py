"""Frequent itemsets and association rules."""

from bspmine.algorithms.data_kinds import BASKETS
from bspmine.algorithms.family import Application, Family, Option, Strategy

_MINING = (
    Option("min_support", str, "The least share of baskets that an itemset is in: 0.01 or 1%.", "SHARE"),
    Option("min_count", int, "The same as a number of baskets.", "N"),
    Option("closed", bool, "Only the sets that have no superset with the same count.", is_switch=True),
    Option("maximal", bool, "Only the sets that have no frequent superset.", is_switch=True),
    Option("max_size", int, "Only the sets of up to so many items.", "N"),
    Option("split_level", int, "The level after which candidate-distribution splits; by default 2.", "K"),
)
_RULES = (
    Option("min_confidence", str, "Also write the rules that hold this often: 0.8 or 80%.", "SHARE"),
    Option("min_lift", str, "Also write the rules with at least this lift.", "LIFT"),
    Option("min_length", int, "Only rules of at least so many items in all.", "N"),
    Option("max_length", int, "Only rules of at most so many items in all.", "N"),
    Option("max_antecedent", int, "Only rules with at most so many items on the left.", "N"),
    Option("max_consequent", int, "Only rules with at most so many items on the right.", "N"),
    Option("antecedent_has", list[str], "Only rules with all of these on the left.", "ITEMS"),
    Option("antecedent_lacks", list[str], "Only rules with none of these on the left.", "ITEMS"),
    Option("consequent_has", list[str], "Only rules with all of these on the right.", "ITEMS"),
    Option("consequent_lacks", list[str], "Only rules with none of these on the right.", "ITEMS"),
)


def _strategy(name: str, column: str, costed_in: str) -> Strategy:
    code = name.replace("-", "_")
    return Strategy(
        name,
        column,
        program=f"{__name__}.{code}:mine",
        cost=f"{__name__}.cost.{costed_in}:{code}",
        counts=f"{__name__}.counts:{code}",
    )


APRIORI = Family(
    name="apriori",
    summary="Find the frequent itemsets of some baskets, and their rules.",
    options=(*_MINING, *_RULES),
    data=BASKETS,
    strategies=(
        _strategy("count-distribution", "replicated", "levels"),
        _strategy("data-distribution", "partitioned", "ring"),
        _strategy("candidate-distribution", "partitioned", "classes"),
        _strategy("prefix-search", "independent", "classes"),
    ),
    kernels=(f"{__name__}.prefix_search",),
    settings=f"{__name__}.settings:Settings.parse",
    choose=f"{__name__}.choice:choose",
    pilot=f"{__name__}.pilot:survey",
    probe=f"{__name__}.workload:probe",
    save=f"{__name__}.files:save",
    load=f"{__name__}.files:load",
    files=("itemsets.csv", "rules.csv"),
    application=Application(
        options=(
            Option("top", int, "Rules: the most items to suggest for a basket; by default 3.", "N"),
            Option("by", str, "Rules: take them by falling confidence (the default), support or lift.", "MEASURE"),
            Option("lift_above", str, "Rules: take only those with a greater lift; by default 1.", "LIFT"),
        ),
        load=f"{__name__}.rules.apply:load",
        open=f"{__name__}.rules.apply:open_baskets",
        predictions=f"{__name__}.rules.apply:predictions",
    ),
)
FAMILIES = (APRIORI,)
