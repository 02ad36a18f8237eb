"""What spreadsheets and other programs leave in a file is read rightly, or named."""

import pytest

import bspmine
from bspmine import InputError
from tests.data.shares import read
from tests.data.test_tables import ARFF, CLEAN, ROWS, rows_of


@pytest.fixture
def save(tmp_path):
    def saved(text):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return tmp_path / "data.csv"

    return saved


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    "text",
    [
        "sep=,\n" + CLEAN,
        "\ufeffsep=;\r\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("\n;", "\n#N/A;"),
        CLEAN.replace("\n,", "\n-nan(ind),"),
        ARFF.replace("\n", "\r"),
        "%" * 70 + "\n" + CLEAN,
    ],
)
def test_the_table_is_the_clean_one(save, text, ranks):
    assert rows_of(save(text), ranks, target="last") == ROWS


def test_an_unnamed_last_column_with_values_stays(save):
    assert rows_of(save("x,y,\n1,2,\n3,4,5\n")) == [[1, 2, None], [3, 4, 5]]


def test_a_named_separator_settles_decimal_commas_and_is_no_basket(save):
    assert rows_of(save("sep=;\n1,5;2\n3;4,5\n")) == [[1.5, 2], [3, 4.5]]
    assert read(save("sep=;\ntea;a,b\ntea\n"), 2) == [{"tea", "a,b"}, {"tea"}]


def test_a_gap_in_the_first_row_makes_it_no_header(save):
    assert rows_of(save("#N/A,2\n3,4\n5,6\n")) == [[None, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("first", ["#DIV/0!,7,c", "about 1.5,7,c", "1.5-,7,c", "none,7,a", "2023,2024,kind"])
def test_a_first_row_that_may_be_data_or_a_header_is_asked_about(save, first):
    with pytest.raises(InputError, match="line 1: cannot tell whether this is a header"):
        rows_of(save(first + "\n1.5,2,a\n2.5,3,b\n"))


def test_a_header_may_have_numbers(save):
    assert rows_of(save("sample,400.5,401\n1,2,3\n4,5,6\n")) == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["1.5", "2.5-", "3-"], "is mostly numbers, but is read as categories"),
        (["0", "1", "#DIV/0!"], "line 4 has '#DIV/0!'"),
        (["café", "cafe\u0301"], r"'cafe\u0301' and 'caf\xe9' count as two"),
        (["New York", "New\u00a0York"], "count as two"),
        (["north", "south", "Total"], "a row begins with 'Total'"),
    ],
)
def test_a_doubtful_column_is_pointed_out(save, warned, cells, warning):
    rows_of(save("x,y\n" + "".join(f"{cell},1\n" for cell in cells)), 2, header=True)
    assert warning in warned.text


def test_a_model_knows_its_categories_in_another_unicode_spelling(save):
    model = bspmine.DecisionTreeClassifier().fit([["café"], ["New York"], ["x"], ["x"]], ["a", "b", "c", "c"])
    assert model.predict([["cafe\u0301"], ["New\u00a0York"]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(("word", "ranks"), [("NA", 1), ("NULL", 2), ("nan", 3), ("#N/A", 2), ("Nat", 2)])
def test_an_id_that_may_be_missing_is_warned_of(save, warned, word, ranks):
    assert read(save(f"order,item\n1,tea\n1,egg\n{word},jam\n"), ranks) == [{"tea", "egg"}, {"jam"}]
    assert warned.text.count("such as NA or NULL") == (word != "Nat")


def test_a_categorical_table_with_groups_above_and_sums_below(save, warned):
    path = save("Looks,,Count\ncolour,size,n\n" + "red,big,1\nblue,#N/A,2\n" * 3 + "Total,,9\n")
    assert read(path, format="categorical")[:2] == [{"colour=red", "size=big", "n=1"}, {"colour=blue", "n=2"}]
    assert "a row begins with 'Total'" in warned.text
