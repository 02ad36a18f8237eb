"""Escaped quotes, row names and closing separators give the rows that their writers meant."""

import csv
import gzip
import io
import random

import pytest

from bspmine import InputError
from bspmine.data import chunks
from bspmine.data.finding import find_files
from bspmine.data.layout import Layout
from bspmine.data.span_reader import SpanReader
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.source import TablePart
from bspmine.runtime import run
from tests.data.shares import read
from tests.data.test_tables import rows_of


def saved(folder, text, name="t.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def as_spark_writes(cell):
    if not set(cell) & set('",\n'):
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'


def records_of(path, width, n_ranks):
    """Return the trimmed fields of all ranks' records."""
    (file,) = find_files(path)
    part = TablePart(file, "text", (), separator=",")

    def program(world):
        span = Layout.even(world.size).local_range(file.size, world.rank)
        spans = [(0, span)] if span[0] < span[1] else []
        reader = SpanReader(world, {0: part}, spans)

        def read_all():
            texts = [records.text.tobytes().decode() for _, span in spans for records in reader.records(0, span, width)]
            return [fields for text in texts for fields in csv.reader(io.StringIO(text, newline="")) if fields]

        return world.allgather_objects(reader.read(read_all), label="records")

    by_rank = run(program, n_ranks=n_ranks, transport="simulated").result
    return [[field.strip() for field in fields] for records in by_rank for fields in records]


SPARK_CELLS = ["a", 'tray 12"', '"', '"a"', '12", blue', 'say "hi"\nand go', "two\nlines", 'a\\"b', '{"a":"b"}', "x,y"]
STANDARD_CELLS = [
    "a",
    "C:\\",
    "C:\\a,b\\",
    '\\"',
    'say \\"hi\\", go',
    'x = \\"\nnext',
    "\nx",
    "\\\\a,",
    '5"',
    ",x",
]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("writer", ["Spark", "standard", "all quoted"])
def test_quotes_are_read_as_they_were_written(tmp_path, monkeypatch, writer, seed):
    chance = random.Random(seed)
    rows = [chance.choices(SPARK_CELLS if writer == "Spark" else STANDARD_CELLS, k=3) for _ in range(25)]
    if writer == "Spark":
        text = "".join(",".join(map(as_spark_writes, row)) + "\n" for row in rows)
    else:
        written = io.StringIO()
        csv.writer(written, quoting=csv.QUOTE_ALL if writer == "all quoted" else csv.QUOTE_MINIMAL).writerows(rows)
        text = written.getvalue()
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chance.choice([40, 2**19]))
    expected = [[cell.strip() for cell in row] for row in rows]
    assert records_of(saved(tmp_path, text), 3, n_ranks=chance.choice([1, 2, 3, 9])) == expected


@pytest.mark.parametrize(("ranks", "is_gzipped"), [(1, False), (3, False), (2, True)])
def test_a_first_escape_far_past_the_head(tmp_path, ranks, is_gzipped):
    names = ["milk", "jam"] * 6000 + ['tray 12"', "milk", 'tray 12"', '5", red', "jam"]
    text = "order,item\n" + "".join(f"{row},{as_spark_writes(name)}\n" for row, name in enumerate(names))
    path = saved(tmp_path, gzip.compress(text.encode()) if is_gzipped else text)
    assert rows_of(path, ranks) == [[row, name] for row, name in enumerate(names)]
    assert read(path, ranks) == [{name} for name in names]


def test_escapes_among_baskets_that_are_one_to_a_line(tmp_path):
    text = "milk,jam\ntea\n" * 6000 + '"tray 12\\"",milk\n"5\\", red",tea\n"C:\\",tea\n'
    assert read(saved(tmp_path, text), 3)[-3:] == [{'tray 12"', "milk"}, {'5", red', "tea"}, {"C:\\", "tea"}]


def test_escapes_in_the_header_and_between_other_separators(tmp_path):
    path = saved(tmp_path, '"size in \\"";"a, b"\n1;"x\\", y"\n2;"C:\\"\n3;"z\\""\n')
    assert open_table(path).parts[0].names == ('size in "', "a, b")
    assert rows_of(path, 2) == [[1, 'x", y'], [2, "C:\\"], [3, 'z"']]


def test_a_fault_after_escapes_has_its_line(tmp_path):
    text = "x,y\n" + '1.5,"12\\""\n' * 200
    with pytest.raises(InputError, match="line 202 has 'many'"):
        rows_of(saved(tmp_path, text + "many,a\n"), 3)
    with pytest.raises(InputError, match=r"line 202: has 3 fields .* backslash escapes a quote"):
        rows_of(saved(tmp_path, text + '1,"a\\"b",c"\n'), 3)


