"""HDF5 and Zarr give the values that were saved, in the layouts that h5py, NetCDF and xarray write."""

import asyncio
import base64
import json
import pickle
import struct
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

import bspmine
from bspmine.data.finding import find_files
from bspmine.data.stores.cf_times import time_units
from bspmine.execution import resuming
from tests.data.stored_tables import agreed_cells, cells, refused

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")

MATRIX = np.arange(21, dtype=np.float32).reshape(7, 3)
COLUMNS = {str(number): column.tolist() for number, column in enumerate(MATRIX.T, 1)}
LABELS = np.array([0, 1, 0, 1, 1, 0, 0])


def write_store(path, arrays, attributes=None, fills=None, chunk_rows=2):
    """Write arrays by their paths as HDF5, or as Zarr of the format in which the path ends."""
    attributes = attributes or {}
    fills = fills or {}
    is_hdf5 = path.suffix == ".h5"
    root = h5py.File(path, "w") if is_hdf5 else zarr.open_group(path, mode="w", zarr_format=int(path.suffix[-1]))
    for name, given in arrays.items():
        values = np.asarray(given)
        is_text = values.dtype.kind == "U"
        chunks = tuple(
            max(1, min(most, length)) for most, length in zip((chunk_rows, 2, 2), values.shape, strict=False)
        )
        if is_hdf5:
            values = values.astype(h5py.string_dtype()) if is_text else values
            layout = {"chunks": chunks, "compression": "gzip"} if values.ndim and values.size else {}
            array = root.create_dataset(name, data=values, fillvalue=fills.get(name), **layout)
        else:
            fill = {"fill_value": fills[name]} if name in fills else {}
            dtype = str if is_text else values.dtype
            array = root.create_array(name, shape=values.shape, dtype=dtype, chunks=chunks, **fill)
            array[...] = values
        array.attrs.update(attributes.get(name, {}))
    if is_hdf5:
        root.close()
    return path


@pytest.fixture(params=["table.h5", "table.zarr2", "table.zarr3"])
def path(request, tmp_path):
    return tmp_path / request.param


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def test_a_matrix_stays_float32_and_is_the_tables_own(path):
    write_store(path, {"deep/down/data": MATRIX, "version": 3})
    assert agreed_cells(path) == cells(path, 9) == COLUMNS
    table = bspmine.read_table(path)
    assert table.is_float32
    assert table.matrix.dtype == np.float32
    assert (table.matrix == MATRIX).all()
    assert cells(path, ignore=[1, 2]) == {"3": COLUMNS["3"]}
    assert bspmine.read_table(path, target=1).matrix is None


def test_x_and_y_stand_side_by_side(path):
    write_store(path, {"x": MATRIX, "label": np.array(["no", "yes"])[LABELS], "feature_names": ["u", "v", "w"]})
    expected = dict(zip("uvw", COLUMNS.values(), strict=True)) | {"label": [("no", "yes")[n] for n in LABELS]}
    assert list(agreed_cells(path, target="last").items()) == list(expected.items())
    assert bspmine.read_table(path, target="label").matrix.dtype == np.float32


def test_a_group_has_columns_of_each_type(path):
    arrays = {
        "x10": np.array([1.5, np.nan, 0], ">f8"),
        "x2": np.array([0, 255, 0], np.uint8),
        "ok": [True, False, True],
        "name": ["NA", "", "é"],
        "bytes": np.array(["é".encode(), b"b", b"b"]),
    }
    found = agreed_cells(write_store(path, arrays))
    assert list(found) == ["bytes", "name", "ok", "x2", "x10"]
    assert list(found.values()) == [
        ["é", "b", "b"],
        ["NA", None, "é"],
        ["True", "False", "True"],
        [0, 255, 0],
        [1.5, None, 0],
    ]


