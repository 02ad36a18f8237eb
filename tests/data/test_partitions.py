"""The keys of partition folders are columns, as if the table had been saved in one file."""

import datetime
import shutil

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import bspmine
from bspmine.data.finding import find_files
from bspmine.execution import resuming
from tests.data.stored_tables import agreed_cells, cells, refused
from tests.support import command, succeeds

SALES = {
    "x": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
    "sold": ["yes", "yes", "no", "no", "yes", "no"],
    "shop": ["St Ives/Bay", "St Ives/Bay", "NA", "50% = é", None, "NA"],
    "year": [2023, 2024, 2024, None, 999, 2024],
    "day": [datetime.date(2024, 1, day) for day in (1, 1, 2, 3, 10, 2)],
    "code": ["007", "7", "07", "7", "007", "07"],
}
KEYS = ["shop", "year", "day", "code"]
EXPECTED = SALES | {"day": [(day - datetime.date(1970, 1, 1)).total_seconds() for day in SALES["day"]]}


def by_x(found):
    order = sorted(range(len(found["x"])), key=found["x"].__getitem__)
    return {name: [column[row] for row in order] for name, column in found.items()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("writer", ["parquet", "csv", "polars"])
def test_keys_are_typed_by_their_values(writer, tmp_path):
    folder = tmp_path / "run=1" / "sales"
    if writer == "polars":  # Its files hold the keys too.
        pl.DataFrame(SALES).write_parquet(folder, partition_by=KEYS, mkdir=True)
    else:
        pa.dataset.write_dataset(pa.table(SALES), folder, format=writer, partitioning=KEYS, partitioning_flavor="hive")
    (folder / "_SUCCESS").touch()
    assert by_x(agreed_cells(folder)) == EXPECTED
    assert list(cells(folder)) == list(SALES)
    assert bspmine.read_table(folder).columns[4].time == "date"
    for pattern in "*", "**", "shop=*/**/*.*":
        assert by_x(cells(folder / pattern)) == EXPECTED


def test_only_the_folders_below_the_named_one_count(tmp_path):
    write(tmp_path, {"a=1/b=2/part.csv": "x\n1\n", "a=1/b=3/more/c=4.csv": "x\n2\n"})
    assert cells(tmp_path / "a=1") == cells(tmp_path / "a=1" / "b=[23]") == {"x": [1, 2], "b": [2, 3]}
    assert cells(tmp_path / "a=1" / "b=2" / "part.csv") == {"x": [1]}


def test_options_name_keys_and_last_stays_the_files_own(tmp_path):
    write(tmp_path, {"shop=a/n=1/p.csv": "x,y,\n1,2,\n,,\n3,4,\n", "shop=b/n=2/p.csv": "x,y,\r\n5,6,\r\n"})
    assert agreed_cells(tmp_path, target="last") == {
        "x": [1, 3, 5],
        "shop": list("aab"),
        "n": [1, 1, 2],
        "y": [2, 4, 6],
    }
    assert agreed_cells(tmp_path, target="shop", ignore=["x", "y"]) == {"n": [1, 1, 2], "shop": list("aab")}
    assert cells(tmp_path, categorical=["n"], ignore=["shop"])["n"] == list("112")


def test_keys_alone_are_read_from_parquet(tmp_path):
    pd.DataFrame({"x": range(4), "a": [1, 1, 2, 2], "b": list("uvuv")}).to_parquet(tmp_path, partition_cols=["a", "b"])
    assert agreed_cells(tmp_path, ignore=["x"]) == {"a": [1, 1, 2, 2], "b": list("uvuv")}


def test_later_files_may_lack_the_header(tmp_path):
    write(tmp_path, {"k=a/p.csv": "x;y\n1,5;2\n", "k=b/p.csv": "3,5;4\n5;6\n"})
    assert agreed_cells(tmp_path) == {"x": [1.5, 3.5, 5], "y": [2, 4, 6], "k": list("abb")}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("loose.csv", "by no key"),
        ("a=2/p.csv", "is partitioned by a=…, and"),
        ("b=1/a=2/p.csv", "by b=…/a=…"),
        ("a=2/A=3/p.csv", "the same key"),
    ],
)
def test_uneven_folders_are_refused(other, cause, tmp_path):
    write(tmp_path, {"a=1/b=1/p.csv": "x\n1\n", other: "x\n2\n"})
    message = refused(tmp_path)
    assert cause in message
    assert other in message


def test_a_renamed_partition_changes_the_fingerprint(tmp_path):
    write(tmp_path, {"k=a/p.csv": "x\n1\n", "k=b/p.csv": "x\n2\n"})
    before = resuming._fingerprint(find_files(tmp_path))
    shutil.move(tmp_path / "k=b", tmp_path / "k=c")
    assert resuming._fingerprint(find_files(tmp_path)) != before


def test_a_model_learns_from_a_key_and_apply_keeps_it(tmp_path):
    rows = "x,sold\n" + "1,{0}\n2,{0}\n" * 2
    write(tmp_path / "sales", {"shop=north/p.csv": rows.format("yes"), "shop=south/p.csv": rows.format("no")})
    write(tmp_path / "new", {"shop=south/week=1/p.csv": "x\n1\n", "shop=north/week=2/p.csv": "x\n1\n"})
    succeeds(command("run", "tree", "sales", "--target", "sold", "--out", "run", cwd=tmp_path))
    succeeds(command("apply", "run", "new", "--keep", "shop,week", "--out", "out.csv", cwd=tmp_path))
    predicted = pd.read_csv(tmp_path / "out.csv")[["shop", "week", "prediction"]]
    assert predicted.to_numpy().tolist() == [["north", 2, "yes"], ["south", 1, "no"]]


def test_a_delta_table_is_refused_as_its_files_may_hold_deleted_rows(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pd.DataFrame({"x": [1, 2]}).to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(bspmine.InputError, match="is a Delta Lake table"):
        bspmine.read_table(tmp_path)
    assert len(bspmine.read_table(tmp_path / "**" / "*.parquet")) == 2
