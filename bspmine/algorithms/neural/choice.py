"""What perceptrons and RBF networks share when "auto" has to choose a strategy without a prediction."""

from collections.abc import Collection

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.data.tables.table import Column, Table
from bspmine.options.values import flag
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.leading_terms import LeadingTerms


def forced_choice(settings: NetworkSettings, n_ranks: int) -> tuple[str, str] | None:
    """Return a strategy and the reason for it, if the options or the rank count leave nothing to weigh up."""
    for name, strategies in settings.STRATEGIES_OF_OPTION.items():
        strategy = strategies[0]
        # The strategy restarts has an answer of its own, so "auto" never takes it.
        if getattr(settings, name) and strategy != "restarts":
            return strategy, f"{flag(name)} is for it"
    if n_ranks == 1:
        return "exemplar", "one rank has nothing to share"
    return None


def rough_widths(table: Table) -> tuple[int, int]:
    """Estimate a network's inputs and outputs from a table's columns, before the encoding has been fitted."""
    n_inputs = sum(_one_hot_width(column) for column in table.attributes)
    return n_inputs, _one_hot_width(table.columns[-1])


def _one_hot_width(column: Column) -> int:
    return len(column.categories) if column.categories else 1


def among_fitting(terms: dict[str, LeadingTerms], too_large: Collection[str], budget: MemoryBudget) -> StrategyChoice:
    """Return the one of two strategies that fits in the budget, or else both as candidates."""
    first, second = sorted(terms, key=lambda name: name in too_large)
    if len(too_large) == 1:
        return first, f"{second} would not fit in {budget}"
    return CandidateStrategies(terms, per="a batch", changes_result=True)