def test_records_are_rows(path):
    records = np.array([(1.5, b"a", 3), (2.5, b"b", 0)], [("size", "f4"), ("kind", "S4"), ("n", "i2")])
    write_store(path, {"table": records})
    assert agreed_cells(path) == {"size": [1.5, 2.5], "kind": ["a", "b"], "n": [3, 0]}


def test_records_of_hdf5_may_nest_and_have_enums(tmp_path):
    colour = h5py.enum_dtype({"red": 1, "blue": 4}, "i1")
    dtype = np.dtype([("at", "f4", 2), ("car", [("colour", colour), ("name", h5py.string_dtype())])])
    with h5py.File(tmp_path / "cars.h5", "w", userblock_size=512) as file:
        file["cars"] = np.array([((1, 2), (4, "Ka")), ((3, 4), (1, "Up"))], dtype)
    expected = {"at_1": [1, 3], "at_2": [2, 4], "car.colour": ["blue", "red"], "car.name": ["Ka", "Up"]}
    assert agreed_cells(tmp_path / "cars.h5") == expected


def test_declared_fills_are_missing_and_zeros_are_not(path):
    arrays = {
        "attribute": np.array([0, -999.9, 1, 2], np.float32),
        "several": [0, -1, -2, 3],
        "fill": np.array([0, 0, -9999, np.inf], np.float32),
        "zero": [0, 0, 0, 1],
        "declared_zero": [0, 1, 2, 3],
        "packed": np.array([0, 5, -1, -20], np.int16),
    }
    attributes = {
        "attribute": {"_FillValue": -999.9},
        "several": {"missing_value": [-1, -2, 0.5]},
        "fill": {"missing_value": "inf"},
        "declared_zero": {"_FillValue": 0},
        "packed": {"_FillValue": -1, "scale_factor": 0.5, "add_offset": 10},
    }
    write_store(path, arrays, attributes, fills={"fill": -9999, "zero": 0})
    assert agreed_cells(path) == {
        "attribute": [0, None, 1, 2],
        "several": [0, None, None, 3],
        "fill": [0, 0, None, None],
        "zero": [0, 0, 0, 1],
        "declared_zero": [None, 1, 2, 3],
        "packed": [10, 12.5, None, 0],
    }


def test_times_count_from_each_files_epoch(path):
    for name, units, counts in ("a", "days since 2020-01-01", [0, -1, 31]), ("b", "days since 2021-01-01", [1, 2, -1]):
        attributes = {"day": {"units": units, "_FillValue": -1}, "at": {"units": "hours since 2020-1-1 6:00:00Z"}}
        write_store(path.with_stem(name), {"day": counts, "at": [0, 1.5, np.nan]}, attributes)
    found = agreed_cells(path.parent)
    days = [seconds(2020, 1, 1), None, seconds(2020, 2, 1), seconds(2021, 1, 2), seconds(2021, 1, 3), None]
    assert found == {"at": [seconds(2020, 1, 1, 6), seconds(2020, 1, 1, 7, 30), None] * 2, "day": days}
    assert [column.time for column in bspmine.read_table(path.with_stem("*")).columns] == ["timestamp", "date"]


def test_an_epoch_before_1582_is_julian():
    units = time_units("hours since 1-1-1 00:00:0.0", "")
    assert units.epoch / 1e6 + 17_067_072 * units.seconds == seconds(1948, 1, 1)  # So NCEP's reanalysis begins.
    assert time_units("days since 2000-01-01", "noleap") is None


def test_files_must_agree_on_units_that_are_not_converted(tmp_path):
    for year in 2000, 2001:
        write_store(tmp_path / f"{year}.h5", {"t": [0, 1]}, {"t": {"units": f"months since {year}-01-01"}})
    assert "other units" in refused(tmp_path)


