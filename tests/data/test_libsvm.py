"""LIBSVM files are read as scikit-learn reads them, on any number of ranks, and stay sparse."""

import csv
import gzip

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import bspmine
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sample import draw
from bspmine.data.tables.schema import Schema
from bspmine.data.tables.sniff import open_table
from bspmine.errors import InputError
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.support import command, succeeds

CLEAN = "1 1:0.5 3:2\n-1 2:7\n1\n-1 1:-1e-3 2:4 3:5\n"
VALUES = [[0.5, 0, 2], [0, 7, 0], [0, 0, 0], [-1e-3, 4, 5]]
LABELS = [1, -1, 1, -1]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def read(path, ranks=1, budget=None, **options):
    """Return the first rank's table, and all ranks' attributes and targets."""
    source = open_table(path, **{"needs_target": True, **options})

    def program(world):
        world.budget = budget or world.budget
        table = read_share(world, source)
        values = world.allgather(table.sparse.dense(), label="values")
        last_column = world.allgather(table.values[-1].between(*table.local_range(world.rank)), label="last")
        return table, values, last_column

    return run(program, n_ranks=ranks).result


def schema_of(path):
    table, _, _ = read(path)
    return Schema(table.columns, table.names)


def names(table):
    return [column.name for column in table.columns]


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("zero_based", [False, True])
def test_agrees_with_scikit_learn(tmp_path, ranks, zero_based):
    random = np.random.default_rng(1)
    X = scipy.sparse.random_array((3000, 200), density=0.15, format="csr", rng=random)
    X.data *= 10.0 ** random.integers(-300, 300, X.nnz)
    path = str(tmp_path / "data")
    dump_svmlight_file(X, random.normal(size=3000), path, zero_based=zero_based, query_id=np.arange(3000) // 7)
    right_values, right_labels = load_svmlight_file(path)

    table, values, labels = read(path, ranks)
    np.testing.assert_array_equal(values, right_values.toarray())
    np.testing.assert_array_equal(labels, right_labels)
    assert names(table) == [*map(str, np.arange(200) + (not zero_based)), "label"]


def test_floats_are_rounded_correctly(saved):
    words = ["9007199254740993", "2.2250738585072011e-308", "4.9e-324", "0." + "3" * 40, "1e23", ".5", "5.", "1E+2"]
    _, values, _ = read(saved("".join(f"0 1:{word}\n" for word in words)))
    assert values[:, 0].tolist() == [float(word) for word in words]


FORMS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(" ", "\t"),
    "semicolons": CLEAN.replace(" ", ";"),
    "commas": CLEAN.replace(" ", ","),
    "blanks": "\n  " + CLEAN.replace(" ", "  ").replace("\n", " \n \n"),
    "comments": "# made by hand: 1:2\n" + CLEAN.replace("\n", " # 9:9 é\n#\n"),
    "title": "Points of the survey\n\n" + CLEAN,
    "signs, queries and disorder": "+1 qid:3 3:+2 1:.5\n-1.0 qid:3 2:7 3:0\n+1 qid:4\n-1 3:5 1:-1e-3 2:4\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(saved, form):
    for ranks in 1, 2, 7:
        table, values, labels = read(saved(FORMS[form]), ranks)
        assert (values.tolist(), labels.tolist(), names(table)) == (VALUES, LABELS, ["1", "2", "3", "label"])


def test_the_ranks_and_files_agree_on_the_indices(saved, tmp_path):
    saved("1 2:1\n" * 300, "part-0")
    saved("", "part-1")
    saved("0\n", "part-2")
    saved("1 2:1\n" * 300 + "0 0:3 5:4\n", "part-3")
    table, values, _ = read(tmp_path, ranks=3)
    assert names(table) == ["0", "1", "2", "3", "4", "5", "label"]
    assert values[[0, 300, -1]].tolist() == [[0, 0, 1, 0, 0, 0], [0] * 6, [3, 0, 0, 0, 0, 4]]


def test_missing_values(saved):
    _, values, labels = read(saved("1 1:nan 2:?\nNA 1:-9\n1 2:1\n"))
    np.testing.assert_array_equal(np.column_stack([values, labels]), [[np.nan, np.nan, 1], [-9, 0, np.nan], [0, 1, 1]])
    _, values, _ = read(saved("1 1:-9 2:1\n"), missing="-9")
    np.testing.assert_array_equal(values, [[np.nan, 1]])


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("1,3 2:1", "multi-label"),
        ("spam 2:1", "the label 'spam'"),
        ("2:1 3:1", "begins with '2:1'"),
        ("1 2:", "has '2:'"),
        ("1 2 3:1", "has '2'"),
        ("1 -2:1", "has '-2:1'"),
        ("1 a:1", "has 'a:1'"),
        ("1 2:x", "has '2:x'"),
        ("1 2:0,5", "has '2:0,5'"),
        ("1 2:+-1", r"has '2:\+-1'"),
        ("1 2:1e999", "not a finite number"),
        ("1 2:é", "has '2:é'"),
        ("1 3:1 2:1 3:2", "the index 3 twice"),
        ("1 99999999999999999999999:1", "indices may reach 16,777,215"),
    ],
)
def test_the_first_bad_line_is_named(saved, line, problem):
    path = saved(CLEAN * 60 + line + "\n" + CLEAN + "1 1:bad\n1 x\n" + CLEAN * 60)
    for ranks in 1, 3:
        with pytest.raises(InputError, match=f"data.txt, line 241: .*{problem}"):
            read(path, ranks)


