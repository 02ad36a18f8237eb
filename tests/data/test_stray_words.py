"""A word among numbers stops the job, and each remedy that a message names works."""

import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bspmine
from bspmine import InputError
from bspmine.data.tables import collector, plan
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sample import draw
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.summary import PackedCells, TextSummary, distinct_values
from bspmine.runtime import run
from tests.data.test_tables import rows_of
from tests.support import STORED, command, refusal, succeeds

FLOATS = [f"{row / 8}" for row in range(400)]
AGES = [str(18 + row % 70) for row in range(400)]


def with_words(cells, words):
    return [words.get(row, cell) for row, cell in enumerate(cells)]


def saved(folder, cells, name="v"):
    (folder / "t.csv").write_text(f"x,{name}\n" + "".join(f'{row % 5},"{cell}"\n' for row, cell in enumerate(cells)))
    return folder / "t.csv"


STRAY = {
    "last": (FLOATS, {399: "unknown"}),
    "first": (FLOATS, {0: "unknown"}),
    "in flags": (["0", "1"] * 200, {77: "yes"}),
    "typing errors": (AGES, {5: "2O", 150: "3l", 390: "4 4"}),
    "often": (AGES, dict.fromkeys(range(3, 400, 4), "none")),
    "below a limit": (FLOATS, dict.fromkeys(range(9, 400, 10), "<5")),
    "a short table": (FLOATS[:4], {2: "oops"}),
    "after gaps": (["", *FLOATS], {300: "#DIV/0!"}),
}


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize("trial", [2**16, 20])
@pytest.mark.parametrize(("cells", "words"), STRAY.values(), ids=STRAY)
def test_the_first_stray_word_is_named(tmp_path, monkeypatch, cells, words, trial, ranks):
    monkeypatch.setattr(collector, "TRIAL_CATEGORIES", trial)
    path = saved(tmp_path, with_words(cells, words))
    row = min(words)
    for target in (None, "v"):
        with pytest.raises(InputError, match=re.escape(f"t.csv, line {row + 2} has {words[row]!r} in column 'v'")):
            rows_of(path, ranks, target=target, header=True)


HONEST = {
    "doors": ["2", "3", "4", "5more"] * 100,
    "persons": ["2", "4", "more"] * 100,
    "a rare top": with_words(["0", "1", "2"] * 130, {200: "3+"}),
    "each once": ["1", "2", "3+", "5more"],
    "cards": [*map(str, range(2, 11)), *"JQKA"] * 30,
    "chromosomes": [*map(str, range(1, 23)), "X", "Y"] * 20,
    "diagnoses": [f"V{row % 150}" if row % 10 == 0 else f"{250 + row % 60}.0{row % 2}" for row in range(600)],
    "addresses": ["localhost", *(f"10.0.0.{row % 50}" for row in range(400))],
}


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("cells", HONEST.values(), ids=HONEST)
def test_categories_may_mix_digits_and_words(tmp_path, warned, cells, ranks):
    assert [cell for _, cell in rows_of(saved(tmp_path, cells), ranks, header=True)] == cells


def test_text_in_typed_sources_is_checked_unless_it_is_declared_categorical(tmp_path):
    frame = pd.DataFrame({"x": 1, "v": with_words(AGES, {300: "unknown"})})
    objects = frame.assign(v=np.array(with_words(list(map(int, AGES)), {300: "unknown"}), object))
    for data in (frame, objects, pl.from_pandas(frame)):
        with pytest.raises(InputError, match=r"row 301 has 'unknown' in column 'v'.*categorical=\['v'\].*ignore=\['v'"):
            bspmine.read_table(data)
        assert len(bspmine.read_table(data, categorical=["v"]).columns[1].categories) == 71
        assert len(bspmine.read_table(data, ignore=["v"]).columns) == 1
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"t\.parquet, row 301 has 'unknown'"):
        rows_of(tmp_path / "t.parquet", 3)
    assert len(bspmine.read_table(frame.astype({"v": "category"})).columns[1].categories) == 71
    assert len(bspmine.read_table(frame[:300]).columns[1].categories) == 70


