"""Default thresholds, suggestions, pickles, and names in files."""

import copy
import csv
import json
import pickle
import shutil
from fractions import Fraction

import joblib
import pandas as pd
import pytest

import bspmine
from tests.algorithms.itemsets.ways import each_strategy
from tests.support import STORED, command, refusal, succeeds

RELEASED = STORED / "baskets"
CAFE = [["coffee", "tea"]] * 4 + [["tea", "cake"]] * 3 + [["tea"]] * 3 + [["coffee"]] * 20 + [["jam", "scone"]] * 2


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_lift_alone_sets_no_confidence(tmp_path):
    sets = bspmine.frequent_itemsets(CAFE, min_count=2)
    expected = [rule for rule in bspmine.association_rules(sets, 0) if rule.lift >= 2]
    assert min(rule.confidence for rule in expected) == 0.3
    assert list(bspmine.association_rules(sets, min_lift=2)) == expected
    assert list(bspmine.frequent_itemsets(CAFE, min_count=2, min_lift=2).rules) == expected
    (tmp_path / "cafe.dat").write_text("".join(" ".join(basket) + "\n" for basket in CAFE))
    succeeds(command("run", "apriori", "cafe.dat", "--min-count=2", "--min-lift=2", "--out=run", cwd=tmp_path))
    assert list(bspmine.load(tmp_path / "run").rules) == expected


def test_with_no_threshold_the_confidence_is_80_percent():
    sets = bspmine.frequent_itemsets(CAFE, min_count=2)
    expected = list(bspmine.association_rules(sets, 0.8))
    assert len(expected) == 3
    assert list(bspmine.association_rules(sets)) == expected
    assert list(bspmine.frequent_itemsets(CAFE, min_count=2, max_consequent=1).rules) == expected


def test_an_item_that_the_basket_makes_less_likely_is_not_suggested():
    rules = bspmine.association_rules(bspmine.frequent_itemsets(CAFE, min_count=2), 0)
    assert rules.apply([["tea"], ["tea", "jam"]]) == [["cake"], ["scone", "cake"]]
    assert rules.apply([["tea", "jam"]], by="support") == [["cake", "scone"]]
    assert rules.apply([["tea"]], lift_above=0) == [["coffee", "cake"]]
    assert rules.apply([["tea", "jam"]], lift_above=Fraction(32, 10)) == [["scone"]]
    assert rules.apply([["tea", "jam"]], lift_above="3.19999999999999999999") == [["scone", "cake"]]


def test_rules_that_all_have_a_lift_of_one_are_pointed_out(warned):
    rules = bspmine.association_rules(bspmine.frequent_itemsets([["a", "b"]] * 3, min_count=1))
    assert rules.apply([["a"]]) == [[]]
    assert "no rule has a lift above 1" in warned.text
    assert rules.apply([["a"]], lift_above=0) == [["b"]]


def test_released_rules_give_the_same_suggestions_when_ranked_as_they_were(tmp_path):
    ranking = "--by=support", "--lift-above=0"
    succeeds(command("apply", "rules", "long.csv", *ranking, "--out", tmp_path / "out.csv", cwd=RELEASED))
    assert rows_of(tmp_path / "out.csv") == rows_of(RELEASED / "rules" / "applied.csv")


def test_released_results_open_whole(tmp_path):
    loaded = bspmine.load(RELEASED / "rules")
    loaded.to_csv(tmp_path / "itemsets.csv")
    loaded.rules.to_csv(tmp_path / "rules.csv")
    for name in ("itemsets.csv", "rules.csv"):
        assert (tmp_path / name).read_bytes() == (RELEASED / "rules" / name).read_bytes()


@pytest.mark.parametrize(("name", "ranks"), [("long", 1), ("long", 3), ("onehot", 1)])
def test_released_checkpoints_resume(tmp_path, name, ranks):
    cut = shutil.copytree(RELEASED / f"interrupted-{name}", tmp_path / "cut")
    job = "run", "apriori", f"{name}.csv", "--min-count=2", "-n", ranks, "--transport=threads"
    assert "resumed from" in succeeds(command(*job, "--resume", "--out", cut, cwd=RELEASED))
    assert list(bspmine.load(cut)) == list(bspmine.frequent_itemsets(RELEASED / f"{name}.csv", min_count=2))


