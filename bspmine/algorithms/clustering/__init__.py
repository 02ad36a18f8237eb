"""k-means."""

from bspmine.algorithms.family import Family

FAMILIES: tuple[Family, ...] = ()
