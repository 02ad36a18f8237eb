"""A program for mpirun on three ranks. Fitting on each rank's own sparse rows must equal fitting on all of them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from mpi4py import MPI
from sklearn.base import clone

import bspmine

RANK = MPI.COMM_WORLD.rank
OWN = slice(*[0, 0, 50, 120][RANK : RANK + 2])

random = np.random.default_rng(5)
DENSE = random.normal(size=(120, 6)) * (random.random((120, 6)) < 0.4)
AMOUNTS = DENSE[:, 0] - DENSE[:, 1]
MATRIX = scipy.sparse.csr_array(DENSE)
FRAME = pd.DataFrame(DENSE, columns=list("abcdef")).astype(pd.SparseDtype(float, 0)).assign(kind=["x", "y"] * 60)


def check(estimator, X, local_X):
    whole = clone(estimator).set_params(n_ranks=1).fit(X, AMOUNTS)
    local = clone(estimator).fit(bspmine.local(local_X), AMOUNTS[OWN])
    np.testing.assert_array_equal(local.predict(X), whole.predict(X), err_msg=repr(estimator))


if __name__ == "__main__":
    tree = bspmine.DecisionTreeRegressor(max_depth=4)
    for estimator in tree, bspmine.KMeans(3, random_state=0):
        check(estimator, MATRIX, MATRIX[OWN])
        check(estimator, MATRIX, DENSE[OWN] if RANK == 1 else MATRIX[OWN])
        check(estimator, FRAME, FRAME[OWN])
    np.testing.assert_array_equal(tree.fit(MATRIX, AMOUNTS).predict(DENSE), tree.fit(DENSE, AMOUNTS).predict(MATRIX))
    with pytest.raises(bspmine.InputError, match="different data"):
        tree.fit(MATRIX * (RANK + 1), AMOUNTS)
    print("checked")
