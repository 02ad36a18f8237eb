"""What "auto" weighs for rule lists: the leading terms of `rows` and of `population`.

`columns` is left out, since it does the work of `rows` and sends bitmaps as well.
"""

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms

_MOST_VALUE_BYTES = 10
"""One value of the table takes at most so many bytes in bitmaps and codes."""


def choose(world: World, table: Table, settings: RuleListSettings) -> StrategyChoice:
    p = world.size
    n_values = table.rows * len(table.attributes)
    if p == 1:
        return "rows", "one rank has nothing to share"
    if _MOST_VALUE_BYTES * n_values > world.budget.bytes // 2:
        return "rows", "the bitmaps of all rows may not fit in a rank's memory"

    categories = table.columns[-1].categories
    n_classes = len(categories) if categories else 2  # The classes of a target of numbers are not known yet.
    n_rules = settings.n_rules_for(n_classes)
    generations = settings.generations + 1

    def scoring(n_lists: float, row_fraction: float) -> LeadingTerms:
        """A rank matches a rule once for all its lists that have it, and more lists have more in common."""
        terms = LeadingTerms(p)
        scored = generations * n_lists
        genome_words = scored * n_rules * settings.max_conditions * 2
        matched = generations * 4 * n_lists**0.75
        words = matched * row_fraction * table.rows / 64
        terms.work("build_code_bitmaps", values=row_fraction * n_values, words=row_fraction * n_values)
        terms.work("plan_matching", generations, words=genome_words, steps=4 * matched)
        cells = scored * n_rules * n_classes
        terms.work("count_matches", generations, cells=cells, loops=4 * matched * n_classes, anded=2 * words)
        terms.work("judge_rules", generations, cells=cells, words=genome_words)
        return terms

    rows = scoring(settings.population, 1 / p)
    rows.exchange("allreduce", 4 * settings.population * n_rules * n_classes, times=generations)

    population = scoring(settings.population / p, 1)
    population.exchange("allgather", n_values)
    population.exchange("allgather", 8 * settings.population, times=generations)
    return CandidateStrategies({"rows": rows, "population": population})
