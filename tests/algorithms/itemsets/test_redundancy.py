"""Slices of rules, and rules without those that a shorter one makes redundant."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bspmine
from tests.support import command, public_data, record, succeeds

baskets_lists = st.lists(st.lists(st.integers(0, 5), max_size=6), min_size=1, max_size=20)


def naively_without_redundant(rules):
    def confidence(rule):
        return Fraction(rule.confidence).limit_denominator(rules.rows)

    by_consequent = {}
    for rule in rules:
        by_consequent.setdefault(rule.consequent, []).append((set(rule.antecedent), confidence(rule)))
    kept = []
    for rule in rules:
        antecedent = set(rule.antecedent)
        shorter = [other for items, other in by_consequent[rule.consequent] if items < antecedent]
        if confidence(rule) > max(shorter, default=-1):
            kept.append(rule)
    return kept


def random_rules():
    baskets = np.random.default_rng(0).random((60, 7)) < 0.6
    return bspmine.association_rules(bspmine.frequent_itemsets(baskets, min_count=3), 0.6)


@given(baskets_lists, st.fractions(0, 1, max_denominator=4), st.sampled_from([None, 3]), st.sampled_from([1, 3]))
def test_agrees_with_comparing_every_pair(baskets, confidence, min_length, ranks):
    sets = bspmine.frequent_itemsets(baskets, min_count=1)
    rules = bspmine.association_rules(sets, confidence, min_length=min_length)
    expected = naively_without_redundant(rules)
    assert list(rules.drop_redundant()) == expected
    dropped = bspmine.association_rules(sets, confidence, min_length=min_length, drop_redundant=True, n_ranks=ranks)
    assert list(dropped) == expected


def test_a_rule_is_beaten_across_a_gap_and_equal_keys_do_no_harm(monkeypatch):
    """In every third rule, many have lost the rules that are one item shorter."""
    rules = random_rules()[::3]
    expected = naively_without_redundant(rules)
    assert 0 < len(expected) < len(rules)
    assert list(rules.drop_redundant()) == expected
    monkeypatch.setattr(
        "bspmine.algorithms.itemsets.rules.redundancy.draw_item_keys", lambda n_items, _: np.ones(n_items, np.uint64)
    )
    assert list(rules.drop_redundant()) == expected


def test_the_flag_gives_what_a_loaded_run_s_method_does(tmp_path):
    job = ["run", "apriori", public_data() / "baskets" / "groceries.csv", "--min-count=10", "--min-confidence=50%"]
    succeeds(command(*job, "--out", tmp_path / "all"))
    succeeds(command(*job, "--drop-redundant", "-n", 3, "--transport=threads", "--out", tmp_path / "fewer"))
    rules = bspmine.load(tmp_path / "all").rules
    fewer = list(bspmine.load(tmp_path / "fewer").rules)
    assert fewer == list(rules.drop_redundant()) == naively_without_redundant(rules)
    assert len(fewer) < len(rules) == record(tmp_path / "fewer")["counts"]["N_r"]  # All of them took memory.


def test_the_switch_left_off_asks_for_no_rules():
    assert bspmine.frequent_itemsets([[1, 2]], min_count=1, drop_redundant=False).rules is None
    assert len(bspmine.frequent_itemsets([[1, 2]], min_count=1, drop_redundant=True).rules) == 2


@pytest.mark.parametrize("index", [np.s_[:5], np.s_[-4:], np.s_[3:40:7], np.s_[::-1], np.s_[5:5], np.s_[: 10**30]])
def test_rules_are_sliced_as_a_list_is(index):
    rules = random_rules()
    sliced = rules[index]
    assert list(sliced) == list(rules)[index] == list(pickle.loads(pickle.dumps(sliced)))
    assert sliced.to_pandas()["count"].tolist() == [rule.count for rule in sliced]


def test_a_number_gives_one_rule_and_a_slice_suggests_only_by_its_own():
    rules = random_rules()
    listed = list(rules)
    assert [rules[0], rules[-1], rules[np.int64(3)]] == [listed[0], listed[-1], listed[3]]
    assert rules[:1].apply([listed[0].antecedent], top=9) == [list(listed[0].consequent)]
    with pytest.raises(IndexError, match=f"among {len(rules)} rules"):
        rules[len(rules)]
    with pytest.raises(TypeError, match="to_pandas"):
        rules["lift"]
