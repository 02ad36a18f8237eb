"""Multilayer perceptrons as scikit-learn estimators."""

from collections.abc import Iterable
from typing import Any, ClassVar

from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.api.estimators import RESOURCES_HELP, TableClassifier, TableRegressor, store_parameters
from bspmine.api.networks import NetworkEstimator
from bspmine.backend.arrays import Array
from costmodel.files import PathLike

_HELP = f"""Parameters that scikit-learn's perceptron has too mean the same. The others are the command's options.
    Numbers are standardised, and so is a regression's target. `coefs_` apply to the `features` of `model_`.
    {RESOURCES_HELP}"""


class _Perceptron(NetworkEstimator):
    """What the two perceptrons share."""

    _FAMILY = MLP
    _PARAMETER_OF: ClassVar = {**NetworkEstimator._PARAMETER_OF, "hidden": "hidden_layer_sizes"}

    def __init__(
        self,
        hidden_layer_sizes: int | Iterable[int] = MLPSettings.hidden,
        activation: str = MLPSettings.activation,
        *,
        solver: str = MLPSettings.optimizer,
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate_init: float = MLPSettings.learning_rate,
        momentum: float = MLPSettings.momentum,
        beta_1: float = MLPSettings.momentum,
        max_iter: int = 200,
        tol: float = MLPSettings.tolerance,
        n_iter_no_change: int | None = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        target_loss: float | None = None,
        dtype: Any = MLPSettings.dtype,
        reproducible: bool = False,
        exchange: str | None = None,
        micro_batches: int | None = None,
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

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        options = super()._options(parameters, rows)
        if options["activation"] == "logistic":
            options["activation"] = "sigmoid"
        return options

    @property
    def coefs_(self) -> list[Array]:
        """Each layer's weights, with shape (inputs, outputs)."""
        return [matrix for matrix, _ in self.model_.architecture.layers(self.model_.weights)]

    @property
    def intercepts_(self) -> list[Array]:
        """Each layer's biases, with shape (outputs,)."""
        return [biases for _, biases in self.model_.architecture.layers(self.model_.weights)]


class MLPClassifier(TableClassifier, _Perceptron):
    __doc__ = f"A multilayer perceptron for classes.\n\n    {_HELP}"


class MLPRegressor(TableRegressor, _Perceptron):
    __doc__ = f"A multilayer perceptron for one number.\n\n    {_HELP}"
