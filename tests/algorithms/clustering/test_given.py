"""Files of centres to start from."""

import pandas as pd
import pytest

import bspmine

TABLE = pd.DataFrame({"x": [0.0, 1, 9, 10], "y": [5.0, 5, -5, -5]})


def centres_from(tmp_path, text):
    (tmp_path / "init.csv").write_text(text)
    return bspmine.KMeans(2, init=str(tmp_path / "init.csv"), max_iter=1).fit(TABLE).cluster_centers_.tolist()


@pytest.mark.parametrize("text", ["Y,X\n5,0\n-5,9\n", "x,b\n0,5\n9,-5\n", "a,b,\n0,5,\n9,-5,\n", "0,5\n9,-5\n"])
def test_columns_go_by_name_in_any_case_and_else_by_position(tmp_path, text):
    assert centres_from(tmp_path, text) == [[0.5, 5], [9.5, -5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y,width\n5,0\n-5,9\n", "has 'y' where the data has 'x'"),
        ("x,y\n0,5\n9,\n", "for 'y' in centre 2"),
        ("x;y\n1,234;5\n9;-5\n", r"line 2: cannot tell what 1,234 is; save it like centres\.csv"),
    ],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(bspmine.InputError, match=cause):
        centres_from(tmp_path, text)
