"""The settings of a tree or a forest."""

import math
import numbers
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

from bspmine.algorithms.tabular.class_weights import ClassWeight, class_weight_option
from bspmine.algorithms.tabular.settings import TaskSettings
from bspmine.errors import InputError
from bspmine.options import option
from bspmine.options.kinds import Choice, Parsed, Proportion, Real, WholeNumber, YesOrNo
from bspmine.options.values import fraction

NO_LIMIT = 2**31 - 1
"""An option that only bounds a tree is no bound from this value on."""
MAX_TREES = 100_000
SEARCHES_PER_LEAF = 2.5
"""Under --max-leaf-nodes, about so many nodes are searched for a split for each leaf that is kept."""


def _parse_max_features(given: Any) -> int | Fraction | str:
    """Return a number of attributes, a fraction of them, "sqrt" or "log2"."""
    if given in ("sqrt", "log2"):
        return given
    is_whole = isinstance(given, numbers.Integral) or str(given).isdecimal()
    if is_whole and int(given) > 0:
        return int(given)
    proportion = fraction(given)
    if not proportion or proportion > 1:
        raise InputError(f"--max-features is a number, a fraction such as 50%, sqrt or log2, not {given}")
    return proportion


def _parse_max_samples(given: Any) -> int | Fraction | None:
    """Return a number of rows, or a fraction of them. All of them is the default, which is None."""
    is_whole = isinstance(given, numbers.Integral) or str(given).isdecimal()
    if is_whole and not isinstance(given, bool) and int(given) > 0:
        return int(given)
    proportion = None if is_whole else fraction(given)
    if not proportion or proportion > 1:
        raise InputError(f"--max-samples is a number of rows, or a fraction up to 100% such as 0.5, not {given}")
    return proportion if proportion < 1 else None


