"""The files that a run of `boosting` leaves in its folder."""

from pathlib import Path

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.model import BoostedModel
from bspmine.algorithms.boosting.model_file import read_model_file
from bspmine.algorithms.family import Summary
from bspmine.algorithms.history import History
from bspmine.backend.kernel import kernel
from costmodel.files import PathLike


@kernel("trees", "nodes", workload=WORKLOAD)
def write_boosted_trees(model: BoostedModel, folder: Path) -> tuple[None, tuple[int, int]]:
    """Write the model and its history."""
    model.save(folder / "model.json")
    model.history.save(folder)
    return None, (model.n_trees, len(model.trees.attribute))


def save(model: BoostedModel, folder: Path) -> Summary:
    """Write the model's files, and return its summary for run.json."""
    write_boosted_trees(model, folder)
    return {
        "task": "classify" if model.classes else "regress",
        "classes": model.classes,
        "loss": model.loss,
        "rounds": model.n_rounds,
        "trees": model.n_trees,
        "leaves": model.n_leaves,
        "training_loss": model.history["loss"].item(model.n_rounds),
        "importances": model.importances,
        **model.scores,
    }


def load(folder: Path, summary: Summary) -> BoostedModel:
    """Open a run's model, with its history and its scores."""
    model = open_model(folder / "model.json")
    model.history = History.load(folder)
    model.take_scores(summary)
    return model


def open_model(path: PathLike) -> BoostedModel:
    """Open what `BoostedModel.save` wrote. That file has only the trees, so the history is empty."""
    return BoostedModel(*read_model_file(path), History("round", [], {"loss": []}))
