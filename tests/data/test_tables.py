"""Tables as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.data import chunks
from bspmine.data.sampling import scaled_work
from bspmine.data.tables import arrow_pieces, collector, read, typed_csv
from bspmine.data.tables.agrawal import BLOCK_ROWS, Agrawal
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sniff import open_table
from bspmine.runtime import run
from tests.support import command, public_data, python, succeeds

CLEAN = "size,kind,y\n1.5,red,a\n,dark red,b\n-2000,,a\n4,red,b\n"
ROWS = [[1.5, "red", "a"], [None, "dark red", "b"], [-2000, None, "a"], [4, "red", "b"]]
ARFF = """% a comment
@RELATION r
@attribute size REAL
@attribute 'kind' {red, 'dark red'}
@attribute y{a,b}

@data
1.5, red, a
% another
?, 'dark red', b % and one here
-2000,?,"a"
4,red,b
"""
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5").replace("2000", "2.000,0"),
    "quoted thousands": CLEAN.replace("-2000", '"-2,000"'),
    "a mark, CRLF and empty rows": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n,,\r\n"),
    "a title": "Sales of 2024\n\n" + CLEAN,
    "a spreadsheet's title": "Exported,,\n,,\n" + CLEAN,
    "a comment as wide as the table": "# made by a, b, c\n" + CLEAN,
    "spaces and quotes": CLEAN.replace(",", ", ").replace("dark red", '"dark red"'),
    "other words for missing": CLEAN.replace("\n,", "\nNA,").replace(",,", ",?,"),
    "an index from pandas": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "no last line end": CLEAN.strip(),
    "ARFF": ARFF,
}


def rows_of(path, ranks=1, **reading):
    """Return all ranks' rows by value, so that they are equal only if the ranks agree on types and codes."""

    def program(world):
        table = read_share(world, open_table(path, **reading))
        local_chunks = table.chunks(*table.local_range(world.rank), range(len(table.columns)))
        local_rows = [row for chunk in local_chunks for row in chunk.values.T]
        by_rank = world.allgather_objects((table.columns, local_rows), label="all")
        assert all(columns == table.columns for columns, _ in by_rank)
        return table.columns, [row for _, rows in by_rank for row in rows]

    columns, rows = run(program, n_ranks=ranks).result

    def cell(value, column):
        if np.isnan(value):
            return None
        return value if column.categories is None else column.categories[int(value)]

    return [list(map(cell, row, columns)) for row in rows]