@dataclass(frozen=True)
class TreeSettings(TaskSettings):
    """How any tree is grown.

    Some fields are options of one algorithm only: `restarts` of `tree`, and `trees`, `bootstrap` and `max_samples` of
    `forest`. `is_spread` is no option. A dry run of the strategy `rows` sets it, to take the path that its job would
    take on other ranks.
    """

    is_forest: ClassVar[bool] = False

    criterion: str | None = option(
        None,
        Choice("gini", "entropy", "log_loss", "squared_error"),
        "What a split minimises. log_loss is another name for entropy.",
        shown_default="gini, or squared_error for regression",
    )
    max_depth: int = option(
        NO_LIMIT, WholeNumber(0, clip=NO_LIMIT), "The most splits from the root to a leaf.", shown_default="no limit"
    )
    max_leaf_nodes: int = option(
        NO_LIMIT,
        WholeNumber(2, clip=NO_LIMIT),
        "The most leaves of a tree. The splits that lower the impurity most are made first.",
        shown_default="no limit",
    )
    min_impurity_decrease: float = option(0.0, Real(), "The least by which a split must lower the mean impurity.")
    min_samples_leaf: int = option(1, WholeNumber(1, clip=NO_LIMIT), "The fewest rows in a leaf.")
    min_samples_split: int = option(2, WholeNumber(2, clip=NO_LIMIT), "The fewest rows in a node that is split.")
    min_weight_fraction_leaf: Fraction = option(
        Fraction(0), Proportion(most=Fraction(1, 2)), "The least fraction of all weight in a leaf."
    )
    max_features: int | Fraction | str | None = option(
        None,
        Parsed(_parse_max_features),
        "The attributes that are drawn for each node: a number, a fraction such as 50%, sqrt or log2.",
        "N",
    )
    class_weight: ClassWeight = class_weight_option()
    category_penalty: float = option(
        1.5,
        Real(),
        "How much a split of a column with over 32 categories is penalised for the noise that it fits. "
        "With 0, the best subset of the training rows is taken as it is.",
    )
    prune: str = option("none", Choice("mdl", "none"), "How a grown tree is pruned.")
    ccp_alpha: float = option(
        0.0, Real(), "Prune the subtrees that lower the mean impurity by no more than this for each split."
    )
    scheme: str = option("basic", Choice("basic", "fwk", "mwk", "subtree"), "How a rank's threads share a level.")
    window: int = option(4, WholeNumber(clip=NO_LIMIT), "The blocks of nodes in a window of fwk or mwk.", "K")
    restarts: int = 8
    trees: int = 1
    bootstrap: bool = False
    max_samples: int | Fraction | None = None
    is_spread: bool | None = None

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("criterion") == "log_loss":
            values["criterion"] = "entropy"
        return super().reconcile(values)

    @property
    def ranks_splits(self) -> bool:
        """Whether a split is made only if it lowers the impurity enough, or by more than others do."""
        return self.max_leaf_nodes < NO_LIMIT or self.min_impurity_decrease > 0

    @property
    def prunes(self) -> bool:
        """Whether a tree may lose some of the nodes that it has grown."""
        return self.ranks_splits or self.ccp_alpha > 0 or self.prune == "mdl"

    def sample_rate(self, n_rows: int) -> float:
        """Return how often a bootstrap sample has a row on average, if the table has so many."""
        if isinstance(self.max_samples, int):
            training_rows = n_rows * (1 - float(self.holdout or 0))
            return min(1.0, self.max_samples / max(1, training_rows))
        return float(self.max_samples or 1)

    def bagged_fraction(self, n_rows: int) -> float:
        """Return the fraction of the training rows that a tree is expected to draw, if the table has so many."""
        return -math.expm1(-self.sample_rate(n_rows)) if self.bootstrap else 1.0

    @property
    def meant_task(self) -> str | None:
        """The task that is asked for. A criterion or class weights say whether a target of numbers holds classes."""
        if self.task or not (self.criterion or self.class_weight):
            return self.task
        return "regress" if self.criterion == "squared_error" else "classify"

    def identity(self) -> dict[str, str]:
        """Return the options that a resumed run must repeat. The threads' scheme does not change the tree."""
        return {name: value for name, value in super().identity().items() if name != "scheme"}

    def n_features(self, n_attributes: int, is_classifier: bool, is_restart: bool = False) -> int:
        """Return how many attributes a node draws.

        By default that is all, or in a forest of classes their root, or under the strategy `restarts` half.
        """
        default: int | str = n_attributes
        if is_restart:
            default = math.ceil(n_attributes / 2)
        elif self.is_forest and is_classifier:
            default = "sqrt"
        wanted = self.max_features or default
        if wanted == "sqrt":
            count = math.isqrt(n_attributes)
        elif wanted == "log2":
            count = n_attributes.bit_length() - 1
        elif isinstance(wanted, Fraction):
            count = int(wanted * n_attributes)
        else:
            count = int(wanted)
        return min(n_attributes, max(1, count))


@dataclass(frozen=True)
class SingleTreeSettings(TreeSettings):
    """The settings of the algorithm `tree`."""

    restarts: int = option(8, WholeNumber(most=MAX_TREES), "The trees that the strategy restarts chooses from.")


@dataclass(frozen=True)
class ForestSettings(TreeSettings):
    """The settings of the algorithm `forest`."""

    is_forest: ClassVar[bool] = True

    trees: int = option(100, WholeNumber(most=MAX_TREES), "The number of trees.")
    bootstrap: bool = option(
        True, YesOrNo(), "Whether each tree learns from a bootstrap sample, or from all rows.", shown_default="a sample"
    )
    max_samples: int | Fraction | None = option(
        None,
        Parsed(_parse_max_samples),
        "The draws of a bootstrap sample, on average: a number, or a fraction of the rows such as 50%.",
        "N",
        shown_default="100%",
    )

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        bootstrap = values.get("bootstrap", True)
        if bootstrap not in (True, False):
            raise InputError(f"--bootstrap is True or False, not {bootstrap!r}")
        if not bootstrap and "max_samples" in values:
            raise InputError("--max-samples is the size of a bootstrap sample; leave it out, or keep --bootstrap on")
        return super().reconcile({**values, "bootstrap": bool(bootstrap)})

    def describe(self) -> dict[str, str]:
        """Return the options that bear on the cost. A forest always states its number of trees."""
        return {**super().describe(), "trees": str(self.trees)}