ROWS = [[1.5, "New  York", "p"], [3, None, "p"], [4.5, 'a "b"', "q"], [6, "u", "q"]]
BODY = ["1.5,New  York,p", "3,,p", '4.5,"a ""b""",q', "6,u,q"]
R_TABLE = '"x" "g" "k"\n"1" 1.5 "New  York" "p"\n"2" 3 "" "p"\n"5" 4.5 "a \\"b\\"" "q"\n"7" 6 "u" "q"\n'
FORMS = {
    "write.table": R_TABLE,
    "with a title": "# cars\nExported\n\n" + R_TABLE,
    "with CRLF and blanks at the ends": R_TABLE.replace("\n", " \r\n"),
    "named rows, no quotes": "x,g,k\n" + "".join(f"row {n},{line}\n" for n, line in enumerate(BODY)),
    "closing separators": "x,g,k\n" + "".join(f"{line},\n" for line in BODY),
    "and blanks after them": "Sales\nx,g,k\n" + "".join(f"{line}, \r\n" for line in BODY) + ",,,\n",
    "but for the last row": "x,g,k\n" + ",\n".join(BODY),
    "after the header too": "x,g,k,\n" + "".join(f"{line},\n" for line in BODY),
    "after the header alone": "x,g,k,\n" + "".join(f"{line}\n" for line in BODY),
    "all in quotes": '"x","g","k"\n"1.5","New  York","p",""\n"3","","p",""\n"4.5","a ""b""","q",""\n"6","u","q",""\n',
    "and no header": "".join(f"{line},\n" for line in BODY),
}


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_header_of_another_width(tmp_path, form, ranks):
    path = saved(tmp_path, FORMS[form])
    assert rows_of(path, ranks, target="last") == ROWS
    source = open_table(path, target="last")
    names = [source.parts[0].names[position] for position in source.plan.wanted]
    assert names == (["1", "2", "3"] if form == "and no header" else ["x", "g", "k"])


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('"2019" "2020"\n"a" 1 2\n"b" 3 4\n', [[1, 2], [3, 4]]),
        ('"x"\n"1" 1.5\n"2" 2.5\n', [[1.5], [2.5]]),
        ('"x","y"\n"1",5,\n"2",6,\n', [[5, None], [6, None]]),
        ("id,x\n1,5,\n2,6,\n", [[1, 5], [2, 6]]),
        ("x,y\n1,5,\n", [[1, 5]]),
        ("Sizes\n1,1.5\n2,2.5\n", [[1, 1.5], [2, 2.5]]),
        ("from,to\na,b,5\nb,c,6\n".replace("a,b", "1,b").replace("b,c", "2,c"), [["b", 5], ["c", 6]]),
    ],
)
def test_the_values_tell_row_names_from_closing_separators(tmp_path, text, rows):
    assert rows_of(saved(tmp_path, text)) == rows


@pytest.mark.parametrize(
    "text",
    [
        "1,a\n2,a,b\n3,c,b\n",
        "ann,red\nbob,red,tall\ncy,blue,short\n",
        "x,y\n1,2,a\n1,3,b\n",
        "x,y\n1.5,2,a\n2.5,3,b\n",
        "Sales,north\nid,x,y\n1,2,a\n2,3,b\n",
    ],
    ids=["short data", "short words", "repeated names", "measurements", "a title above a header"],
)
def test_any_other_short_first_row_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="line 1: has 2 fields where the table has 3"):
        open_table(saved(tmp_path, text))


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_value_after_the_closing_separator_is_not_dropped(tmp_path, ranks):
    with pytest.raises(InputError, match="line 12002: has 3 fields where the table has 2"):
        rows_of(saved(tmp_path, "x,y\n" + "1.5,a,\n" * 12_000 + "2,b,c\n"), ranks)


def test_decimal_commas_are_no_separator_where_there_is_no_header(tmp_path):
    assert rows_of(saved(tmp_path, "1,5;7;a\n2,25;8;b\n")) == [[1.5, 7, "a"], [2.25, 8, "b"]]


def test_parts_with_and_without_a_header_have_closing_separators(tmp_path):
    saved(tmp_path, "x,y\n1,a,\n2,b,\n", "1.csv")
    saved(tmp_path, "3,a,\n4,b,\n", "2.csv")
    saved(tmp_path, "x,y\n5,a\n", "3.csv")
    assert rows_of(tmp_path, 2) == [[1, "a"], [2, "b"], [3, "a"], [4, "b"], [5, "a"]]


@pytest.mark.parametrize(
    ("text", "reading", "names"),
    [
        ("day,kind\n2013-01-01,a\n2013-01-02,b\n", {}, ("day", "kind")),
        ("2013-01-01,a\n2013-01-02,b\n2013-01-03,c\n", {}, ("1", "2")),
        ("at\n2013-01-31 10:00:00\n2013-02-01 11:00:00\n", {}, ("at",)),
        ("day hour\n2013-01-31 10:00:00\n2013-02-01 11:00:00\n", {}, ("day", "hour")),
        ("none,1\n2,3\n4,5\n", {"missing": ["none"]}, ("1", "2")),
        ("x,y\nnone,a\n2,b\n", {"missing": ["none"]}, ("x", "y")),
    ],
)
def test_times_and_given_marks_show_a_header(tmp_path, text, reading, names):
    assert open_table(saved(tmp_path, text), **reading).parts[0].names == names