@pytest.mark.parametrize("cells", [AGES, FLOATS, ["0.5", "1.5"] * 200], ids=["ages", "floats", "halves"])
def test_a_mark_that_made_a_typed_column_text_is_named(tmp_path, cells):
    frame = pd.DataFrame({"x": 1, "v": with_words(cells, {3: "", 300: "?", 350: "NA"})})
    frame.to_parquet(tmp_path / "t.parquet")
    cause = r"row 301 has '\?' in column 'v', among 397 numbers; convert the column to numbers"
    with pytest.raises(InputError, match=cause):
        bspmine.read_table(pl.from_pandas(frame))
    with pytest.raises(InputError, match=cause):
        rows_of(tmp_path / "t.parquet", 3, target="v")
    assert bspmine.read_table(frame, categorical="v").columns[1].categories
    objects = np.array(with_words(list(map(float, cells)), {3: "", 300: "?", 350: "NA"}), object)
    numbers = bspmine.read_table(frame.assign(v=objects)).to_pandas().v
    assert numbers.equals(pd.to_numeric(frame.v, errors="coerce"))


def test_a_mark_among_a_few_codes_in_text_is_one_of_them():
    frame = pd.DataFrame({"v": with_words(["1", "2", "3"] * 30, {7: "NA"})})
    assert bspmine.read_table(frame).columns[0].categories == ["1", "2", "3", "NA"]


def test_an_estimator_names_its_own_remedies():
    X = np.array([[row % 3, row % 50] for row in range(2000)], object)
    y = X[:, 0].astype(float)
    tree = bspmine.DecisionTreeRegressor().fit(X, y)
    X[1500, 1] = "unknown"
    with pytest.raises(InputError, match="row 1501 has 'unknown' in column '2', where the model needs a number"):
        tree.predict(X)
    with pytest.raises(InputError, match=r"row 1501 has 'unknown'.*give categorical=\['2'\].*drop it from X"):
        tree.fit(X, y)
    assert tree.set_params(categorical=["2"]).fit(X, y).score(X, y) == 1
    with pytest.raises(InputError, match="y, row 1501 has 'unknown'"):
        tree.fit(X, X[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "target", "remedies"),
    [
        ("tree", "x", ["--categorical 'my v'", "--ignore 'my v'"]),
        ("tree", "my v", ["--task classify", "--categorical 'my v'"]),
        ("ga", "my v", ["--categorical 'my v'"]),
    ],
)
def test_each_remedy_of_the_command_works(tmp_path, family, target, remedies):
    saved(tmp_path, with_words(AGES, {300: "unknown"}), "my v")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    (tmp_path / "t.csv").write_text("".join(f"{line},{row % 2 if row else 'z'}\n" for row, line in enumerate(lines)))
    job = [family, "t.csv", "--target", target]
    if family == "ga":
        job.append("--generations=2")
    message = refusal(command("run", *job, "--out=refused", cwd=tmp_path, ranks=2 if target == "x" else None))
    assert "line 302 has 'unknown' in column 'my v'" in message
    assert re.findall(r"--\w+ (?:'my v'|\w+)", message) == remedies
    for number, remedy in enumerate(remedies):
        finished = command("run", *job, *shlex.split(remedy), f"--out={number}", cwd=tmp_path)
        assert succeeds(finished) and "warning" not in finished.stderr


def test_regression_and_the_pilot_name_the_cell(tmp_path):
    path = saved(tmp_path, with_words(FLOATS, {300: "unknown"}))
    message = refusal(command("run", "tree", path, "--target=v", "--task=regress", "--out", tmp_path / "run"))
    assert "line 302 has 'unknown' in column 'v', where regression needs a number" in message
    with pytest.raises(InputError, match="line 302 has 'unknown'"):
        bspmine.predict("tree", path, target="v", machine=STORED / "machine.json")


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 3])
def test_many_categories_are_kept_and_ids_are_not(tmp_path, warned, ranks):
    zips = np.random.default_rng(0).integers(80_000, size=240_000).tolist()
    (tmp_path / "t.csv").write_text("zip,id\n" + "".join(f"z{code},r{row}\n" for row, code in enumerate(zips)))

    def program(world):
        table = read_share(world, open_table(tmp_path / "t.csv", header=True))
        (column,) = table.columns
        return [column.categories[int(code)] for code in table.values[0].between(*table.local_range(world.rank))]

    names = run(program, n_ranks=ranks).result
    assert names == [f"z{code}" for code in zips[: len(names)]]
    assert len(warned.messages) == 1
    assert "column 'id' is text, and looks like ids, so it is left out; to use it, give --categorical id" in warned.text


def test_a_sample_keeps_the_columns_that_all_rows_do(tmp_path, warned):
    zips = np.random.default_rng(0).integers(30_000, size=150_000).tolist()
    (tmp_path / "t.csv").write_text("zip,id\n" + "".join(f"z{code},r{row}\n" for row, code in enumerate(zips)))
    opened = open_table(tmp_path / "t.csv", header=True)
    table = run(lambda world: draw(world, opened, lambda _: 15_000, 0)[0], n_ranks=1).result
    assert ([column.name for column in table.columns], "'zip'" in warned.text) == (["zip"], False)