def test_netcdf_dimensions_are_no_columns(tmp_path):
    with h5py.File(tmp_path / "obs.nc", "w", track_order=True) as file:
        for name, length in ("obs", 3), ("letters", 2):
            file.create_dataset(name, (length,), "f4").make_scale(
                "This is a netCDF dimension but not a netCDF variable."
            )
        file["wind"] = np.array([1, -2, 3], np.int8)
        file["wind"].attrs["_Unsigned"] = np.bytes_("true")
        file.create_dataset("cover", data=np.array([255, 0, 1], np.uint8), fillvalue=255)
        file.create_dataset("heat", data=np.array([9.96921e36, 0, 1], np.float32), fillvalue=9.96921e36)
        file["site"] = np.array([[b"a", b""], [b"b", b"c"], [b"a", b""]])
        file["site"].dims[1].attach_scale(file["letters"])
        file["sky"] = [1, 2, 1]
        file["sky"].attrs.update(flag_values=[1, 2], flag_meanings="clear grey")
        for name in "wind", "cover", "heat", "site", "sky":
            file[name].dims[0].attach_scale(file["obs"])
    assert list(agreed_cells(tmp_path / "obs.nc").items()) == [
        ("wind", [1, 254, 3]),
        ("cover", [255, 0, 1]),
        ("heat", [None, 0, 1]),
        ("site", ["a", "bc", "a"]),
        ("sky", ["clear", "grey", "clear"]),
    ]


def test_xarrays_coordinates_name_the_columns(tmp_path):
    arrays = {"X": MATRIX, "ok": LABELS.astype(np.int8), "index": range(7), "feature": ["u", "v", "w"]}
    attributes = {name: {"_ARRAY_DIMENSIONS": ["feature" if name == "feature" else "index"]} for name in arrays}
    fill = base64.b64encode(struct.pack("<d", 3)).decode()
    attributes["X"] = {"_ARRAY_DIMENSIONS": ["index", "feature"], "_FillValue": fill}
    attributes["ok"]["dtype"] = "bool"
    found = agreed_cells(write_store(tmp_path / "x.zarr3", arrays, attributes))
    assert list(found) == ["u", "v", "w", "ok"]
    assert (found["u"][:3], found["ok"][:2]) == ([0, None, 6], ["False", "True"])


def test_several_tables_are_listed(path):
    write_store(path, {"train": MATRIX, "test": MATRIX, "more/X": MATRIX[:4], "more/y": LABELS[:4], "more/z": LABELS})
    message = refused(path)
    for listed in "--dataset", "/train (7 × 3)", "/test (7 × 3)", "/more/X,/more/y (2 arrays of 4 rows)", "/more/z (7)":
        assert listed in message
    assert cells(path, dataset="train") == COLUMNS
    assert cells(path, dataset="train, more/z") == COLUMNS | {"z": LABELS.tolist()}
    assert list(cells(path, dataset="/")) == [f"{name}_{number}" for name in ("test", "train") for number in (1, 2, 3)]
    assert "must have the same rows" in refused(path, dataset="train,more/y")
    assert "/more has 'X', 'y', 'z'" in refused(path, dataset="more/w")


def test_what_is_no_column_is_refused_until_it_is_left_out(path):
    write_store(path, {"images": np.zeros((7, 2, 2)), "wave": LABELS * 1j, "y": LABELS})
    assert "/images has 3 dimensions (7 × 2 × 2)" in refused(path)
    assert "complex128" in refused(path, ignore=["images"])
    assert cells(path, ignore=["images", "wave"]) == {"y": LABELS.tolist()}


def test_faulty_cells_are_named(path):
    write_store(path, {"x": np.where(MATRIX == 16, np.inf, MATRIX), "town": np.array([b"K\xf6ln"] * 7)})
    assert "row 6: column '2' is infinite" in refused(path, ignore=["town"])
    assert "'town' is not UTF-8 text; give its --encoding" in refused(path)
    assert cells(path, ignore=[2], encoding="latin-1")["town"] == ["Köln"] * 7


