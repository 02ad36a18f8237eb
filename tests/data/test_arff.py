"""Every form of ARFF that Weka reads gives the same rows, and a fault is named by its line."""

import random
from datetime import UTC, datetime

import pytest

from bspmine import InputError
from bspmine.data import arff_rows, chunks
from bspmine.data.arff import Attribute, read_header
from bspmine.data.finding import find_files
from bspmine.data.tables.sniff import open_table
from tests.data.test_tables import rows_of

TOP = "@relation r\n@attribute x numeric\n@attribute g {u, 'v w', NA, '?'}\n@attribute k {p,q}\n@data\n"
ROWS = [[0, "u", "p"], [2.5, "v w", "p"], [None, "NA", "q"], [8, "?", "q"], [1, None, "p"]]
FORMS = {
    "commas": "0,u,p\n2.5,'v w',p\n?,NA,q\n8,'?',q\n1,?,p\n",
    "blanks": '0 u p\n 2.5  "v w" p\n? NA q % why\n8 "?" q\n1 ? p',
    "tabs and CR": "0\tu\tp\r2.5\t'v w'\tp\r?\tNA\tq\r8\t'?'\tq\r1\t?\tp\r",
    "both, and at the ends": "0 u, p\n2.5,'v w',p,\n,,\n?\t,NA,q\n8,'\\?',q\n1,?,p , \n",
    "no quotes, and empty cells": "0,u,p\n2.5, v w ,p\n,NA,q\n8,'?',q\n1,,p\n",
    "sparse": "{}\n{0 2.5, 1 'v w'}\n% a comment\n{0 ?,1 NA,2 q}\n{ 0 8 , 1 '?' , 2 q }\n{0 1, 1 ?}\n",
    "mixed, with weights of 1": "{ }, {1}\n2.5,'v w',p,{1.0}\n{0 ?,1 NA,2 q} {1}\n8 '?' q {1}\n1,?,p {1} % end\n",
}


def saved(folder, text):
    path = folder / "t.arff"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("ranks", [1, 7])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_has_the_same_rows(tmp_path, form, ranks):
    assert rows_of(saved(tmp_path, TOP + FORMS[form]), ranks) == ROWS