@pytest.mark.parametrize("ranks", [1, 4])
def test_past_the_most_categories_no_remedy_is_categorical(tmp_path, monkeypatch, ranks):
    for module in (plan, collector):
        monkeypatch.setattr(module, "MAX_CATEGORIES", 40)
    path = saved(tmp_path, [f"c{row // 8}" for row in range(400)])
    with pytest.raises(InputError, match=r"column 'v' has over [\d,]+ categories; group them, or .* --ignore v$"):
        rows_of(path, ranks)


@pytest.mark.parametrize("trial", [2**16, 20])
def test_ids_past_the_most_categories_are_not_offered_as_such(tmp_path, monkeypatch, warned, trial):
    monkeypatch.setattr(collector, "TRIAL_CATEGORIES", trial)
    monkeypatch.setattr(plan, "MAX_CATEGORIES", 300)
    assert len(rows_of(saved(tmp_path, [f"c{row}" for row in range(400)]), 2)[0]) == 1
    assert "'v' has too many categories, so it is left out; to use it, group them into 300 or fewer" in warned.text


def test_a_column_too_wide_for_one_hot_features_is_left_out(tmp_path, warned):
    frame = pd.DataFrame({"zip": [f"z{row // 2}" for row in range(140_000)], "x": np.arange(140_000) % 5})
    assert bspmine.KMeans(2).fit(frame).cluster_centers_.shape == (2, 1)
    assert "group them into 65,536 or fewer" in warned.text
    frame.to_csv(tmp_path / "t.csv", index=False)
    job = "run", "mlp", "t.csv", "--target=x", "--categorical=zip", "--out=run"
    assert "over 65,536 categories; group them, or leave it out" in refusal(command(*job, cwd=tmp_path))


def test_amounts_that_look_like_ids_are_named_as_numbers(tmp_path, warned):
    rows_of(saved(tmp_path, [f"${row}.50" for row in range(60)]), header=True)
    assert "if it holds numbers, remove the units and spaces of those like '$0.50'" in warned.text


def test_python_is_told_keywords(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1,234;5\n")
    with pytest.raises(InputError, match=r"give decimal=',' or decimal='\.'"):
        bspmine.read_table(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("2019,2020,2021\n5,6,9\n")
    with pytest.raises(InputError, match="give header=True or header=False"):
        bspmine.read_table(tmp_path / "t.csv")


def test_times_that_never_repeat_are_no_ids(warned):
    times = pd.date_range("2020-01-01", periods=140_000, freq="s", tz="UTC")
    table = bspmine.read_table(pd.DataFrame({"time": times, "day": times.floor("D")}))
    assert [column.time for column in table.columns] == ["timestamp", "date"]
    assert not warned.text


@pytest.mark.parametrize("count", [1, 100, 5_000, 12_000, 200_000])
def test_a_summary_counts_distinct_values_within_its_error(count):
    for form in ("{}", "row {}", "a text that differs only in the middle, {:07}, and not at its end"):
        summary = TextSummary()
        summary.add(PackedCells.from_strings([form.format(number) for number in range(count)]))
        assert distinct_values(summary.registers) == pytest.approx(count, rel=0.07)


def test_a_summary_tells_numbers_from_words():
    numbers = ["1", "-2", "+.5", "5.", "1,5", "1,234.5", "1.234.567", "1e-3"]
    words = ["-", ".", "1e", "e5", "1.2.3", "01.02.2020", "3+", "1 2", "12e4567"]
    summary = TextSummary()
    summary.add(PackedCells.from_strings([*numbers, *words, "", "NA"]))
    assert (summary.number_examples, summary.word_examples, summary.n_fractions) == ({*numbers}, {*words}, 5)


@pytest.mark.parametrize("spelling", ["{}%", "${}", "{} €"])
def test_a_target_of_numbers_with_units_starts_no_classification_unasked(tmp_path, spelling):
    path = tmp_path / "t.csv"
    path.write_text("x,y\n" + "".join(f"{row},{spelling.format(row / 4)}\n" for row in range(200)), encoding="utf-8")
    job = "run", "tree", path, "--target=y", "--max-depth=1", "--out", tmp_path / "out"
    message = refusal(command(*job, "-n", 3, "--transport=threads"))
    assert f"line 2 has '{spelling.format(0.0)}' in column 'y', which has 200 such values" in message
    assert "--task classify" in message
    succeeds(command(*job, "--task=classify"))
    assert len(bspmine.load(tmp_path / "out").classes) == 200