@pytest.mark.parametrize(
    ("attributes", "members", "cause"),
    [
        ({"pandas_type": "frame"}, ["axis1", "block0_values"], "pandas' HDFStore"),
        ({"encoding-type": "dataframe"}, ["_index", "codes"], "AnnData"),
        ({}, ["data", "indices", "indptr"], "sparse matrix"),
    ],
)
def test_other_layouts_are_refused_by_name(attributes, members, cause, tmp_path):
    path = write_store(tmp_path / "other.h5", {f"df/{name}": LABELS for name in members})
    with h5py.File(path, "a") as file:
        file["df"].attrs.update(attributes)
    assert cause in refused(path)
    assert cause in refused(path, dataset="df")


@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual"])
def test_no_other_file_is_read(way, tmp_path):
    other = str(write_store(tmp_path / "other.h5", {"group/x": LABELS}))
    with h5py.File(tmp_path / "main.h5", "w") as file:
        file["own/y"] = LABELS
        file["own/circle"] = h5py.SoftLink("/own/circle")
        if way == "link":
            file["own/x"] = h5py.ExternalLink(other, "group/x")
        elif way == "soft link":
            file["away"] = h5py.ExternalLink(other, "group")
            file["own/x"] = h5py.SoftLink("/away/x")
        elif way == "storage":
            file.create_dataset("own/x", (7,), "u1", external=[(other, 0, 7)])
        else:
            layout = h5py.VirtualLayout((7,), "i8")
            layout[:] = h5py.VirtualSource(other, "group/x", (7,))
            file.create_virtual_dataset("own/x", layout)
    assert "main.h5: /own/x is" in refused(tmp_path / "main.h5", dataset="own")
    assert cells(tmp_path / "main.h5", dataset="own", ignore=["x"]) == {"y": LABELS.tolist()}


class _Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_pickle_is_never_loaded(zarr_format, tmp_path):
    folder = write_store(tmp_path / f"x.zarr{zarr_format}", {"x": LABELS}) / "x"
    name, chunk = (".zarray", "0") if zarr_format == 2 else ("zarr.json", "c/0")
    metadata = json.loads((folder / name).read_text())
    if zarr_format == 2:
        metadata["compressor"] = {"id": "pickle"}
    else:
        metadata["codecs"] = [{"name": "sharding_indexed", "configuration": {"codecs": [{"name": "numcodecs.pickle"}]}}]
    (folder / name).write_text(json.dumps(metadata))
    (folder / chunk).write_bytes(pickle.dumps(_Touches(tmp_path / "touched")))
    assert "the codec 'pickle'" in refused(folder)
    assert not (tmp_path / "touched").exists()


def test_damage_gives_one_message(path):
    write_store(path, {"x": MATRIX})
    if path.is_dir():
        chunk = max(file for file in path.rglob("[0-9]*") if file.is_file())
        chunk.write_bytes(chunk.read_bytes()[:-5])
        assert "damaged Zarr" in refused(path)
        next((path / "x").glob("*zarr*")).write_text("{")
        assert "damaged Zarr" in refused(path)
        return
    with h5py.File(path) as file:
        offset = file["x"].id.get_chunk_info(5).byte_offset
    stored = path.read_bytes()
    for content in stored[:offset] + b"\xff" * 8 + stored[offset + 8 :], stored[:-100], stored[:30]:
        path.write_bytes(content)
        assert "damaged HDF5" in refused(path)


def test_a_missing_library_is_named(path, monkeypatch):
    write_store(path, {"x": MATRIX})
    extra, library, module = ("zarr", "zarr.storage", "zarr_folder") if path.is_dir() else ("hdf5", "h5py", "hdf5")
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"bspmine.data.stores.{module}", raising=False)
    assert f"pip install 'bspmine[{extra}]'" in refused(path)


