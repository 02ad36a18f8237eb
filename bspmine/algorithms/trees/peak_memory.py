from sympy import *
from bspmine.algorithms.trees.cost import *


def with_shared_lists(s):
    return 16 * a * n / p


def with_whole_lists(s, moves=False):
    return 16 * a * n / p


def with_all_lists(s, f):
    return 16 * a * n
