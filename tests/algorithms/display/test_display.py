"""What results show of themselves is true, bounded, and never markup."""

import re
from html.parser import HTMLParser
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bspmine
from bspmine.algorithms.display.parts import Bars, Heatmap, Listing

HOSTILE = "<script>&\"'\x1b[2J\n\u202e"
SPELT_OUT = "<script>&\"'\\x1b[2J\\n\\u202e"
OWN_TAGS = {
    *("div", "style", "h1", "h2", "p", "section", "pre", "table", "tr", "th", "td"),
    *("svg", "g", "rect", "path", "text", "title", "circle", "polyline"),
}


class Page(HTMLParser):
    """A page's tags and text, and the rows of each section's table by the section's title."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.tables = {}
        self._open = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._open = tag
        if tag == "tr":
            self._rows.append([])
        if tag in ("td", "th"):
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        self.text += data
        if self._open == "h2":
            self._rows = self.tables.setdefault(data, [])
        if self._open in ("td", "th"):
            self._rows[-1][-1] += data

    def table(self, words):
        (found,) = [rows for title, rows in self.tables.items() if words in title]
        return found


def shown(result):
    return Page(result._repr_html_())


def rule_text(rule):
    return " → ".join("{" + ", ".join(map(str, side)) + "}" for side in rule[:2])


def customers(n_rows=200):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"age": random.normal(40, 5, n_rows), "town": random.choice(["north", "south"], n_rows)})
    frame.loc[: n_rows // 4 - 1, "age"] += 50
    return frame.assign(noise=random.normal(size=n_rows))


@pytest.fixture(scope="module")
def many_rules():
    """The first item is in every basket, so the most confident rules have a lift of 1."""
    baskets = np.random.default_rng(0).random((300, 11)) < np.linspace(1, 0.6, 11)
    return bspmine.association_rules(bspmine.frequent_itemsets(baskets, min_count=1), 0)


def test_the_best_rules_are_those_that_sorting_all_gives(many_rules):
    frame = many_rules.to_pandas()
    assert len(frame) > 100_000 and frame["lift"][0] == 1
    most_confident = [many_rules[row] for row in frame.index[frame["lift"] > 1][:10]]
    highest_lift = [many_rules[row] for row in frame["lift"].sort_values(ascending=False, kind="stable").index[:10]]
    page = shown(many_rules)
    for words, expected in (("most confident", most_confident), ("highest lift", highest_lift)):
        assert page.table(words)[1:] == [
            [f"{rule.confidence:.1%}", f"{rule.lift:.2f}", f"{rule.support:.2%}", str(rule.count), rule_text(rule)]
            for rule in expected
        ]
    assert re.findall(r"\{.*\}", str(many_rules.display())) == list(map(rule_text, most_confident))
    assert page.tags.count("circle") <= 420 and len(many_rules._repr_html_()) < 80_000


def test_a_short_slice_shows_just_its_rules(many_rules):
    assert [row[-1] for row in shown(many_rules[:5]).table("the rules")[1:]] == list(map(rule_text, many_rules[:5]))
    assert shown(many_rules[:0]).tables == {}


def test_itemsets_show_the_commonest_of_two_items_or_more():
    sets = bspmine.frequent_itemsets(np.random.default_rng(0).random((90, 8)) < np.linspace(1, 0.3, 8), min_count=2)
    expected = sorted(((items, count) for items, count in sets if len(items) > 1), key=lambda entry: -entry[1])[:10]
    assert any(len(items) > 2 for items, _ in expected)
    assert [(row[0], row[2]) for row in shown(sets).table("two items or more")[1:]] == [
        (str(count), "{" + ", ".join(map(str, items)) + "}") for items, count in expected
    ]


def test_profiles_are_the_means_of_the_clusters_rows():
    frame = customers()
    fitted = bspmine.KMeans(2).fit(frame)
    page = shown(fitted.model_)
    old = fitted.labels_[0]
    assert page.table("profiles")[0] == ["", "all rows", f"cluster {1 - old}", f"cluster {old}"]
    profiles = {name: cells for name, *cells in page.table("profiles")[1:]}
    groups = [frame, frame[fitted.labels_ != old], frame[fitted.labels_ == old]]
    assert next(iter(profiles)) == "age"
    assert profiles["age"] == [f"{group['age'].mean():.3g}" for group in groups]
    assert profiles["town: north"] == [f"{(group['town'] == 'north').mean():.0%}" for group in groups]
    assert [(row[1], row[3].split(";")[0]) for row in page.tables["the clusters"][1:]] == [
        ("150", "low age"),
        ("50", "high age"),
    ]


def test_permutation_leads_where_a_score_has_it_and_old_scores_still_show():
    frame = customers()
    model = bspmine.DecisionTreeClassifier().fit(frame, frame["age"] > 60).model_
    old_score = {"rows": 10, "accuracy": 0.7, "classes": ["no", "yes"], "confusion": [[4, 1], [2, 3]]}
    model.scores = {"holdout": old_score}
    page = shown(model)
    assert page.table("drop in impurity") == [["age", "100.0%", ""]]
    assert page.table("confusion")[1:] == [["no", "4", "1"], ["yes", "2", "3"]]
    assert page.table("scores") == [["", "rows", "accuracy"], ["holdout", "10", "70.00%"]]

    drops = {"age": 0.1, "town": 0.25, "noise": -0.01}
    model.scores = {"holdout": old_score | {"permutation_importance": drops, "importance_measure": "auc"}}
    assert shown(model).table("leading") == [["town", "0.2500", ""], ["age", "0.1000", ""]]
    assert "by the drop in AUC" in str(model.display())


def hostile_results():
    frame = customers(60).rename(columns={"age": HOSTILE}).replace("north", HOSTILE)
    labels = np.where((frame[HOSTILE] > 60) | (frame["town"] == HOSTILE), HOSTILE, "b")
    sets = bspmine.frequent_itemsets([[HOSTILE, "tea"]] * 2, min_count=1, min_confidence=0)
    tree = bspmine.DecisionTreeClassifier().fit(frame, labels).model_
    tree.scores = {"test": {"rows": 2, "accuracy": 1, "classes": tree.classes, "confusion": [[1, 0], [0, 1]]}}
    rule_list = bspmine.GeneticRuleClassifier(generations=5).fit(frame, labels).model_
    boosted = bspmine.GradientBoostingClassifier(2, min_samples_leaf=2).fit(frame, labels).model_
    return [sets, sets.rules, tree, boosted, rule_list, bspmine.KMeans(2).fit(frame).model_]


def test_a_user_s_text_stays_text():
    for result in hostile_results():
        page = shown(result)
        printed = str(result.display())
        assert set(page.tags) <= OWN_TAGS
        assert "<script>" in page.text and "<script>" in printed
        assert not re.search("[\x1b\u202e]|\\[2J\n", page.text + printed)
        for svg in re.findall("<svg.*?</svg>", result._repr_html_(), re.DOTALL):
            ElementTree.fromstring(svg)
    assert Page(Heatmap("", [HOSTILE], [["\udcff\uffff"]], [[]]).html().replace("<tr", "<h2>t</h2><tr", 1)).tables == {
        "t": [[SPELT_OUT], ["\\udcff\\uffff"]]
    }


def test_very_many_columns_and_very_long_names_give_a_small_page():
    X = sparse.random_array((30, 100_000), density=0.001, rng=0, format="csr")
    long_names = [[letter * 50_000 for letter in "abcde"]] * 2
    results = [bspmine.KMeans(20).fit(X).model_, bspmine.frequent_itemsets(long_names, min_count=1, min_confidence=0)]
    for result in results:
        assert len(result._repr_html_()) < 100_000 and len(str(result.display())) < 3000
    bars = Bars("many", {str(number): number for number in range(100_000)}, ",")
    assert bars.lines()[1].split()[:2] == ["99999", "99,999"] and bars.lines()[-1] == "  and 99,990 more"
    assert len(bars.html()) < 3000


def test_wide_letters_keep_the_columns_straight():
    assert Listing("t", ["a", "n"], [["緑茶", "1"], ["tea", "22"]]).lines()[1:] == [
        "  a      n",
        "  緑茶   1",
        "  tea   22",
    ]


def test_searches_and_networks_show_their_curves():
    frame = customers(60)
    network = bspmine.MLPRegressor(max_iter=7).fit(frame, frame["age"]).model_
    evolution = bspmine.evolve(sum, "bit", 8, generations=5)
    for result, n_points in ((network, [7]), (evolution, [6, 6])):
        assert [len(points.split()) for points in re.findall('points="(.*?)"', result._repr_html_())] == n_points


def boxes_of(model, **how):
    """Each box's rectangle and its text."""
    groups = ElementTree.fromstring(model.to_svg(**how)).findall("{*}g")
    return [(g.find("{*}rect").attrib, " ".join(text.text for text in g.findall("{*}text"))) for g in groups]


