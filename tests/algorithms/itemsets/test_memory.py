"""A budget, and answers that outgrow it."""

import pytest

import bspmine
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.runtime.memory_budget import parse_memory_limit
from tests.algorithms.itemsets.naive import as_dict
from tests.algorithms.itemsets.ways import STRATEGIES, each_strategy
from tests.support import STORED, command, python, record, refusal, slow, succeeds

MIB = 2**20
WITH_PEAK = """
import atexit
from bspmine.cli.main import main
from bspmine.runtime.resources import peak_memory

atexit.register(lambda: print(peak_memory()))
main()
"""
STORED_BUDGET = "246M"
"""As `memory_limit`, for the idle size in the stored profile."""


@pytest.fixture(scope="module")
def memory_limit(tmp_path_factory):
    """A rank's idle size, the reserve, and about 40 MiB."""
    out = tmp_path_factory.mktemp("idle")
    succeeds(command("run", "apriori", STORED / "baskets.dat", "--min-count", 2, "-n", 2, "--out", out))
    return record(out)["peak_memory_bytes"] // MIB + 80


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """As rows in memory it is 130 MiB."""
    folder = tmp_path_factory.mktemp("large")
    text = QuestText(Quest(3_000_000))
    with open(folder / "large.dat", "wb") as file:
        file.writelines(text.rows(start, start + 100_000) for start in range(0, 3_000_000, 100_000))
    bspmine.frequent_itemsets(folder / "large.dat", "0.4%", max_size=4).to_csv(folder / "expected.csv")
    return folder


@pytest.mark.parametrize(
    ("strategy", "ranks"), [("auto", 1), *((name, 2) for name in STRATEGIES[1:3]), slow(STRATEGIES[0], 2)]
)
def test_rows_larger_than_the_budget_stream_within_it(large, tmp_path, memory_limit, strategy, ranks):
    job = "large.dat", "--min-support", "0.4%", "--max-size", 4, "--strategy", strategy, "-n", ranks
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    flags = "--memory", f"{memory_limit}M", "--scratch", scratch, "--out", tmp_path
    printed = succeeds(command("run", "apriori", *job, *flags, "-v", cwd=large))
    assert (tmp_path / "itemsets.csv").read_bytes() == (large / "expected.csv").read_bytes()
    assert record(tmp_path)["peak_memory_bytes"] <= memory_limit * MIB
    assert record(tmp_path)["counts"]["F_r"] > 100 * MIB
    assert list(scratch.iterdir()) == []
    assert ("prefix-search would hold all baskets" in printed) == (strategy == "auto")


@pytest.mark.slow
def test_a_search_that_cannot_hold_the_rows_is_refused_and_predicted_to_be(large, tmp_path, memory_limit):
    job = "apriori", "large.dat", "--min-support", "0.1%", "--max-size", 3, "--out", tmp_path, "--memory"
    refused = command("run", *job, f"{memory_limit}M", "--strategy", "independent", cwd=large)
    assert "use --strategy count-distribution" in refusal(refused)
    printed = succeeds(command("predict", *job, STORED_BUDGET, "--machine", STORED / "machine.json", cwd=large))
    assert "The 'prefix-search' strategy would not finish" in printed


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES[::3])
def test_the_finished_levels_are_kept_and_marked(tmp_path, memory_limit, strategy):
    (tmp_path / "wide.dat").write_text(" ".join(map(str, range(45))) + "\n1 2\n")
    job = "apriori", "wide.dat", "--min-count", 1, "--strategy", strategy, "--memory", f"{memory_limit}M"
    line = refusal(command("run", *job, "-n", 2, "--out", "run", cwd=tmp_path))
    assert all(words in line for words in ("level 5 has ", "partial", "up to 4 items", "--min-count", "--max-size 4"))
    run = record(tmp_path / "run")
    found = bspmine.load(tmp_path / "run")
    assert (run["result"]["partial"], found.by_size) == (True, [45, 990, 14_190, 148_995])
    assert repr(found).startswith("partial: ")
    assert run["peak_memory_bytes"] <= memory_limit * MIB
    plan = bspmine.predict(
        "apriori",
        tmp_path / "wide.dat",
        min_count=1,
        strategy=strategy,
        memory=STORED_BUDGET,
        machine=STORED / "machine.json",
    )
    assert "this job will not finish: level 5 has" in str(plan)
    with pytest.raises(bspmine.InputError, match="stopped early"):
        bspmine.compare(plan, tmp_path / "run")


@pytest.mark.slow
def test_a_partial_run_needs_no_overwrite_and_leaves_no_old_rules(tmp_path, memory_limit):
    (tmp_path / "one.dat").write_text(" ".join(map(str, range(15))) + "\n")
    job = (
        "run",
        "apriori",
        "one.dat",
        "--min-count",
        1,
        "--min-confidence",
        1,
        "--memory",
        f"{memory_limit}M",
        "--out",
        "run",
    )
    succeeds(command(*job, "--max-size", 2, cwd=tmp_path))
    assert "with the itemsets only: there are at least" in refusal(command(*job, "--overwrite", cwd=tmp_path))
    assert (len(bspmine.load(tmp_path / "run")), (tmp_path / "run" / "rules.csv").exists()) == (2**15 - 1, False)
    succeeds(command(*job, "--max-length", 3, cwd=tmp_path))


