"""Whether a prediction ranked the runs of a job rightly, and what it cost to follow its recommendation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import NamedTuple

from costmodel.allocation_words import configuration_text
from costmodel.candidates import Candidates
from costmodel.comparison import ComparedRun
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.words import duration

TIE = 0.05
"""Two times within this fraction of each other are a tie, and either order of them is right."""


class RankedRun(NamedTuple):
    """A configuration that was run: its estimate, the median total time of its runs, and what that time cost."""

    estimate: Estimate
    seconds: float
    cost: float


@dataclass
class Ranking:
    """The configurations that were run, with the one predicted to be quickest first.

    `recommended` is the one that the prediction recommended, or None if that was not run. `cost_name` says whether
    costs are node-hours or core-hours, as they are in the prediction.
    """

    runs: list[RankedRun]
    recommended: RankedRun | None
    cost_name: str

    @staticmethod
    def of(prediction: PredictionRecord, cases: Sequence[ComparedRun]) -> "Ranking | None":
        """Return the ranking of some runs, or None if they all have one configuration."""
        candidates = Candidates.of(prediction)
        runs = []
        for estimate in candidates.estimates:
            times = [case.seconds for case in cases if case.estimate == estimate]
            if times:
                held = estimate.nodes if candidates.counts_nodes else estimate.cores
                runs.append(RankedRun(estimate, median(times), cost=held * median(times) / 3600))
        if len(runs) < 2:
            return None
        runs.sort(key=lambda run: run.estimate.seconds.total)
        recommended = next((run for run in runs if run.estimate == prediction.best), None)
        return Ranking(runs, recommended, candidates.cost_name)

    @property
    def swapped(self) -> list[tuple[RankedRun, RankedRun]]:
        """The pairs whose first was predicted to be the quicker and was the slower. The widest gap comes first."""
        pairs = [pair for pair in combinations(self.runs, 2) if pair[0].seconds > (1 + TIE) * pair[1].seconds]
        return sorted(pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)

    @property
    def held(self) -> bool:
        """Whether the runs finished in the predicted order, apart from ties."""
        return not self.swapped

    @property
    def quickest(self) -> RankedRun:
        """The configuration that took the least time."""
        return min(self.runs, key=lambda run: run.seconds)

    @property
    def regret(self) -> float | None:
        """The fraction by which the recommended run took longer than the quickest, or None if it was not run."""
        return None if self.recommended is None else self.recommended.seconds / self.quickest.seconds - 1

    def __str__(self) -> str:
        return " ".join([*self._about_order(), self._about_recommendation()])

    def _about_order(self) -> Iterator[str]:
        subject = f"The predicted ranking of the {len(self.runs)} configurations"
        if self.held:
            yield f"{subject} held, apart from any ties within {TIE:.0%}."
            return
        n_pairs = len(self.runs) * (len(self.runs) - 1) // 2
        extent = f" in {len(self.swapped):,} of {n_pairs:,} pairs" if n_pairs > 1 else ""
        yield f"{subject} did not hold{extent}."
        slower, quicker = self.swapped[0]
        yield f"It put {_timed_text(slower)} before {_timed_text(quicker)}."

    def _about_recommendation(self) -> str:
        quickest = self.quickest
        if self.recommended is None:
            return f"The recommended one was not run, and the quickest was {_timed_text(quickest)}."
        if self.recommended == quickest:
            return f"The recommended one, {_timed_text(quickest)}, was the quickest."
        cost = self.recommended.cost / quickest.cost
        return (
            f"The recommended one, {_timed_text(self.recommended)}, took {self.regret:.0%} longer than the quickest, "
            f"{_timed_text(quickest)}, for {cost:.0%} of its {self.cost_name}."
        )


def _timed_text(run: RankedRun) -> str:
    return f"{configuration_text(run.estimate)} ({duration(run.seconds)})"
