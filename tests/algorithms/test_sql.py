"""Every SQL export gives the model's own predictions in SQLite, however the table got there."""

import csv
import datetime
import math
import random
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.genetic.rules import files as rule_files
from bspmine.algorithms.tabular import sql as cleaning
from bspmine.algorithms.tabular.quoting import sql_name, sql_number, sql_text
from bspmine.algorithms.trees import model_reader as tree_files
from bspmine.algorithms.trees import sql as tree_sql
from tests.algorithms.genetic.ways import evolved
from tests.algorithms.trees.ways import grow
from tests.support import STORED

pytestmark = pytest.mark.filterwarnings("ignore::bspmine.errors.InputWarning")

ROWS = 160
MARKS = ["", "?", "NA", "na", "N/A", "#N/A", "NaN", "null", "NULL", "Null"]
PADS = ["", "", " ", "  ", "\t", "\u00a0", "\r", "\n", "\x1a"]
NAMES = ["age", 'a "b"', "it's", "x; --", "two\nlines", "größe", "class", "total", "blanks", "age text", "select", "7"]
CATEGORIES = [
    ["red", "Green", "BLUE", "light blue"],
    ["a", "A", "É", "é", "ß"],
    ["o'clock", 'say "hi"', '"', "50%", "a_b", "*/ x", "-- y", "a, b"],
    ["one\ntwo", "one\rtwo", "one\r\ntwo", "one\0two", "one\0three", "one", "one\x1btwo"],
    ["True", "False"],
    ["TRUE", "FALSE"],
    ["1", "2", "3", "10", "-4"],
    ["01", "02", "007", "+5"],
    ["1.0", "2.50", "1e3", "0.1", "1e-7", "x"],
    [str(9007199254740993000 + step) for step in range(5)],
]


def in_sqlite(database, model, **how):
    return [value for (value,) in database.execute(f"SELECT {model.to_sql(**how)} FROM data ORDER BY rowid")]


def of_frame(frame, model, **how):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        return in_sqlite(database, model, **how)


def of_cells(names, kinds, rows, model):
    """Text goes into columns of these types, as sqlite3's `.import` puts it there."""
    with closing(sqlite3.connect(":memory:")) as database:
        columns = ", ".join(f"{sql_name(name)} {kind}" for name, kind in zip(names, kinds, strict=True))
        database.execute(f"CREATE TABLE data ({columns})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(names))})", rows)
        return in_sqlite(database, model)


def models_of(data, seed, **reading):
    """Yield a tree and a forest for each task, and a list of rules."""
    classes = bspmine.read_table(data, target="kind", ignore="amount", **reading)
    numbers = bspmine.read_table(data, target="amount", ignore="kind", **reading)
    for table in (classes, numbers):
        yield grow(table).result
        yield grow(table, trees=6, min_samples_leaf=1 + seed % 3).result
    yield evolved(classes, seed=seed, penalty=0, mutations=5).result


def targets(chance):
    return {
        "kind": [chance.choice(["yes", "no", "it's\r'so'"]) for _ in range(ROWS)],
        "amount": [chance.gauss(0, 1) for _ in range(ROWS)],
    }


def number_cells(chance, decimal):
    spellings = ["{:.0f}", "{:.1f}", "{:+.3f}", "{:.2e}"]
    if decimal:
        spellings += ["{:,.0f}", "{:,.3f}"]
    scale = chance.choice([0.5, 30, 4000, 3e6])
    cells = [chance.choice(spellings).format(chance.gauss(0, scale)) for _ in range(ROWS)]
    return [cell.translate(str.maketrans(",.", ".,")) for cell in cells] if decimal == "," else cells