def test_long_chunks_are_decoded_once_within_a_budget(path, monkeypatch):
    values = np.random.default_rng(0).integers(9, size=(6000, 5)).astype(np.float32)
    write_store(path, {"x": values, "y": values[:, 0].astype(int)}, chunk_rows=2500)
    whole = cells(path)
    counted = []
    work_of = bspmine.data.stores.arrays.StoredArray.work_of
    monkeypatch.setattr(
        "bspmine.data.stores.arrays.StoredArray.work_of", lambda array, out: counted.append(1) or work_of(array, out)
    )
    assert cells(path, budget=2**18) == whole
    assert len(counted) == 3 * 3 + 3
    assert cells(path, 3, budget=2**18) == whole
    assert "save it in smaller chunks" in refused(path, budget=2**16)


def test_zarr_is_read_inside_a_notebooks_loop(tmp_path):
    async def read():
        return bspmine.read_table(write_store(tmp_path / "x.zarr3", {"x": MATRIX}))

    assert (asyncio.run(read()).matrix == MATRIX).all()


def test_stores_may_be_partitioned(path):
    for key in "ab":
        (path.parent / f"k={key}").mkdir()
        write_store(path.parent / f"k={key}" / path.name, {"x": MATRIX})
    assert agreed_cells(path.parent) == {name: 2 * column for name, column in COLUMNS.items()} | {
        "k": list(7 * "a" + 7 * "b")
    }


def test_a_changed_value_changes_the_fingerprint(path):
    def fingerprint():
        return resuming._fingerprint(find_files(path))

    write_store(path, {"x": MATRIX})
    before = fingerprint()
    assert fingerprint() == before
    write_store(path, {"x": np.where(MATRIX == 20, 21, MATRIX)})
    assert fingerprint() != before


def test_contiguous_floats_are_read_as_h5py_reads_them(tmp_path, monkeypatch):
    monkeypatch.setattr("bspmine.data.stores.hdf5._CHECKED_BYTES", 16)
    monkeypatch.setattr("bspmine.data.stores.batches._TASK_BYTES", 24)
    with h5py.File(tmp_path / "x.h5", "w", userblock_size=1024) as file:
        file.create_dataset("x", data=MATRIX, fillvalue=20)
        file.create_dataset("unwritten", (7,), "f8")
        file["y"] = LABELS.astype(">f4")
        expected = COLUMNS | {"3": [*COLUMNS["3"][:-1], None], "unwritten": [0] * 7, "y": LABELS.tolist()}
        file.flush()
        held = file["x"]
        held[0, 0] = -1  # HDF5 keeps so small a change in memory while the dataset is open.
        expected["1"] = [-1, *COLUMNS["1"][1:]]
        assert cells(tmp_path / "x.h5") == expected
    assert agreed_cells(tmp_path / "x.h5") == expected


def test_a_matrix_is_transposed_tile_by_tile(tmp_path, monkeypatch):
    for name, value in {"TILE_BYTES": 1, "LEAST_TILE_ROWS": 40, "_STRIP_BYTES": 1}.items():
        monkeypatch.setattr(f"bspmine.data.tables.row_matrices.{name}", value)
    values = np.random.default_rng(0).integers(99, size=(201, 5))
    for name, dtype in ("a", np.float32), ("b", np.int16):
        write_store(tmp_path / f"{name}.h5", {"x": values.astype(dtype)}, chunk_rows=50)
    expected = {str(number): 2 * values[:, number - 1].tolist() for number in (1, 3, 5, 2)}
    assert agreed_cells(tmp_path, target=2, ignore=[4]) == expected


def test_labels_of_another_length_are_never_dropped(tmp_path):
    assert "/X (7 × 3); /y (3)" in refused(write_store(tmp_path / "x.h5", {"X": MATRIX, "y": ["a", "b", "c"]}))


def test_attributes_of_odd_types_do_no_harm(tmp_path):
    attributes = {"x": {"missing_value": [None, 1, "none", {}], "_FillValue": 10**30, "units": 5}}
    path = write_store(tmp_path / "x.zarr3", {"x": [0, 1], "y": [2, 3]}, attributes | {"y": {"scale_factor": "much"}})
    assert "/y has a scale_factor that is not one number" in refused(path)
    assert cells(path, ignore=["y"]) == {"x": [0, None]}
