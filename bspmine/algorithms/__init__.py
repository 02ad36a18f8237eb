"""The built-in families of algorithms, by name."""

from bspmine.algorithms.boosting import BOOSTING
from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.genetic.rules import GA
from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.rbf import RBF
from bspmine.algorithms.plugin.loading import is_plugin, load_plugin
from bspmine.algorithms.trees import FOREST, TREE
from bspmine.errors import InputError

_BUILT_IN: list[AnyFamily] = [
    APRIORI,
    TREE,
    FOREST,
    BOOSTING,
    MLP,
    RBF,
    KMEANS,
    GA,
]
FAMILIES = {family.name: family for family in _BUILT_IN}


def find_family(name: str) -> AnyFamily:
    """Return the built-in family `name`, or load a plug-in that is given as FILE.py:NAME.

    Loading a plug-in runs its file, so the name must come from the user, and never from a stored file.
    """
    if is_plugin(name):
        return load_plugin(name)
    return built_in_family(name)


def built_in_family(name: str) -> AnyFamily:
    """Return the built-in family `name`. This never runs a user's file, so the name may come from a stored one."""
    if name not in FAMILIES:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(FAMILIES)}")
    return FAMILIES[name]
