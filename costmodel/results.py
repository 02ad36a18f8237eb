"""The objects that `bspmine.predict` and `bspmine.compare` return. They print as text, and show a report in a notebook.

The report is imported only when it is shown, since it loads sympy and matplotlib.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from costmodel import advice
from costmodel.prediction_record import PredictionRecord

if TYPE_CHECKING:
    from costmodel.comparison import ComparedRun
    from costmodel.ranking import Ranking


class Prediction(PredictionRecord):
    """The predicted time, traffic and memory of a job under each strategy and allocation.

    Attributes
    ----------
    predictions
        An `Estimate` for each strategy and allocation, with its `nodes`, `ranks_per_node` and `threads`.
    recommended, best
        The strategy and the allocation to use, and their estimate.
    advice, warnings
        The recommendation with its reasons, and what may make it wrong.

    `PredictionRecord` describes the other attributes.
    """

    @property
    def advice(self) -> str:
        """The recommendation and its reasons, as a paragraph."""
        return " ".join(advice.sentences(self))

    def __str__(self) -> str:
        return advice.summary(self)

    def _repr_html_(self) -> str:
        from costmodel.report.pages import notebook_frame
        from costmodel.report.prediction_report import prediction_report

        return notebook_frame(prediction_report(self))


@dataclass
class Comparison:
    """A prediction beside the runs of its job. `cases` has a `ComparedRun` for each, with the error and its causes."""

    prediction: Prediction
    cases: list["ComparedRun"]

    @property
    def ranking(self) -> "Ranking | None":
        """Whether the predicted order `held`, and the recommendation's `regret`. It is None for one configuration."""
        from costmodel.ranking import Ranking

        return Ranking.of(self.prediction, self.cases)

    def __str__(self) -> str:
        lines = [str(case) for case in self.cases]
        if self.ranking:
            lines.append(str(self.ranking))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from costmodel.report.comparison_report import comparison_report
        from costmodel.report.pages import notebook_frame

        return notebook_frame(comparison_report(self.prediction, self.cases))