@each_strategy
@pytest.mark.parametrize(("kind", "ranks"), [("frequent", 1), ("frequent", 3), ("closed", 2)])
def test_without_a_budget_the_node_s_memory_is_the_limit(monkeypatch, strategy, kind, ranks):
    baskets = [[item for item in range(24) if item != row] for row in range(25)]
    expected = as_dict(bspmine.frequent_itemsets(baskets, min_count=1, max_size=5))
    monkeypatch.setattr("bspmine.runtime.resources.node_memory", lambda: ranks * 2**22)
    with pytest.raises(bspmine.PartialResultError, match=r"level 5 has .*raise `min_count`") as raised:
        bspmine.frequent_itemsets(baskets, min_count=1, closed=kind == "closed", strategy=strategy, n_ranks=ranks)
    found = raised.value.result
    assert len(found.by_size) == (3 if kind == "closed" and strategy != "prefix-search" else 4)
    assert as_dict(found) == {items: count for items, count in expected.items() if len(items) <= len(found.by_size)}


def test_one_basket_of_very_many_items_stops_at_level_2(monkeypatch):
    monkeypatch.setattr("bspmine.runtime.resources.node_memory", lambda: 2**28)
    with pytest.raises(bspmine.PartialResultError, match="level 2 has at least"):
        bspmine.frequent_itemsets([range(70_000)], min_count=1, strategy="independent")


def test_rules_that_the_finished_levels_suffice_for_are_kept(monkeypatch):
    monkeypatch.setattr("bspmine.runtime.resources.node_memory", lambda: 2**22)
    with pytest.raises(bspmine.PartialResultError) as raised:
        bspmine.frequent_itemsets([range(24)], min_count=1, min_confidence=1, max_length=2)
    assert len(raised.value.result.rules) == 24 * 23


@pytest.mark.slow
def test_a_search_on_two_ranks_samples_its_rows_within_the_budget(tmp_path, memory_limit):
    (tmp_path / "dense.dat").write_text((" ".join(map(str, range(40))) + "\n") * 1_500_000)
    job = (
        "apriori",
        "dense.dat",
        "--min-support=90%",
        "--maximal",
        "--memory",
        f"{memory_limit + 20}M",
        "-n",
        2,
        "--out",
        ".",
    )
    succeeds(command("run", *job, cwd=tmp_path))
    run = record(tmp_path)
    assert (run["strategy"], run["peak_memory_bytes"] <= (memory_limit + 20) * MIB) == ("prefix-search", True)


def _many_names():
    return (f"a{row % 2} b{row % 2} only{row}\n" for row in range(400_000))


def _giant_line():
    return [" ".join(map(str, range(5, 700_000))), "\n", *["a0 b0\na1 b1\n"] * 100]


def _long_table():
    return ["order,item\n", *(f"{10**18 + row},{kind}{row % 2}\n" for kind in "ab" for row in range(400_000))]


def _wide_onehot():
    header = ",".join(["a0", "b0", "a1", "b1", *(f"c{column}" for column in range(20_000))])
    return [f"{header}\n", *[f"{flags}{',0' * 20_000}\n" for flags in ("1,1,0,0", "0,0,1,1")] * 20]


@pytest.mark.slow
@pytest.mark.parametrize("lines", [_many_names, _giant_line, _long_table, _wide_onehot])
def test_any_shape_is_mined_and_applied_within_the_budget(tmp_path, memory_limit, lines):
    (tmp_path / "data").write_text("".join(lines()))
    is_table = lines in (_long_table, _wide_onehot)
    most = memory_limit + 60 if is_table else memory_limit  # Arrow is loaded for those
    flags = "--memory", f"{most}M", *(() if is_table else ("--format", "lines"))
    job = "run", "apriori", "data", "--min-support", "10%", "--min-confidence", 1, "--out", "run"
    for words in (job, ("apply", "run", "data", "--out", "next.csv")):
        printed = succeeds(python("-c", WITH_PEAK, *words, *flags, cwd=tmp_path))
        assert int(printed.split()[-1]) <= most * MIB
    rules = bspmine.load(tmp_path / "run").rules
    assert sorted(rule.antecedent + rule.consequent for rule in rules) == [
        ("a0", "b0"),
        ("a1", "b1"),
        ("b0", "a0"),
        ("b1", "a1"),
    ]
    assert (tmp_path / "next.csv").read_text().count("\n") == 1 + rules.rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--memory", "64M"), "when idle; give"),
        (("--memory", "512"), "a size with its unit"),
        (("--memory", "1G", "--scratch", "absent"), "absent: cannot take scratch files"),
    ],
)
@pytest.mark.parametrize(
    "verb", [("run", "-n", 2), ("predict", "--machine", STORED / "machine.json")], ids=["run", "predict"]
)
def test_a_budget_that_cannot_work_is_refused(tmp_path, verb, flags, cause):
    job = verb[0], "apriori", STORED / "baskets.dat", "--min-count", 2, *verb[1:], *flags, "--out", "out"
    assert cause in refusal(command(*job, cwd=tmp_path))


@pytest.mark.parametrize("size", ["2G", "2g", "2 GiB", "2GB", "2048M", "2147483648B", 2**31, 2.0**31])
def test_the_spellings_of_a_size(size):
    assert parse_memory_limit(size) == 2**31