@pytest.fixture
def save(tmp_path):
    def saved(text, name="table.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return saved


@pytest.fixture(params=["narrow", "wide"])
def either_width(request, monkeypatch):
    """Run a test as it is, and again with every file parsed as a wide one is."""
    if request.param == "wide":
        monkeypatch.setattr(typed_csv, "MAX_NARROW_WIDTH", 1)


@pytest.fixture
def only_typed_columns(monkeypatch):
    """Fail if any chunk of CSV is parsed a second time, as strings."""
    monkeypatch.setattr(arrow_pieces, "collect_as_strings", None)


def use_chunks_of(monkeypatch, n_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", n_bytes)
    monkeypatch.setattr(read, "CSV_CHUNK_BYTES", n_bytes)


@pytest.mark.parametrize("ranks", [1, 2, 7])
@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_rows(save, either_width, form, ranks):
    assert rows_of(save(SAVED[form]), ranks, target="Y") == ROWS
    assert rows_of(save(gzip.compress(SAVED[form].encode())), ranks, target="last") == ROWS


@pytest.mark.parametrize("ranks", [1, 3])
def test_so_do_parquet_numpy_frames_and_parts(tmp_path, ranks):
    frame = pd.DataFrame(ROWS, columns=["size", "kind", "y"], index=[9, 8, 7, 6])
    frame.astype({"y": "category"}).to_parquet(tmp_path / "table.parquet")
    np.save(tmp_path / "table.npy", frame.fillna({"kind": ""}).to_records(False, {"kind": "U9", "y": "S1"}))
    parts = tmp_path / "parts"
    parts.mkdir()
    for number in (0, 1):
        frame[2 * number : 2 * number + 2].to_csv(parts / f"{number}.csv", index=False)
    for name in ("table.parquet", "table.npy", "parts"):
        assert rows_of(tmp_path / name, ranks, target="y") == ROWS, name
    assert bspmine.read_table(frame).to_pandas().equals(bspmine.read_table(parts).to_pandas())
    np.save(tmp_path / "plain.npy", np.arange(12, dtype=">f4").reshape(4, 3))
    assert rows_of(tmp_path / "plain.npy", ranks, target=1, ignore=[2]) == [[2, 0], [5, 3], [8, 6], [11, 9]]


def test_each_column_has_its_own_decimal_sign(save):
    path = save('x,pair,y\n1.234,"3,7",a\n0.500,"1,2",b\n')
    assert rows_of(path) == [[1.234, 3.7, "a"], [0.5, 1.2, "b"]]


@pytest.mark.parametrize(("first", "row"), [("u,,", ["u", None, None]), (",,5", [None, None, 5])])
def test_a_first_row_with_gaps_is_no_title(save, first, row):
    assert rows_of(save(first + "\nu,1,2\nv,3,4\n"), header=False)[0] == row


def test_a_row_is_blank_only_if_its_ignored_columns_are_too(save, either_width):
    assert rows_of(save("id,x,z\n1,5,6\n2,,\n,,\n"), ignore="id") == [[5, 6], [None, None]]


def test_numbers_with_units_are_pointed_out(save, warned):
    rows_of(save("rate,x\n12%,1\n15%,2\n"))
    assert "column 'rate' is mostly numbers, but is read as categories" in warned.text


def test_numbers_are_the_nearest_floats(save, either_width, only_typed_columns):
    random = np.random.default_rng(0)
    values = (random.normal(size=3000) * 10.0 ** random.integers(-60, 60, 3000)).tolist()
    texts = [form.format(value) for value in values for form in ("{!r}", "{:.18e}", "{:+.3E}")]
    texts += [f"{value:.{digits}f}" for digits in range(16) for value in 1000 * random.random(50)]
    texts += ["0", "-0", ".5", "5.", "007", "0.00012345678901234567", "9999999999999999999", "1e22", " 3 ", '"4"']
    table = bspmine.read_table(save("x,y\n" + "".join(f"{text},a\n" for text in texts)), separator=",")
    nearest = np.array([float(text.strip('"')) for text in texts])
    assert table.values[0].between(0, len(texts)).tobytes() == nearest.tobytes()


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_clean_file_is_parsed_once(save, monkeypatch, either_width, only_typed_columns, ranks):
    monkeypatch.setattr(typed_csv, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(typed_csv, "_BLOCK_BYTES_PER_FIELD", 1)
    rows = [[row if row % 7 else None, f"k{row // 40}" if row % 5 else None, row % 3] for row in range(900)]
    lines = [f"{y},id{number},{'NA' if x is None else x},{kind or ''}\n" for number, (x, kind, y) in enumerate(rows)]
    path = save("y,id,x,kind\n" + "".join(lines))
    assert rows_of(path, ranks, target="y", ignore="id", keep="id") == rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "unwanted"),
    [("clean.csv", "pandas pyarrow.compute"), ("blank rows.csv", "pandas"), ("numbers.npy", "pyarrow")],
)
def test_reading_loads_no_library_that_it_does_not_need(save, tmp_path, name, unwanted):
    save(CLEAN, "clean.csv")
    save(CLEAN + ",,\n  n/A ,red,a\n", "blank rows.csv")
    np.save(tmp_path / "numbers.npy", np.ones((4, 3)))
    program = "import sys, bspmine; bspmine.read_table(sys.argv[1]); print(*sys.modules)"
    loaded = succeeds(python("-c", program, tmp_path / name)).split()
    assert "bspmine.data.tables.read" in loaded
    assert set(unwanted.split()).isdisjoint(loaded)


@pytest.mark.parametrize("ranks", [1, 2, 7])
@pytest.mark.parametrize(("cell", "name"), [("\ufeffb", "\ufeffb"), ('  "b"', "b")])
def test_a_category_does_not_depend_on_where_a_chunk_begins(save, either_width, cell, name, ranks):
    path = save("kind,x\na,1\n" + f"{cell},2\n" * 8 + ' "c",3\n')
    assert rows_of(path, ranks) == [["a", 1], *[[name, 2]] * 8, ["c", 3]]


def test_a_sample_foresees_the_work_of_parsing_the_whole_file(save):
    source = open_table(save("x,y\n" + "0.12345678,87654.321\n" * 600_000))
    windows = [(start, start + 20_000) for start in range(0, source.size - 20_000, source.size // 40)]
    fraction = 20_000 * len(windows) / source.size

    def work(spans, fraction):
        def program(world):
            with world.phase("read"):
                read.read_spans(world, source, spans, fraction)
            return scaled_work(world.trace(), fraction, source)[0]["parse_plain"]

        return run(program, n_ranks=1).result

    foreseen = work(windows, fraction)
    actual = work([(0, source.size)], 1)
    assert foreseen.calls == pytest.approx(actual.calls, abs=1)
    assert foreseen.units == pytest.approx(actual.units, rel=0.02)


def test_bytes_that_are_no_text_are_refused_in_an_ignored_column(save, either_width):
    path = save(b"x,note,y\n" + b"1,a,2\n" * 20_000 + b"3,caf\xe9,4\n")
    with pytest.raises(bspmine.InputError, match="line 20002"):
        rows_of(path, ignore="note")


def test_typed_columns_give_what_strings_give(save, monkeypatch, either_width):
    numbers = ["1", "-2.5", "+3", " 4 ", '"5"', "", "?", "NA", "#N/A", "Null", "1e3"]
    hard = [
        "9007199254740993",
        "0." + "3" * 30,
        "1e-320",
        "\t6",
        "7\u00a0",
        ' "8"',
        '"9"0',
        "nan",
        "-nan(ind)",
        "1e",
        "-",
        ".",
        "1_0",
    ]
    words = ["a", " a", '"a"', '"b,c"', "é", "a long name", '5"', "1 2", "nulls", '"d""e"', '""', "\t"]

    def outcome(path):
        try:
            return rows_of(path, header=True, separator=",")
        except bspmine.InputError as error:
            return str(error)

    random = np.random.default_rng(1)
    use_chunks_of(monkeypatch, 64)
    for odd in hard + words:
        rows = [[random.choice(pool) for pool in (numbers, words, numbers)] for _ in range(12)]
        rows[random.integers(12)][2] = odd
        path = save("x,kind,y\n" + "".join(",".join(row) + random.choice(["\n", "\r\n"]) for row in rows))
        typed = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(typed_csv, "parse_plain", lambda *_: False)
            assert typed == outcome(path), odd


def test_parts_of_different_precision(tmp_path):
    np.save(tmp_path / "1.npy", np.full((50, 2), 0.5, np.float32))
    np.save(tmp_path / "2.npy", np.full((1, 2), 0.1))
    assert rows_of(tmp_path) == [[0.5, 0.5]] * 50 + [[0.1, 0.1]]


def test_single_precision_takes_no_more_room_than_its_values(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((5000, 3), np.float32))
    held = [chunk for values in bspmine.read_table(tmp_path / "x.npy").values for chunk in values.chunks]
    assert sum({id(chunk.base): chunk.base.nbytes for chunk in held}.values()) == pytest.approx(60_000, rel=0.1)


def test_no_header(save):
    table = bspmine.read_table(save(CLEAN.split("\n", 1)[1]), target=3, categorical=1)
    assert (table.names, table.columns[0].categories) == (["1", "2", "3"], ["4", "-2000", "1.5"])
    assert "4 rows of 0 numeric and 2 categorical attributes" in str(table)


@pytest.mark.parametrize("ranks", [1, 3, 7])
def test_quoted_line_breaks_and_text_first_seen_on_the_last_rank(save, monkeypatch, either_width, warned, ranks):
    use_chunks_of(monkeypatch, 256)
    text = "n,note,y\n" + "".join(f'{row % 9},"two\nlines {row % 2}",{row % 3}\n' for row in range(300)) + "many,x,0\n"
    with pytest.raises(bspmine.InputError, match="line 602 has 'many' in column 'n'"):
        rows_of(save(text), ranks, target="y")
    rows = rows_of(save(text.replace("many", "9+")), ranks, target="y")
    assert rows == [*([str(row % 9), f"two\nlines {row % 2}", row % 3] for row in range(300)), ["9+", "x", 0]]
    assert "column 'n' is mostly numbers, but is read as categories" in warned.text
    assert "line 602 has '9+'" in warned.text


@pytest.mark.parametrize("most", [2**16, 30])
def test_a_column_of_ids_is_named_and_left_out(save, monkeypatch, warned, most):
    monkeypatch.setattr(collector, "TRIAL_CATEGORIES", most)
    path = save("id,x,y\n" + "".join(f"row{row},{row},{row % 2}\n" for row in range(200)))
    assert rows_of(path, 2, target="y")[5] == [5, 1]
    assert "column 'id' is text, and looks like ids" in warned.text


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    ("text", "reading", "cause"),
    [
        (CLEAN, {"target": "label"}, r"has no column 'label'; give --target .*'size', 'kind', 'y'"),
        (CLEAN + "1,red\n5,red,a\n", {}, "line 6: has 2 fields where the table has 3"),
        ("1,2\n" + "1,2,3\n" * 9, {}, "line 1: has 2 fields where the table has 3"),
        (CLEAN + "\n,,\n-inf,red,a\n", {}, "line 8: column 'size' is infinite"),
        (CLEAN + "1e999,red,a\n", {}, "line 6: column 'size' is infinite"),
        (ARFF + "1,red\n", {}, "line 13: has 2 fields"),
        (ARFF + "{3 1}\n", {}, "line 13: the indices of a sparse row"),
        ("x;y\n1,234;a\n2;b\n", {}, "line 2: cannot tell what 1,234 is"),
        ("p;q\n1.200;1\n2.500;2\n", {}, "line 2: cannot tell what 1.200 is"),
        ("x\ty\n" + "1\t2\ta\n" * 3, {}, "line 1: has 2 fields where the table has 3"),
        ("2019,2020,2021,class\n" + "1,2,3,a\n4,5,6,b\n" * 5, {}, "cannot tell whether this is a header"),
        ("0,1,2\n5,6,7\n8,9,3\n", {}, "line 1: cannot tell whether this is a header"),
        (CLEAN, {"target": "y", "ignore": ["Y"]}, "is the target"),
        ("x,x,y\n1,2,3\n", {"target": "x"}, "has 2 columns 'x'"),
        ("size,y\n", {"target": "y"}, "is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(save, either_width, text, reading, cause, ranks):
    with pytest.raises(bspmine.InputError, match=cause):
        rows_of(save(text), ranks, **reading)


def test_a_numpy_file_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]], object))
    with pytest.raises(bspmine.InputError, match="holds Python objects"):
        bspmine.read_table(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("name", "rows", "numeric", "categorical"),
    [
        ("spambase.data", 4601, 58, 0),
        ("magic04.data", 19_020, 10, 1),
        ("letter-recognition.data", 20_000, 16, 1),
        ("adult.data", 32_561, 6, 9),
        ("adult.test", 16_281, 6, 9),
        ("winequality-white.csv", 4898, 12, 0),
        ("monks-1.train", 124, 7, 0),
        ("credit-g.arff", 1000, 7, 14),
        ("vote.arff", 435, 0, 17),
        ("soybean.arff", 683, 0, 36),
    ],
)
def test_the_public_tables(name, rows, numeric, categorical):
    words = f"{rows:,} rows of {numeric} numeric and {categorical} categorical attributes"
    assert str(bspmine.read_table(public_data() / "tables" / name)).startswith(words)


@pytest.mark.slow
def test_agrawal_s_file_is_the_same_at_any_rank_count_and_holds_its_arrays(tmp_path):
    job = "generate", "agrawal", "--rows", BLOCK_ROWS + 50, "--function", 7, "--extra-attributes", 2
    succeeds(command(*job, "-n", 3, "--out", "f7.csv.gz", cwd=tmp_path))
    frame = pd.read_csv(tmp_path / "f7.csv.gz")
    values, in_a = Agrawal(BLOCK_ROWS + 50, 7, 2).arrays()
    assert frame.iloc[:, :-1].to_numpy() == pytest.approx(values)
    assert ((frame["class"] == "A") == in_a).all()
    assert (in_a == (0.67 * (frame.salary + frame.commission) - 0.2 * frame.loan - 20_000 > 0)).all()
    assert (values[:20] == Agrawal(20, 7, 2).arrays()[0]).all()


@pytest.mark.parametrize(("function", "in_a"), [(1, 41 / 61), (2, 5 / 13), (3, (20 * 2 + 41 * 3) / 61 / 5)])
def test_agrawal_s_groups_have_their_proportions(function, in_a):
    assert Agrawal(60_000, function).arrays()[1].mean() == pytest.approx(in_a, abs=0.01)


@pytest.mark.parametrize("function", range(1, 11))
def test_each_function_can_be_learnt_unless_it_is_perturbed(function):
    def errors(perturbation):
        train, test = (Agrawal(15_000, function, 0, perturbation, seed).arrays() for seed in (0, 1))
        return 1 - bspmine.DecisionTreeClassifier().fit(*train).score(*test)

    assert errors(0) < min(0.05, errors(0.3))