def untidy(chance, cell):
    cell = chance.choice(MARKS) if chance.random() < 0.2 else cell
    return chance.choice(PADS) + cell + chance.choice(PADS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_a_text_file_in_columns_of_any_type(seed, tmp_path):
    chance = random.Random(seed)
    decimal = [None, ",", "."][seed % 3]
    names = chance.sample(NAMES, 5)
    columns = [number_cells(chance, decimal) for _ in range(2)]
    columns += [chance.choices(CATEGORIES[(seed + 3 * number) % len(CATEGORIES)], k=ROWS) for number in range(3)]
    rows = [[untidy(chance, cell) for cell in row] for row in zip(*columns, strict=True)]
    with open(path := tmp_path / "data.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=";", quoting=csv.QUOTE_ALL)
        writer.writerow([*names, "kind", "amount"])
        for row, kind, amount in zip(rows, *targets(chance).values(), strict=True):
            writer.writerow([*row, kind, f"{amount:.6f}"])

    reading = {"separator": ";", "header": True, "decimal": decimal}
    numbers = "TEXT" if decimal == "," else "REAL"  # there, SQLite itself would misread 1.234
    typings = [["TEXT"] * 5, [""] * 5, [numbers] * 2 + ["NUMERIC"] * 3]
    for model in models_of(path, seed, categorical=names[2:], **reading):
        expected = model.predict(path, **reading).tolist()
        for kinds in typings:
            assert of_cells(names, kinds, rows, model) == expected, kinds


def typed_columns(generator):
    """Return columns of many types, and the names of those of numbers that are to be categories."""

    def drawn(values, dtype=None):
        return pd.Series([values[index] for index in generator.integers(len(values), size=ROWS)], dtype=dtype)

    close = generator.normal(size=8) * 10.0 ** generator.integers(-300, 300, size=8)
    columns = {
        "adjacent": drawn([*close, *np.nextafter(close, 0), 0.0, 5e-324, 1e-323, np.nan]),
        "single": drawn([0.1, 0.2, 0.3, 0.35, 0.4, np.nan], np.float32),
        "long": drawn([2**62 + 512 * step for step in range(6)]),
        "nullable": drawn([1, 2, 30, None], "Int64"),
        "flag": drawn([True, False]),
        "maybe": drawn([True, False, None], "boolean"),
        "word": drawn(["a\0b", "a\0c", " a ", "?", "null", "", None, "x\r\ny"], object),
        "filled": drawn(["left\0\0", "right\0", "left", "?\0"], object),
        "level": drawn(["low", "High", None], "category"),
        "day": drawn([pd.Timestamp(2020, 1, 2), pd.Timestamp(2021, 3, 4, 5, 6, 7), None]),
        "time": drawn([datetime.time(1, 2), datetime.time(3, 4, 5, 6)], object),
        "code whole": drawn([1, 2, 10, np.nan]),
        "code real": drawn([0.3, 0.1 + 0.2, 2.5, 1e-7, 1e20, 1 / 3, -0.0]),
        "code single": drawn([0.1, 0.2, 0.7], np.float32),
        "code id": drawn([9007199254740993000 + step for step in range(4)]),
        "code text": drawn(["1", "1.0", "01", "1.00", "True"], object),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("seed", range(16))
def test_a_frame_that_pandas_stores(seed):
    frame = typed_columns(np.random.default_rng(seed))
    frame = frame.iloc[:, [(seed + 5 * step) % frame.shape[1] for step in range(4)]]
    codes = [name for name in frame if name.startswith("code")]
    for model in models_of(frame.assign(**targets(random.Random(seed))), seed, categorical=codes):
        assert of_frame(frame, model) == model.predict(frame).tolist()


@pytest.mark.parametrize("kind", ["TEXT", "INTEGER", "REAL"])
def test_booleans_and_codes_that_an_estimator_took(kind):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"flag": generator.random(ROWS) < 0.5, "code": generator.integers(9, size=ROWS)})
    labels = (frame.flag + frame.code) % 3
    for categorical in (None, ["code"]):
        forest = bspmine.RandomForestClassifier(5, categorical=categorical).fit(frame, labels)
        found = of_cells(list(frame), [kind] * 2, frame.astype(str).to_numpy().tolist(), forest.model_)
        assert found == forest.predict(frame).astype(str).tolist()


def test_fields_that_are_quoted_after_a_space(tmp_path):
    words = ["a", "b c", "NA", "d"]
    rows = [
        [str(row % 3), f' "{words[row % 4]}"', f' "{row % 5}"', f' "{"x" + chr(34) * 2 * (row % 2)}"']
        for row in range(60)
    ]
    lines = [",".join([*row, f"k{number * number % 7}", str(number % 11 / 2)]) for number, row in enumerate(rows)]
    (path := tmp_path / "data.csv").write_text("\n".join(["p,q,r,s,kind,amount", *lines, ""]))
    for model in models_of(path, 0):
        assert of_cells(list("pqrs"), ["TEXT"] * 4, rows, model) == model.predict(path).tolist()


def test_new_categories_and_first_gaps():
    chance = random.Random(0)
    frame = pd.DataFrame({"colour": chance.choices(CATEGORIES[0], k=ROWS), "size": np.arange(ROWS) % 7})
    new = pd.DataFrame({"colour": ["pink", None, "GREEN", "red", "7"] * 3, "size": [0, 6, np.nan] * 5})
    for model in models_of(frame.assign(**targets(chance)), 0):
        assert of_frame(new, model) == model.predict(new).tolist()


def test_a_typed_table_needs_no_subquery():
    chance = random.Random(0)
    frame = pd.DataFrame({"colour": chance.choices([*CATEGORIES[0], None], k=ROWS), "size": np.arange(ROWS) % 7})
    for model in models_of(frame.assign(**targets(chance)), 0):
        assert of_frame(frame, model, typed=True) == model.predict(frame).tolist()
        assert getattr(model, "is_forest", False) or "SELECT" not in model.to_sql(typed=True)


def test_a_table_that_lacks_a_column_gets_no_predictions():
    frame = pd.DataFrame({"size": np.arange(ROWS) % 7})
    for model in models_of(frame.assign(**targets(random.Random(0))), 0):
        assert set(of_frame(frame.rename(columns={"size": " size"}), model)) == {None}


def test_names_that_sqlite_cannot_hold_are_as_it_imports_them():
    values = np.random.default_rng(0).integers(9, size=(ROWS, 3))
    frame = pd.DataFrame(values, columns=["a", "A", "b\0c"])
    model = bspmine.DecisionTreeRegressor().fit(frame, values @ [1, 10, 100]).model_
    assert of_cells(["a_1", "A_2", "b"], ["TEXT"] * 3, values.tolist(), model) == model.predict(frame).tolist()


@pytest.mark.parametrize("gap", " \u202f'")
def test_thousands_may_be_set_apart_by_gaps(tmp_path, gap):
    cells = [f"{500 * row:_},5".replace("_", gap) for row in range(20)]
    lines = [f"{cell};k{row // 5};{row + 0.5}" for row, cell in enumerate(cells)]
    (path := tmp_path / "data.csv").write_text("\n".join(["size;kind;amount", *lines, ""]), "utf-8")
    for model in models_of(path, 0):
        assert of_cells(["size"], ["TEXT"], [[cell] for cell in cells], model) == model.predict(path).tolist()


def test_a_saved_model_keeps_its_decimal_signs(tmp_path):
    rows = [[cell] for cell in ("1.234", "2,5", "1,234", "999") * 5]
    lines = [f"{cell};k{number % 4};{number % 4 + 0.5}" for number, (cell,) in enumerate(rows)]
    (path := tmp_path / "data.csv").write_text("\n".join(["size;kind;amount", *lines, ""]))
    for model in models_of(path, 0):
        model.save(tmp_path / "model.json")
        opened = (tree_files if hasattr(model, "trees") else rule_files).open_model(tmp_path / "model.json")
        assert of_cells(["size"], ["TEXT"], rows, opened) == model.predict(path).tolist()


@pytest.mark.parametrize("name", ["tree", "forest", "ga"])
def test_a_stored_model(name):
    model = bspmine.load(STORED / name)
    with open(STORED / "cars.csv", newline="") as file:
        names, *rows = csv.reader(file)
    assert of_cells(names, ["TEXT"] * len(names), rows, model) == model.predict(STORED / "cars.csv").tolist()


def test_a_tree_of_depth_1500():
    frame = pd.DataFrame({"x": np.arange(1501)})
    model = bspmine.DecisionTreeClassifier().fit(frame, frame.x % 2).model_
    assert model.depth == 1500
    assert of_frame(frame, model) == model.predict(frame).tolist()


@pytest.mark.parametrize("most_nesting", [1, 2, tree_sql.MAX_NESTING])
def test_a_balanced_tree_keeps_within_the_nesting(most_nesting, monkeypatch):
    monkeypatch.setattr(tree_sql, "MAX_NESTING", most_nesting)
    frame = pd.DataFrame({"x": np.arange(1024)})
    model = bspmine.DecisionTreeRegressor().fit(frame, frame.x).model_
    assert of_frame(frame, model) == frame.x.tolist()
    branches = [line for line in model.to_sql(typed=True).splitlines() if "WHEN" in line]
    assert max(line.index("WHEN") for line in branches) == 2 * most_nesting


@pytest.mark.parametrize("kind", [bspmine.RandomForestClassifier, bspmine.RandomForestRegressor])
def test_a_forest_of_1100_trees(kind):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": generator.normal(size=30), "word": generator.choice(list("abcdefgh"), 30)})
    model = kind(1100, max_depth=2).fit(frame, generator.integers(3, size=30)).model_
    assert of_frame(frame, model) == model.predict(frame).tolist()


def test_ties_and_many_classes():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.arange(600) % 12})
    model = bspmine.RandomForestClassifier(4, max_depth=2).fit(frame, generator.integers(150, size=600)).model_
    assert of_frame(frame[:12], model) == model.predict(frame[:12]).tolist()

    frame = pd.DataFrame({"x": np.arange(200)})
    model = bspmine.RandomForestClassifier(6, min_samples_leaf=2).fit(frame, generator.integers(4, size=200)).model_
    shares = np.sort(model.predict_proba(frame))
    assert (shares[:, -1] - shares[:, -2] < 1e-12).any()
    assert of_frame(frame, model) == model.predict(frame).tolist()


