"""Genetic algorithms."""

from bspmine.algorithms.family import Family

FAMILIES: tuple[Family, ...] = ()
