"""--map-label says so where it can do nothing."""

import pandas as pd
import pytest

from bspmine.algorithms.tabular.apply import predictions
from bspmine.algorithms.trees.settings import tree_settings
from bspmine.data.tables.whole import whole_table
from bspmine.errors import InputError
from bspmine.runtime import run
from tests.algorithms.trees.ways import grow


def test_training_needs_a_test_table():
    with pytest.raises(InputError, match="give --test"):
        tree_settings(map_label=["a=b"])


@pytest.mark.parametrize(
    ("task", "columns", "cause"),
    [
        ("classify", ["x"], "has no column 'y'"),
        ("regress", ["x", "y"], "predicts numbers"),
        ("classify", ["x", "y"], ""),
    ],
)
def test_applying_warns_if_there_is_no_label_to_map(caplog, task, columns, cause):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
    model = grow(whole_table(frame, target="y"), task=task).result
    table = whole_table(frame[columns], like=model.schema)
    assert len(run(lambda world: list(predictions(world, model, table, ["2=1"])), n_ranks=1).result) == 5
    assert cause in caplog.text
    assert caplog.text.count("--map-label has no effect") == bool(cause)
