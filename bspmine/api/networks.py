"""What the estimators of all networks share: scikit-learn's names for the options of training."""

import numbers
from typing import Any

import numpy as np

from bspmine.algorithms.neural.settings import batch_size_of
from bspmine.api.estimators import TableEstimator
from bspmine.errors import InputError

AUTO_BATCH = 200


class NetworkEstimator(TableEstimator):
    def _options(self, given: dict[str, Any], rows: int) -> dict[str, Any]:
        """scikit-learn divides `alpha` by the rows of a batch, and stops once the stalled epochs exceed the limit."""
        batch = batch_size_of(AUTO_BATCH if given["batch_size"] == "auto" else given["batch_size"]) or AUTO_BATCH
        alpha, limit, dtype = given["alpha"], given["n_iter_no_change"], given["dtype"]
        if given["early_stopping"] and limit is None:
            raise InputError("early_stopping needs an n_iter_no_change; give one, or leave early_stopping out")
        validates = given["early_stopping"] or given["strategy"] in ("restarts", "independent")
        return super()._options(given, rows) | {
            "optimizer": given["solver"],
            "weight_decay": float(alpha) / min(batch, rows)
            if isinstance(alpha, numbers.Real) and float(alpha) > 0
            else alpha,
            "batch_size": batch,
            "momentum": given.get("beta_1", given["momentum"]) if given["solver"] == "adam" else given["momentum"],
            "learning_rate": given["learning_rate_init"],
            "epochs": given["max_iter"],
            "patience": int(limit) + 1 if isinstance(limit, numbers.Integral) else limit,
            "tolerance": None if limit is None else given["tol"],
            "validation": given["validation_fraction"] if validates else None,
            "dtype": dtype if isinstance(dtype, str) else np.dtype(dtype).name,
        }

    @property
    def loss_curve_(self) -> list[float]:
        """Each epoch's mean training loss, without the penalty."""
        return self.model_.history["loss"].tolist()

    @property
    def loss_(self) -> float:
        return self.model_.losses["loss"]

    @property
    def n_iter_(self) -> int:
        return len(self.model_.history)