def test_the_tree_has_whole_conditions_and_a_colour_for_each_class():
    towns = [f"Saint-Somewhere-{number}" for number in range(24)]
    frame = pd.DataFrame({"the town in which the customer was first seen": towns * 2})
    model = bspmine.DecisionTreeClassifier().fit(frame, ["a", "b"] * 24).model_
    (_, root), (one_leaf, _), (other_leaf, _) = boxes_of(model)
    assert root.startswith(model.to_text().removeprefix("if ").partition(":")[0])
    assert root.count("Saint") == 12
    key = [rect.get("fill") for rect in ElementTree.fromstring(model.to_svg()).findall("{*}rect")][1:]
    assert len(set(key)) == 2 and {one_leaf["fill"], other_leaf["fill"]} == set(key)


def test_a_list_too_long_for_a_box_is_counted():
    frame = pd.DataFrame({"plane": [f"N{number:04}" for number in range(400)] * 30})
    (_, root), *_ = boxes_of(bspmine.DecisionTreeClassifier().fit(frame, ["a", "b"] * 6000).model_)
    assert root.startswith("plane in a list of 200 {N000") and len(root) < 200


def test_no_boxes_overlap():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(400), "kind": random.choice([f"a long kind {n}" for n in range(20)], 400)})
    model = bspmine.DecisionTreeRegressor().fit(frame, random.random(400)).model_
    boxes = [
        {name: float(rect[name]) for name in ("x", "y", "width", "height")} for rect, _ in boxes_of(model, max_depth=6)
    ]
    assert len(boxes) == np.count_nonzero(model.trees[0].depths() <= 6)
    assert all(left + boxes[0]["width"] < right for left, right in pairwise(sorted({box["x"] for box in boxes})))
    for one, other in combinations(boxes, 2):
        upper, lower = sorted([one, other], key=lambda box: box["y"])
        assert one["x"] != other["x"] or upper["y"] + upper["height"] < lower["y"]
