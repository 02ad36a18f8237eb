"""Convert models and traces for other tools from Python, as `bspmine export` does."""

from bspmine.api.errors import as_input_errors
from bspmine.execution.exporting import export_runs
from bspmine.options.wording import naming_keywords
from costmodel.files import PathLike

_KEYWORDS = {"out": "out", "format": "format", "overwrite": "overwrite"}


def export(*runs: PathLike, out: PathLike, format: str = "chrome", overwrite: bool = False) -> None:
    """Write a model, or the traces of runs, in another tool's format.

    Parameters
    ----------
    *runs
        The folders of runs, or traces that programs have saved. For "lightgbm", one run or one saved model.
    out
        The file to write.
    format
        For traces, "chrome", which Perfetto opens, or "extra-p" for Extra-P's JSON Lines. For a model of trees,
        "lightgbm", which is the text that `lightgbm.Booster` loads.
    overwrite
        Whether `out` may replace a file that no export wrote.
    """
    with naming_keywords(_KEYWORDS, choices=("lightgbm",)), as_input_errors():
        export_runs(runs, out, format, overwrite)
