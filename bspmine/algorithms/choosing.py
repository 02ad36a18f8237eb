"""What a family answers when "auto" asks it for a strategy, and there is no prediction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from costmodel.leading_terms import LeadingTerms


@dataclass(frozen=True)
class CandidateStrategies:
    """Two or more strategies that could run a job, of which the machine's profile picks the fastest.

    Attributes
    ----------
    terms
        The leading terms of each strategy's cost, by its name. Work that all do alike may be left out.
    per
        The part of the job that the terms are for, such as "a batch". It is empty for the whole job.
    changes_result
        Whether the strategies round differently. One nominal machine then decides wherever the job runs, so that the
        result does not depend on which profile is cached.
    """

    terms: dict[str, "LeadingTerms"]
    per: str = ""
    changes_result: bool = False


StrategyChoice = tuple[str, str] | CandidateStrategies
"""A strategy's name with the reason, if a rule settles the choice, and otherwise the candidates."""