def test_a_bad_ranking_is_refused_before_the_data_is_read(tmp_path):
    (tmp_path / "bad.csv").write_bytes(b"\xff")
    for option, cause in [("--top=0", "--top must be"), ("--lift-above=-1", "--lift-above must be")]:
        assert cause in refusal(command("apply", RELEASED / "rules", "bad.csv", option, "--out", "o.csv", cwd=tmp_path))


def everything_in(sets):
    rules = sets.rules and (list(sets.rules), sets.rules.apply(CAFE, lift_above=0))
    return repr(sets), list(sets), sets.by_size, sets.kind, sets.partial, sets.min_count, rules


@each_strategy
@pytest.mark.parametrize("options", [{}, {"closed": True}, {"min_confidence": 0}, {"max_size": 1}])
def test_itemsets_and_their_rules_are_pickled_whole(strategy, options):
    sets = bspmine.frequent_itemsets(CAFE, min_count=2, strategy=strategy, **options)
    again = pickle.loads(pickle.dumps(sets))
    assert everything_in(again) == everything_in(sets) == everything_in(copy.deepcopy(again))


def test_results_work_from_read_only_memory_as_joblib_hands_them_over(tmp_path):
    baskets = bspmine.read_baskets(RELEASED / "long.csv")
    sets = bspmine.frequent_itemsets(baskets, min_count=3, min_confidence=0.3)
    joblib.dump((baskets, sets, bspmine.load(RELEASED / "rules")), tmp_path / "all.joblib")
    mapped_baskets, mapped_sets, loaded = joblib.load(tmp_path / "all.joblib", mmap_mode="r")
    assert (repr(mapped_baskets), list(mapped_baskets)) == (repr(baskets), list(baskets))
    assert list(bspmine.frequent_itemsets(mapped_baskets, min_count=3)) == list(sets) == list(mapped_sets)
    assert list(bspmine.association_rules(mapped_sets, 0.3)) == list(sets.rules) == list(loaded.rules)
    assert mapped_sets.rules.apply(mapped_baskets) == sets.rules.apply(baskets) == loaded.rules.apply(baskets)


def test_a_partial_result_is_pickled_with_its_error(monkeypatch):
    monkeypatch.setattr("bspmine.runtime.resources.node_memory", lambda: 2**22)
    with pytest.raises(bspmine.PartialResultError) as raised:
        bspmine.frequent_itemsets([range(24)], min_count=1)
    again = pickle.loads(pickle.dumps(raised.value))
    assert (str(again), everything_in(again.result)) == (str(raised.value), everything_in(raised.value.result))


def test_any_name_stays_in_its_cell_and_loads_back(tmp_path):
    names = [
        "a\rb",
        "a\r\nb",
        "=1+1",
        "-2",
        "@x",
        "+y",
        'q",=z',
        "e\x1b[2J",
        "n\0l",
        "c\x85\x9b\x7f",
        "l\u2028s",
        "\\u0041",
    ]
    pd.DataFrame({"items": [names, names, ["other"]]}).to_parquet(tmp_path / "odd.parquet")
    job = "run", "apriori", "odd.parquet", "--min-count=2", "--max-size=2", "--min-confidence=1", "--out=run"
    succeeds(command(*job, cwd=tmp_path))
    for file, n_rows in [("itemsets.csv", 12 + 66), ("rules.csv", 132)]:
        lines = (tmp_path / "run" / file).read_bytes().decode().splitlines()
        assert len(lines) == 1 + n_rows
        assert all(line.isprintable() for line in lines)
        assert not any(cell[0] in "=+-@" for row in csv.reader(lines) for cell in row)
    rules = rows_of(tmp_path / "run" / "rules.csv")
    assert {name for row in rules for name in json.loads(row["antecedent"])} == set(names)
    found = bspmine.frequent_itemsets([names, names, ["other"]], min_count=2, max_size=2, min_confidence=1)
    loaded = bspmine.load(tmp_path / "run")
    assert (list(loaded), list(loaded.rules)) == (list(found), list(found.rules))
