"""The families of algorithms, by name."""

from bspmine.algorithms import clustering, genetic, itemsets, neural, trees
from bspmine.algorithms.family import Family
from bspmine.errors import InputError

FAMILIES = {
    family.name: family
    for family in (
        itemsets.APRIORI,
        trees.TREE,
        trees.FOREST,
        *neural.FAMILIES,
        *clustering.FAMILIES,
        *genetic.FAMILIES,
    )
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(FAMILIES)}")
    return FAMILIES[name]
