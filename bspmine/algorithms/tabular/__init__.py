"""What the families that learn from tables share. This module is light enough for `--help` to import."""

from bspmine.algorithms.family import Application, Option

TASK = Option("task", str, "classify or regress. By default the target decides.", "TASK")
HOLDOUT = Option("holdout", str, "Keep this share of the rows out of training, and test on them: 0.2 or 20%.", "SHARE")
TEST = Option("test", str, "Test on this table.", "DATA")
MAP_LABEL = Option("map_label", list[str], "In new data, read the label OLD as NEW. May be repeated.", "OLD=NEW")
_KEEP = Option("keep", list[str], "Tables: columns to copy to the output, such as ids.", "COLUMNS")

CHECK = f"{__name__}.evaluation:check"
EVALUATE = f"{__name__}.evaluation:evaluate"


def application(load: str, files: tuple[str, ...], has_labels: bool = True) -> Application:
    """`bspmine apply` for the `TableModel` that `load` gives. `files` are the family's own."""
    return Application(
        options=(_KEEP, MAP_LABEL) if has_labels else (_KEEP,),
        files=("run.json", "trace.json", *files),
        load=load,
        open=f"{__name__}.apply:open_like",
        predictions=f"{__name__}.apply:predictions",
        is_parallel=True,
    )
