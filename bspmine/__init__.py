"""Parallel data mining on MPI that predicts what a job will cost before it runs.

Each name below is imported on first use, so that `import bspmine` loads neither numba nor scikit-learn.
"""

from typing import TYPE_CHECKING

from bspmine.lazy import exports
from bspmine.version import __version__ as __version__

if TYPE_CHECKING:
    from bspmine.algorithms.itemsets.model import Itemsets as Itemsets
    from bspmine.algorithms.itemsets.rules.model import Rules as Rules
    from bspmine.algorithms.plugin.algorithm import Algorithm as Algorithm
    from bspmine.api.baskets import read_baskets as read_baskets
    from bspmine.api.boosting import GradientBoostingClassifier as GradientBoostingClassifier
    from bspmine.api.boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from bspmine.api.calibration import calibrate as calibrate
    from bspmine.api.clustering import KMeans as KMeans
    from bspmine.api.evolution import evolve as evolve
    from bspmine.api.exporting import export as export
    from bspmine.api.genetic_rules import GeneticRuleClassifier as GeneticRuleClassifier
    from bspmine.api.itemsets import association_rules as association_rules
    from bspmine.api.itemsets import frequent_itemsets as frequent_itemsets
    from bspmine.api.loading import load as load
    from bspmine.api.local_data import local as local
    from bspmine.api.perceptrons import MLPClassifier as MLPClassifier
    from bspmine.api.perceptrons import MLPRegressor as MLPRegressor
    from bspmine.api.prediction import compare as compare
    from bspmine.api.prediction import predict as predict
    from bspmine.api.radial import RBFClassifier as RBFClassifier
    from bspmine.api.radial import RBFRegressor as RBFRegressor
    from bspmine.api.tables import read_table as read_table
    from bspmine.api.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from bspmine.api.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from bspmine.api.trees import RandomForestClassifier as RandomForestClassifier
    from bspmine.api.trees import RandomForestRegressor as RandomForestRegressor
    from bspmine.errors import InputError as InputError
    from bspmine.errors import InputWarning as InputWarning
    from bspmine.errors import PartialResultError as PartialResultError

_MODULE_OF = {
    "Algorithm": "algorithms.plugin.algorithm",
    "DecisionTreeClassifier": "api.trees",
    "DecisionTreeRegressor": "api.trees",
    "GeneticRuleClassifier": "api.genetic_rules",
    "GradientBoostingClassifier": "api.boosting",
    "GradientBoostingRegressor": "api.boosting",
    "InputError": "errors",
    "InputWarning": "errors",
    "Itemsets": "algorithms.itemsets.model",
    "KMeans": "api.clustering",
    "MLPClassifier": "api.perceptrons",
    "MLPRegressor": "api.perceptrons",
    "PartialResultError": "errors",
    "RBFClassifier": "api.radial",
    "RBFRegressor": "api.radial",
    "RandomForestClassifier": "api.trees",
    "RandomForestRegressor": "api.trees",
    "Rules": "algorithms.itemsets.rules.model",
    "association_rules": "api.itemsets",
    "calibrate": "api.calibration",
    "compare": "api.prediction",
    "evolve": "api.evolution",
    "export": "api.exporting",
    "frequent_itemsets": "api.itemsets",
    "load": "api.loading",
    "local": "api.local_data",
    "predict": "api.prediction",
    "read_baskets": "api.baskets",
    "read_table": "api.tables",
}

__all__ = list(_MODULE_OF)
__getattr__ = exports(__name__, _MODULE_OF)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
