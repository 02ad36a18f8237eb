"""Perceptrons and radial-basis networks."""

from bspmine.algorithms.family import Family

FAMILIES: tuple[Family, ...] = ()