@pytest.mark.parametrize(
    ("text", "problem"), [("1,2 1:1\n3 2:1\n0,4 3:1\n", "multi-label"), ("1:.5 2:1\n3:1\n", "begins with")]
)
def test_other_dialects_are_named(saved, text, problem):
    with pytest.raises(InputError, match=f"line 1: .*{problem}"):
        read(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "12:30 13:45\n9:15 17:00\n",
        "1 09:30 17:00\n2 08:15 16:45\n",
        "1 12:30:10 13:45:00\n2 12:31:10 13:46:00\n",
        "1,12:30\n2,13:45\n",
        "1,2013-01-31 10:00,3.5\n2,2013-01-31 11:30,4\n",
        "2013-01-31 10:30\n2013-01-31 11:30\n",
        "1,7 10:30,3\n2,8 11:30,4\n",
        "round score\n1 3:2\n2 0:1\n",
        "home,3:2\naway,0:1\n",
    ],
)
def test_times_and_scores_are_not_libsvm(saved, text):
    assert open_table(saved(text), header=False).parts[0].format == "text"


def test_where_both_fit_the_user_decides(saved):
    text = "1 12:30 13:45\n2 11:15 17:20\n"
    with pytest.raises(InputError, match="a time or an entry of LIBSVM"):
        open_table(saved(text))
    assert open_table(saved(text), separator="space", header=False).parts[0].format == "text"
    assert read(saved(text, "data.svm"))[1].shape == (2, 17)
    assert read(saved("0 1:10 2:20\n1 1:30 2:45\n"))[1].tolist() == [[10, 20], [30, 45]]


def test_the_options_name_the_label_and_the_features(saved):
    path = saved(CLEAN)
    assert names(read(path, needs_target=False)[0]) == ["1", "2", "3"]
    assert names(read(path, needs_target=False, target="1")[0]) == ["1", "2", "3", "label"]
    table, values, codes = read(path, 3, ignore=["1:", "3"], categorical="label")
    assert (names(table), values.ravel().tolist()) == (["2", "label"], [0, 7, 0, 4])
    assert (table.columns[-1].categories, codes.tolist()) == (["-1", "1"], [1, 0, 1, 0])
    for options, problem in [
        ({"target": "last"}, "only the label"),
        ({"ignore": "1"}, "the label or a feature"),
        ({"ignore": "9"}, "no feature 9"),
    ]:
        with pytest.raises(InputError, match=problem):
            read(path, **options)


def test_new_data_takes_the_models_indices(saved, warned):
    from_one = schema_of(saved(CLEAN))
    from_zero = schema_of(saved("1 0:1 2:1\n"))
    narrow = saved("1 1:5\n0 1:6\n", "narrow")
    assert read(narrow, 2, like=from_one)[1].tolist() == [[5, 0, 0], [6, 0, 0]]
    assert read(narrow, 2, like=from_zero)[1].tolist() == [[0, 5, 0], [0, 6, 0]]
    assert not warned.messages
    assert read(saved("1 1:5 9:1\n0 3:6\n"), 2, like=from_one)[1].tolist() == [[5, 0, 0], [0, 0, 6]]
    assert len(warned.messages) == 1
    assert "left out the features past 3" in warned.text
    with pytest.raises(InputError, match="line 2: has the index 0"):
        read(saved("1 1:5\n1 0:1\n"), like=from_one)


def test_models_pass_between_files_and_matrices(saved):
    model = bspmine.DecisionTreeClassifier().fit(VALUES, LABELS).model_
    assert model.predict(saved(CLEAN)).tolist() == ["1", "-1", "1", "-1"]
    assert model.predict(saved("0 0:0.5 2:2\n0 1:7\n")).tolist() == ["1", "-1"]
    with pytest.raises(InputError, match="from 0 or from 1"):
        model.predict(saved("0 1:7\n"))
    with pytest.raises(InputError, match="trained on 3 features"):
        model.predict(saved("0 4:7\n"))


def test_a_table_that_does_not_fit_is_refused(saved):
    budget = MemoryBudget(2**17, limit=2**27)
    path = saved(CLEAN * 1000)
    with pytest.raises(InputError, match="sparse rows must stay in memory"):
        read(path, 1, budget)
    assert len(read(path, 4, budget)[1]) == 4000
    with pytest.raises(InputError, match="5,000 columns take"):
        read(saved("1 5000:1\n"), 1, budget)


def test_a_sample_stays_sparse(saved):
    source = open_table(saved("1 1:0.5 3:2 5000:0.125\n" * 60_000), task="auto")
    sample, n_rows, _ = run(draw, source, lambda _: 500, 0).result
    assert n_rows == pytest.approx(60_000, rel=0.1)
    assert sample.rows <= 500
    assert (sample.sparse.n_columns, sample.sparse.n_entries) == (5000, 3 * sample.rows)


def test_the_commands_train_test_and_apply(saved, tmp_path):
    train = saved(CLEAN * 5, "train")
    test = saved("-1 2:7\n+1 1:0.5\n", "test")
    assert "LIBSVM" in succeeds(command("run", "tree", train, "--test", test, "--out", tmp_path / "run"))
    succeeds(command("apply", tmp_path / "run", test, "--keep", "label", "--out", tmp_path / "out.csv"))
    with open(tmp_path / "out.csv") as file:
        assert [(row["label"], row["prediction"]) for row in csv.DictReader(file)] == [("-1", "-1"), ("1", "1")]

    model = bspmine.load(tmp_path / "run")
    for X in np.array(VALUES), scipy.sparse.csr_array(VALUES):
        assert model.predict(X).tolist() == ["1", "-1", "1", "-1"]


def test_a_run_under_other_marks_is_another_job(tmp_path):
    path = tmp_path / "t.svm"
    path.write_text(CLEAN)
    job = "run", "tree", path, "--resume", "--out", tmp_path / "run"
    succeeds(command(*job))
    refused = command(*job, "--missing", "7")
    assert refused.returncode == 2
    assert "a finished run of other options" in refused.stderr
