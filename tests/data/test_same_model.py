"""One table gives one model, in whichever format it is saved and on any number of ranks."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.data.tables.memory import from_frame
from bspmine.data.tables.reading import TableReading
from bspmine.execution.calls import call
from bspmine.execution.jobs import Job

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")

N_ROWS = 300
FILES = "table.csv", "table.parquet", "table.h5", "table.zarr"
OPTIONS = {
    "forest": {"target": "sold", "trees": 2},
    "kmeans": {"clusters": 3, "restarts": 1},
    "mlp": {"target": "sold", "epochs": 2, "hidden": "4", "reproducible": True, "strategy": "exemplar"},
}


@pytest.fixture(scope="module")
def frame():
    """Numbers, categories and a date, with missing values in each. The columns are in the order of their names."""
    rng = np.random.default_rng(21)
    frame = pd.DataFrame(
        {
            "amount": (rng.integers(400, size=N_ROWS) / 8).astype(np.float32),
            "count": rng.integers(4, size=N_ROWS).astype(float),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=N_ROWS), "D"),
            "shop": rng.choice(["north", "south", "St Ives"], N_ROWS),
        }
    )
    score = (frame["day"] > "2023-07-01") * 2 + (frame["shop"] == "north") + frame["amount"] / 50 + frame["count"] / 3
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    return frame.assign(day=frame["day"].dt.date, sold=np.where(score + rng.random(N_ROWS) > 2.8, "yes", "no"))


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    frame.to_csv(folder / "table.csv", index=False)
    frame.to_parquet(folder / "table.parquet")
    days = pd.to_datetime(frame["day"]).to_numpy().astype("datetime64[D]")
    numbers = {"amount": frame["amount"].to_numpy(), "count": frame["count"].fillna(-1).to_numpy(np.int16)}
    words = {name: frame[name].fillna("").to_numpy(object) for name in ("shop", "sold")}

    with h5py.File(folder / "table.h5", "w") as file:
        file.update(numbers | words | {"day": days.astype(np.int64)})
        file["count"].attrs["_FillValue"] = -1
        file["day"].attrs["units"] = "days since 1970-01-01"
    group = zarr.open_group(folder / "table.zarr", mode="w", zarr_format=2)
    for name, values in (numbers | words | {"day": days}).items():
        dtype = str if name in words else values.dtype
        fill = {"fill_value": -1} if name == "count" else {}
        group.create_array(name, shape=values.shape, dtype=dtype, chunks=(64,), **fill)[:] = values
    return folder


def test_all_formats_give_the_same_table(frame, folder):
    def read(data):
        table = bspmine.read_table(data, target="sold")
        return [(column.name, column.categories, column.time) for column in table.columns], table.to_pandas()

    expected_columns, expected_cells = read(folder / FILES[0])
    assert expected_columns[2] == ("day", None, "date")
    for data in *(folder / name for name in FILES), frame, pl.read_parquet(folder / "table.parquet"):
        columns, cells = read(data)
        assert columns == expected_columns
        pd.testing.assert_frame_equal(cells, expected_cells, check_dtype=False, check_exact=True)


def saved_model(algorithm, data, ranks, options, out):
    """Return the content of the files that hold the model of a file or a frame."""
    job = Job.of(FAMILIES[algorithm], data, device="cpu", **options)

    def read(world, layout):
        if isinstance(data, Path):
            return job.family.data.read(world, job.open(), layout)
        own_rows = data[world.rank * N_ROWS // ranks : (world.rank + 1) * N_ROWS // ranks]
        return from_frame(world, own_rows, TableReading.parse(**job.reading))

    job.family.save(call(job, read, ranks).result, out)
    return tuple(path.read_bytes() for path in sorted(out.glob("model.*")))


@pytest.mark.parametrize("algorithm", OPTIONS)
def test_all_formats_give_the_same_model_on_one_rank_and_on_three(algorithm, frame, folder, tmp_path):
    expected = saved_model(algorithm, folder / FILES[0], 1, OPTIONS[algorithm], tmp_path)
    assert b"St Ives" in b"".join(expected)
    for data in *(folder / name for name in FILES), frame, pl.read_parquet(folder / "table.parquet"):
        for ranks in 1, 3:
            assert saved_model(algorithm, data, ranks, OPTIONS[algorithm], tmp_path) == expected


@pytest.mark.parametrize("algorithm", OPTIONS)
def test_a_float32_matrix_gives_the_same_model_however_it_is_held(algorithm, tmp_path):
    """HDF5 holds it as one matrix, NumPy's file column by column, and Parquet as float64."""
    values = np.random.default_rng(5).normal(size=(N_ROWS, 4)).astype(np.float32)
    values[:, -1] = values[:, 0] > values[:, 1]
    np.save(tmp_path / "x.npy", values)
    pd.DataFrame(values, columns=list("1234")).to_parquet(tmp_path / "x.parquet")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = values

    options = OPTIONS[algorithm] | ({} if algorithm == "kmeans" else {"target": "last"})
    paths = sorted(tmp_path.glob("x.*"))
    assert all(bspmine.read_table(path).is_float32 for path in paths)
    assert len({saved_model(algorithm, path, ranks, options, tmp_path) for path in paths for ranks in (1, 3)}) == 1