def test_declarations(tmp_path):
    top = (
        "\ufeff" + "% many comments\n" * 5000 + "@RELATION 'a b'\n"
        "@Attribute 'it\\'s'\tREAL [0, 1] % a range\n"
        "@ATTRIBUTE \"a b\"{x y 'z, }'}\n"
        "@attribute c { dark red, % first\n\n  'a\\tb' ,%c\n}\n"
        "@attribute d String {0.5}\n"
        "@attribute e DATE\n"
        "@attribute f date \"dd.MM.yy 'at' HH\" % local\n"
        "@inputs c, d\n@DATA % rows\n"
    )
    path = saved(tmp_path, top + "{}\n")
    header = read_header(find_files(path)[0])
    assert header.attributes == (
        Attribute("it's", "numeric"),
        Attribute("a b", "nominal", ("x", "y", "z, }")),
        Attribute("c", "nominal", ("dark red", "a\tb")),
        Attribute("d", "string"),
        Attribute("e", "date", date_format="%Y-%m-%dT%H:%M:%S"),
        Attribute("f", "date", date_format="%d.%m.%y at %H"),
    )
    assert (header.body, header.n_lines) == (len(top.encode()), top.count("\n"))
    assert rows_of(path) == [[0, "x", "dark red", None, 0, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_random_rows_come_back(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 300)
    chance = random.Random(seed)

    def written(cell):
        if cell is None or cell.isalpha():
            return cell or "?"
        quote = chance.choice("'\"")
        return quote + cell.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n") + quote

    def line(row):
        if chance.random() < 0.5:
            return chance.choice([",", " ", "\t", " , "]).join(map(written, row))
        return "{" + ", ".join(f"{index} {written(cell)}" for index, cell in enumerate(row) if cell != "a") + "}"

    cells = [None, "a", "a", "é", "?", "", "x y", "x,y", "it's", '"', "5%", "{1}", "\\", "x\ny"]
    rows = [chance.choices(cells, k=4) for _ in range(100)]
    top = "@relation r\n" + "".join(f"@attribute c{index} {{a, b}}\n" for index in range(4)) + "@data\n"
    (file,) = find_files(saved(tmp_path, top + "\n".join(map(line, rows))))
    parsed = arff_rows.read_rows(file, read_header(file), (0, file.size))
    pieces = [piece for chunk in parsed for piece in chunk.pieces([3, 0, 1, 2], most_cells=20)]
    assert [list(row.values()) for piece in pieces for row in piece.table.to_pylist()] == [
        [row[3], *row[:3]] for row in rows
    ]
    places = [piece.place(row) for piece in pieces for row in range(piece.table.num_rows)]
    assert places == [f"{file.path}, line {7 + row}" for row in range(100)]


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1,u", "has 2 fields where the table has 3"),
        (b"1 u p q", "has 4 fields where the table has 3"),
        (b"1,v w,p,q", "has 4 fields where the table has 3"),
        (b"1,'u,p", "a quote is not closed"),
        (b"1,'u\\", "a quote is not closed"),
        (b"1,'it's',p", "text follows a closing quote"),
        (b"{0 1, 1}", "a sparse row needs pairs"),
        (b"{0 1", "a sparse row needs pairs"),
        (b"{0 1, 3 q}", "the indices of a sparse row must rise, from 0 to at most 2"),
        (b"{1 u, 1 NA}", "the indices of a sparse row must rise"),
        (b"{0 1} p", "only a weight"),
        (b"1,u,p,{10}", "has a weight other than 1"),
        (b"{0 1}, {1.5}", "has a weight other than 1"),
        (b"1,\xe9,p", "not UTF-8 text; give its --encoding"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, line, cause, ranks):
    path = saved(tmp_path, TOP.encode() + b"1,u,p\n" * 20 + line + b"\n1,u,p\n")
    with pytest.raises(InputError, match=f"t.arff, line 26: {cause}"):
        rows_of(path, ranks)


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("@attribute x", "needs a name and a type"),
        ("@attribute my x numeric", "is no type of ARFF"),
        ("@attribute x {a, b", "never closed"),
        ("@attribute x relational", "relational attributes are not read"),
    ],
)
def test_a_faulty_declaration_is_named(tmp_path, declaration, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        open_table(saved(tmp_path, f"@relation r\n{declaration}\n@data\n1\n"))


@pytest.mark.parametrize(
    ("pattern", "directives"),
    [
        ("yyyy-MM-dd'T'HH:mm:ss", "%Y-%m-%dT%H:%M:%S"),
        ("yyyyMMddHHmmss", "%Y%m%d%H%M%S"),
        ("d/M/yy h:mm:ss a", "%-d/%-m/%y %-I:%M:%S %p"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "%a %b %d %H:%M:%S UTC %Y"),
        ("MMMM d, yyyy 'o''clock' HH:mm:ss.SSSZ", "%B %-d, %Y o'clock %H:%M:%S.000%z"),
        ("yyyy-DDD hh:mm:ss", "%Y-%j %H:%M:%S"),
    ],
)
def test_java_s_patterns_agree_with_strftime(tmp_path, pattern, directives):
    seconds = [0, 43_200, 951_782_400, *random.Random(0).sample(range(2**31), 40)]
    cells = [f'"{datetime.fromtimestamp(second, UTC).strftime(directives)}"' for second in seconds]
    assert rows_of(dates(tmp_path, pattern, *cells)) == [[second, "a"] for second in seconds]


def dates(folder, pattern, *cells):
    rows = "".join(f"{cell},a\n" for cell in cells)
    return saved(folder, f'@relation r\n@attribute at date "{pattern}"\n@attribute k {{a}}\n@data\n{rows}')


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    ("pattern", "cells", "seconds"),
    [
        ("dd/MM/yyyy", ["?", "02/01/1970", "01/02/1970"], [None, 86_400, 31 * 86_400]),
        ("HH:mm", ["01:30", "?"], [5400, None]),
        ("yyyy-MM-dd HH:mm:ss.SSSXXX", ["'1970-01-01 02:00:00.250+01:30'"], [1800.25]),
    ],
)
def test_a_date_attribute_is_a_column_of_times(tmp_path, pattern, cells, seconds, ranks):
    assert rows_of(dates(tmp_path, pattern, *cells), ranks) == [[second, "a"] for second in seconds]


def test_a_date_that_misses_its_pattern_is_named(tmp_path):
    path = dates(tmp_path, "dd/MM/yyyy", "28/02/2020", "30/02/2020")
    with pytest.raises(InputError, match=r"line 6.*30/02/2020"):
        rows_of(path, 2)
    assert rows_of(path, categorical="at") == [["28/02/2020", "a"], ["30/02/2020", "a"]]
