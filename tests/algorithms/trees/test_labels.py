"""--map-label reads a pair as it is meant, and says so where it can do nothing."""

from contextlib import closing

import pandas as pd
import pytest

from bspmine.algorithms.tabular.apply import write_predictions
from bspmine.algorithms.tabular.evaluation import evaluate
from bspmine.algorithms.trees.settings import SingleTreeSettings
from bspmine.data.tables.whole import whole_table
from bspmine.data.writers import CsvWriter
from bspmine.runtime import run
from tests.algorithms.trees.ways import grow
from tests.support import command, record, succeeds


def test_training_warns_if_there_is_no_test_table(warned):
    table = whole_table(pd.DataFrame({"x": [1, 2], "y": [0, 1]}), target="y")
    model = run(evaluate, grow(table).result, table, SingleTreeSettings.parse(map_label=["a=b"]), {}, n_ranks=1).result
    assert (model.n_nodes, warned.text.count("--map-label has no effect")) == (3, 1)


@pytest.mark.parametrize(
    ("task", "columns", "cause"),
    [
        ("classify", ["x"], "has no column 'y'"),
        ("regress", ["x", "y"], "predicts numbers"),
        ("classify", ["x", "y"], ""),
    ],
)
def test_applying_warns_if_there_is_no_label_to_map(warned, tmp_path, task, columns, cause):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
    model = grow(whole_table(frame, target="y"), task=task).result
    table = whole_table(frame[columns], like=model.schema)
    with closing(CsvWriter(tmp_path / "out.csv", model.output_fields(), has_header=True, is_gzipped=False)) as writer:
        run(write_predictions, model, table, lambda _: writer, {"2": "1"}, n_ranks=1)
    assert len(writer.path.read_text().splitlines()) == 5
    assert cause in warned.text
    assert warned.text.count("--map-label has no effect") == bool(cause)


def test_a_new_label_may_begin_with_the_head_of_the_arrow(tmp_path):
    (tmp_path / "old.csv").write_text("x,y\n1,<=50K\n2,>50K\n")
    (tmp_path / "new.csv").write_text("x,y\n1,<=50K.\n2,>50K.\n")
    maps = "--map-label=>50K.=>50K", "--map-label=<=50K.=<=50K"
    succeeds(command("run", "tree", "old.csv", "--target=y", "--test=new.csv", *maps, "--out=run", cwd=tmp_path))
    score = record(tmp_path / "run")["result"]["test"]
    assert (score["rows"], score["accuracy"]) == (2, 1)