def test_a_large_model_has_neither_indexes_nor_shared_constants(monkeypatch):
    monkeypatch.setattr(cleaning, "MOST_INDEXED_LISTS", 0)
    monkeypatch.setattr(cleaning, "MOST_CONSTANT_PAIRS", 0)
    frame = pd.DataFrame({"code": np.arange(ROWS) % 19, "x": np.random.default_rng(0).normal(size=ROWS)})
    for model in models_of(frame.assign(**targets(random.Random(0))), 0, categorical="code"):
        with closing(sqlite3.connect(":memory:")) as database:
            frame.to_sql("data", database, index=False)
            assert in_sqlite(database, model) == model.predict(frame).tolist()
            steps = [step[1] for step in database.execute(f"EXPLAIN SELECT {model.to_sql()} FROM data")]
        assert steps.count("OpenEphemeral") < 8
        assert "Real" not in steps[steps.index("Halt") :]


def test_one_tree_of_a_forest_is_given_only_when_asked_for():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)})
    forest = bspmine.RandomForestRegressor(3).fit(frame, np.arange(50)).model_
    for number, tree in enumerate(forest.trees):
        alone = replace(forest, trees=[tree], is_forest=False)
        assert of_frame(frame, forest, tree=number) == alone.predict(frame).tolist()
        assert f"\ntree {number}\n{alone.to_text()}" in forest.to_text()
        assert f"Only tree {number} of a forest of 3 trees" in forest.to_svg(number)
        assert "forest" not in alone.to_svg()
    assert "Only tree 0 of" in forest._repr_svg_()
    with pytest.raises(IndexError, match="from 0 to 2"):
        forest.to_sql(3)


def test_the_text_and_the_picture_have_whole_numbers():
    frame = pd.DataFrame({"a name that is longer than a box is wide": [1.2345678901234e-100, 1.2345678901235e-100]})
    model = bspmine.DecisionTreeRegressor().fit(frame, [1e9 + 1, 1e9 + 2]).model_
    boxes = " ".join(element.text for element in ElementTree.fromstring(model.to_svg()).findall(".//{*}text"))
    for shown in (model.to_text(), boxes):
        assert f"< {float(model.trees[0].threshold[0])!r}" in shown
        assert "1000000001 " in shown


def test_sqlite_reads_every_literal_exactly():
    chance = random.Random(0)
    numbers = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(10_000)]
    numbers += [round(chance.random(), 6) for _ in range(20_000)]
    numbers += [2.0**power for power in range(-1074, 1024)]
    texts = ["".join(chance.choices("a'\"\0\r\n\t\x1b|é", k=5)) for _ in range(200)]
    with closing(sqlite3.connect(":memory:")) as database:
        for number in filter(math.isfinite, numbers):
            assert database.execute(f"SELECT {sql_number(number)}").fetchone() == (number,)
        for text in texts:
            assert database.execute(f"SELECT {sql_text(text)}").fetchone() == (text,)
