"""The settings of gradient boosting. The defaults are LightGBM's."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

from bspmine.algorithms.tabular.class_weights import ClassWeight, class_weight_option
from bspmine.algorithms.tabular.settings import TaskSettings
from bspmine.errors import InputError
from bspmine.options import option
from bspmine.options.kinds import Choice, Proportion, Real, Switch, WholeNumber

NO_LIMIT = 2**31 - 1
REGRESSION_LOSSES = ("squared_error", "absolute_error")
_MOST_LEAVES_BITS = 16
DEFAULT_PATIENCE = 10
DEFAULT_VALIDATION = Fraction(1, 10)


@dataclass(frozen=True)
class BoostingSettings(TaskSettings):
    """How the trees are grown, and when boosting stops. A *round* grows one tree, or one for each of over two classes.

    `sums_whole_histograms` is no option. A dry run of the strategy `rows` sets it, to take the path that its job would
    take on other ranks.
    """

    trees: int = option(100, WholeNumber(most=100_000), "The rounds. With over two classes, each has a tree a class.")
    learning_rate: float = option(0.1, Real(below=10, may_be_zero=False), "The factor on each tree's values.", "R")
    max_leaves: int = option(31, WholeNumber(2, most=2**_MOST_LEAVES_BITS), "The most leaves of a tree.")
    bins: int = option(255, WholeNumber(2, most=255), "The most bins of an attribute, beside that of missing values.")
    loss: str | None = option(
        None,
        Choice("log_loss", *REGRESSION_LOSSES),
        "What the trees minimise.",
        shown_default="log_loss, or squared_error for regression",
    )
    max_depth: int = option(
        NO_LIMIT, WholeNumber(clip=NO_LIMIT), "The most splits from the root to a leaf.", shown_default="no limit"
    )
    min_samples_leaf: int = option(20, WholeNumber(clip=NO_LIMIT), "The fewest rows in a leaf.")
    l2: float = option(0.0, Real(below=1e30), "The L2 penalty on the leaves' values.")
    subsample: Fraction = option(
        Fraction(1), Proportion(may_be_zero=False), "The fraction of the rows that is drawn for each round."
    )
    max_features: Fraction = option(
        Fraction(1), Proportion(may_be_zero=False), "The fraction of the attributes that is drawn for each tree."
    )
    class_weight: ClassWeight = class_weight_option()
    early_stopping: bool = option(False, Switch(), "Stop when the validation loss stalls, and keep the best round.")
    validation: Fraction | None = option(
        None,
        Proportion(may_be_zero=False, may_be_most=False),
        "The fraction of the training rows to validate on.",
        shown_default="10% with --early-stopping",
    )
    patience: int = option(DEFAULT_PATIENCE, WholeNumber(), "Stop after so many rounds with no progress.")
    tolerance: float = option(0.0, Real(), "The least drop in the validation loss that counts as progress.", "DROP")
    sums_whole_histograms: bool | None = None

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "patience" in values or "tolerance" in values:
            values = {**values, "early_stopping": True}
        task = values.get("task")
        loss = values.get("loss")
        if task == "regress" and loss == "log_loss":
            raise InputError("--loss log_loss is for classes; choose squared_error or absolute_error")
        if task == "classify" and loss in REGRESSION_LOSSES:
            raise InputError(f"--loss {loss} is for regression; choose log_loss")
        if values.get("class_weight") and (task == "regress" or loss in REGRESSION_LOSSES):
            raise InputError("--class-weight is for classes; drop it for regression")
        return super().reconcile(values)

    @property
    def meant_task(self) -> str | None:
        """The task that is asked for. A loss or class weights say whether a target of numbers holds classes."""
        if self.task or not (self.loss or self.class_weight):
            return self.task
        return "regress" if self.loss in REGRESSION_LOSSES else "classify"

    @property
    def asked_task(self) -> str | None:
        return self.meant_task

    def for_rows(self, n_training: float) -> Self:
        """Return the settings with no more leaves than a tree of so many rows can have. That changes no tree."""
        possible_leaves = min(int(n_training // self.min_samples_leaf), 2 ** min(self.max_depth, _MOST_LEAVES_BITS))
        return replace(self, max_leaves=max(2, min(self.max_leaves, possible_leaves)))

    @property
    def validation_fraction(self) -> Fraction:
        """The fraction of the training rows that is set aside for validation. It may be 0."""
        return self.validation or (DEFAULT_VALIDATION if self.early_stopping else Fraction(0))
