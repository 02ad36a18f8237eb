"""Write a model, or the traces of runs, in another tool's format. The command and `bspmine.export` both come here."""

import os
from collections.abc import Sequence
from pathlib import Path

from bspmine.algorithms.plugin.loading import is_plugin
from bspmine.errors import InputError
from bspmine.execution.destinations import check_output_file, writing_output
from bspmine.execution.outputs import check_inputs, files_of
from bspmine.execution.stored_models import StoredModel, family_of_model, find_model
from costmodel.files import PathLike, stored_kind
from costmodel.interchange import FORMATS
from costmodel.records import load_run

_MODEL_FORMAT = "lightgbm"


def export_runs(runs: Sequence[PathLike], out: PathLike, format: str, overwrite: bool) -> None:
    """Export some runs, each of which is a folder or a saved trace, or else one run's model or a model's file."""
    if format == _MODEL_FORMAT:
        _export_model(runs, out, overwrite)
    elif format in FORMATS:
        _export_traces(runs, out, format, overwrite)
    else:
        raise InputError(f"there is no format {format!r}; choose from {', '.join([*FORMATS, _MODEL_FORMAT])}")


def _export_model(paths: Sequence[PathLike], out: PathLike, overwrite: bool) -> None:
    if len(paths) != 1:
        raise InputError(f"the format {_MODEL_FORMAT} holds one model; give one run's folder, or a saved model")
    stored = find_model(Path(paths[0]))
    check_inputs(Path(out).parent, [Path(out).name], stored.files)
    check_output_file(out, "export", overwrite)
    _write(_lightgbm_text(stored), out)


def _lightgbm_text(stored: StoredModel) -> str:
    model = None
    if not is_plugin(stored.algorithm):
        family = stored.family(plugin=None)
        model = family.open_model(stored.path) if stored.run is None else family.load(stored.path, stored.run.result)
    if model is None or not hasattr(model, "to_lightgbm"):
        raise InputError(
            f"{stored.path}: is a model of {stored.algorithm}, and LightGBM's format holds only trees; "
            "`bspmine apply` predicts with it"
        )
    return model.to_lightgbm()


def _export_traces(runs: Sequence[PathLike], out: PathLike, format: str, overwrite: bool) -> None:
    if not runs:
        raise InputError("there is nothing to export; give at least one run's folder, or a saved trace")
    paths = [os.fspath(run) for run in runs]
    for path in paths:
        if os.path.isfile(path) and family_of_model(stored_kind(path)):
            raise InputError(f"{path}: is a model, and has no trace; give a run's folder, or --format {_MODEL_FORMAT}")
    loaded = [(path, *load_run(path)) for path in paths]

    # The output must not replace a file of the runs themselves, even with --overwrite.
    in_folders = [os.path.join(path, name) for path, run, _ in loaded for name in files_of(run)]
    check_inputs(Path(out).parent, [Path(out).name], [*paths, *in_folders])
    check_output_file(out, "export", overwrite)
    _write(FORMATS[format](loaded), out)


def _write(text: str, out: PathLike) -> None:
    with writing_output(out, "export") as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
