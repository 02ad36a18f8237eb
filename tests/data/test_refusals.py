"""Files that are broken or ambiguous: one message with the place, at any rank count."""

import gzip

import pytest

from bspmine import InputError
from bspmine.data import files
from tests.data.shares import read
from tests.data.test_formats import BASKETS, LONG, ONEHOT, saved, text

FAR = 30_000  # lines past what is looked at beforehand
CASES = {
    "empty": (b"", {}, "is empty"),
    "only blanks": (b"\n \r\n", {}, "is empty"),
    "only a header": (b"order,item\n", {}, "is empty"),
    "binary": (bytes(range(256)) * 4, {}, "not UTF-8 text"),
    "UTF-16": (text(BASKETS).encode("utf-16"), {}, "not UTF-8 text"),
    "Latin-1": ("tea,milk\ncrème\n".encode("latin-1"), {}, "line 2: not UTF-8"),
    "Latin-1 far down": (b"a,b\r\nb\r\n" * FAR + b"cr\xe8me\r\n", {}, f"line {2 * FAR + 1}: not UTF-8"),
    "Latin-1 in a table": (b"order,item\n" + b"1,tea\n" * FAR + b"2,cr\xe8me\n", {}, f"line {FAR + 2}: not UTF-8"),
    "a NUL far down": (b"1 2\n" * FAR + b"3 \0\n", {}, f"line {FAR + 1}: holds a NUL"),
    "an open quote": (b"a,b\nb\n" * FAR + b'a,"b\nc\n', {}, f"line {2 * FAR + 1}: a quote is not closed"),
    "an open quote in a table": (b"order,item\n" + b"1,a\n" * FAR + b'2,"b\n3,c\n', {}, f"line {FAR + 2}: a quote"),
    "a ragged row": (b"order,item\n\n" + b"1,a\n" * FAR + b"2,b,c\n", {}, f"line {FAR + 3}: has 3 fields"),
    "a ragged row near the top": (text([*LONG[:3], ["x", "y"], *LONG[3:]]), {}, "line 4: has 2 fields"),
    "no basket id": (b"order,item\n1,a\n\n,b\n", {}, "line 4: an item has no basket id"),
    "a quantity": (b"a,b\n" + b"0,1\n" * FAR + b"1,2\n", {}, f"line {FAR + 2}: column 'b' has '2'"),
    "a quantity near the top": (text([*ONEHOT, [2] * 6]), {}, "cannot tell what this table holds"),
    "a cut gzip": (gzip.compress(b"1 2 3\n4 5\n" * FAR)[:-20], {}, "damaged or cut short"),
    "a cut Parquet": (b"PAR1\x15\x04" + bytes(50), {}, "damaged Parquet"),
    "unknown columns": (text([["when", "who", "what"], *LONG[1:]]), {}, "cannot tell what this table holds"),
    "ids and items with no header": ("".join(f"{i // 3} {i % 7}\n" for i in range(30)), {}, "cannot tell what"),
    "two item columns": (b"order,item_id,item_name\n1,2,a\n", {}, "cannot tell which column is the item"),
    "a missing column": (text(LONG), {"item_column": "Product"}, "no column 'Product'.*'Item'"),
    "a title above names": ("Groceries 2024\n" + text(BASKETS), {}, "line 1: looks like a title"),
    "a header above names": (text([["first", "second"], *BASKETS]), {}, "line 1: looks like a title or a header"),
    "two separators": (b"a,b;c\nd;e,f,g\nh;i;j,k\n", {}, "comma or semicolon"),
    "a long table with spaces": (
        "user item stars\n" + "".join(f"{i // 5} {200 + i} 3\n" for i in range(40)),
        {},
        "cannot tell",
    ),
    "shuffled ids and items": ("".join(f"{i * 7 % 31} {i % 9 + 40}\n" for i in range(60)), {}, "cannot tell"),
    "a one-hot table with cells left off": (b"milk,tea,egg\n1\n,1\n1,,1\n1,1\n", {}, "line 2: has 1 fields"),
    "an empty row among blanks for 0": (b"milk,bread\n1,\n,\n1,1\n", {}, "line 3: an empty row may be"),
    "lists of lists": (b"[[1, 2], [3]]\n[[4], [1, 5]]\n", {}, "line 1: .*(in brackets|more than names)"),
    "lines that count themselves": ("".join(f"{i} 3 {'4' * (i % 2)}\n" for i in range(30)), {}, "--basket-column 1"),
    "baskets or names with spaces": (b"TID,Items\n1,milk bread\n2,tea milk\n", {}, "--format lines --item-column 2"),
    "a row of units": (b"milk,tea\n-,-\n1,0\n1,1\n", {}, "line 2: .*both look like headers"),
    "a cut ARFF": (b"% votes\n@RELATION vote\n", {}, "no @attribute lines"),
}


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("case", CASES)
def test_a_bad_file_is_named_with_its_cause(tmp_path, case, ranks):
    content, options, cause = CASES[case]
    with pytest.raises(InputError, match=f"data.csv.*{cause}") as raised:
        read(saved(tmp_path, content), ranks, **options)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.csv", "No such file"), ("*.csv", "no data files"), (".", "no data files")]
)
def test_no_file(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("a,b,c\na\n", "order,item\n1,a\n1,b\n", "is a long table"),
        ("a,b\n1,0\n1,1\n", "1,0\n1,1\n", "with no header, but"),
    ],
)
def test_parts_of_two_kinds(tmp_path, first, second, cause):
    saved(tmp_path, first, "1.csv"), saved(tmp_path, second, "2.csv")
    with pytest.raises(InputError, match=f"2.csv: .*{cause}"):
        read(tmp_path)


def test_parts_that_differ(tmp_path):
    (
        saved(tmp_path, text(LONG), "1.csv"),
        saved(tmp_path, text([["Date", "Order", "Product"], *LONG[1:]]), "2.csv"),
    )
    with pytest.raises(InputError, match=r"2\.csv: is a long table.*'Order'.*1\.csv"):
        read(tmp_path)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_line_past_the_limit(tmp_path, monkeypatch, ranks):
    monkeypatch.setattr(files, "LINE_LIMIT", 2**20)
    with pytest.raises(InputError, match=f"line {FAR + 1}: longer than 1 MiB"):
        read(saved(tmp_path, b"1 2\n" * FAR + b"3 " * 2**21), ranks)


@pytest.mark.parametrize("options", [{"format": "wide"}, {"separator": "::"}, {"format": "onehot", "item_column": 1}])
def test_wrong_options(tmp_path, options):
    with pytest.raises(InputError, match="--"):
        read(saved(tmp_path, "1 2\n"), **options)
