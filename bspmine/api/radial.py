"""Networks of radial basis functions as scikit-learn estimators."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from bspmine.algorithms.neural.architectures.rbf import RBFWeights
from bspmine.algorithms.neural.rbf import RBF
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.api.estimators import RESOURCES_HELP, TableClassifier, TableRegressor, store_parameters
from bspmine.api.networks import NetworkEstimator
from bspmine.backend.arrays import Array
from costmodel.files import PathLike

_HELP = f"""`n_centres` is the number of neurons, and the other parameters are those of `MLPClassifier`.

    The scores of a row x are `intercept_` + exp(−|x − `centres_`|² ÷ 2 `widths_`²) @ `heights_`, where x has the
    standardised and one-hot `features` of `model_`. A regression's score is its standardised target.
    {RESOURCES_HELP}"""


class _Radial(NetworkEstimator):
    """What the two RBF networks share."""

    _FAMILY = RBF
    _PARAMETER_OF: ClassVar = {**NetworkEstimator._PARAMETER_OF, "centres": "n_centres"}

    def __init__(
        self,
        n_centres: int = RBFSettings.centres,
        *,
        solver: str = RBFSettings.optimizer,
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate_init: float = RBFSettings.learning_rate,
        momentum: float = RBFSettings.momentum,
        beta_1: float = RBFSettings.momentum,
        max_iter: int = 100,
        tol: float = RBFSettings.tolerance,
        n_iter_no_change: int | None = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        target_loss: float | None = None,
        dtype: Any = RBFSettings.dtype,
        reproducible: bool = False,
        exchange: str | None = None,
        restarts: int | None = None,
        categorical: Iterable[str | int] | None = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    @property
    def _weights(self) -> RBFWeights:
        return self.model_.architecture.parts(self.model_.weights)

    @property
    def heights_(self) -> Array:
        """The output weights, with shape (n_centres, n_outputs)."""
        return self._weights.heights

    @property
    def centres_(self) -> Array:
        """The neurons' centres, with shape (n_centres, n_features)."""
        return self._weights.centres

    @property
    def widths_(self) -> Array:
        """The neurons' widths, with shape (n_centres,)."""
        return np.exp(-self._weights.log_sharpness / 2) / 2**0.5

    @property
    def intercept_(self) -> Array:
        """The outputs' biases, with shape (n_outputs,)."""
        return self._weights.biases


class RBFClassifier(TableClassifier, _Radial):
    __doc__ = f"A network of radial basis functions for classes.\n\n    {_HELP}"


class RBFRegressor(TableRegressor, _Radial):
    __doc__ = f"A network of radial basis functions for one number.\n\n    {_HELP}"
