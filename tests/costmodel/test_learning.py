"""From past runs: the cause of a miss, a better profile, and traces for other tools."""

import json
import shutil

import pytest

import bspmine
from costmodel.records import load_run
from tests.support import STORED, command, refusal, succeeds


def slowed(folder, cause):
    """Copy the stored run of two ranks, give it ten seconds more of one kind, and return the copy's folder."""
    copy = shutil.copytree(STORED / "run", folder / cause)
    run, trace = load_run(copy)
    by_label = trace.by_label()
    run.seconds.algorithm += 10
    if cause == "network":
        for totals in by_label["count 1"]:
            totals.exchanging += 10
    elif cause == "rates":
        for totals in by_label["count 1"]:
            totals.computing += 10
            totals.kernels["count_items"].seconds += 10
    else:  # Each rank is the slow one once, which is what noise does.
        run.seconds.algorithm += 10
        for label, slow_rank in (("count 1", 0), ("count 2", 1)):
            by_label[label][slow_rank].computing += 10
            by_label[label][1 - slow_rank].waiting += 10
    run.save(copy / "run.json")
    trace.save(copy / "trace.json")
    return copy


@pytest.mark.parametrize("cause", ["rates", "network", "imbalance", "counts"])
def test_the_cause_of_a_miss_is_named(tmp_path, cause):
    plan = bspmine.load(STORED / "plan")
    if cause == "counts":
        plan.predictions[1].seconds.algorithm += 100
    if cause == "imbalance":  # The work itself is foreseen.
        plan.predictions[1].seconds.algorithm += 10
        for rate in plan.machine.kernels:
            if rate.kernel == "count_items":
                rate.per_call += 10
        for load in plan.machine.loads:
            load.imbalance = load.glue = 0
    (case,) = bspmine.compare(plan, STORED / "run" if cause == "counts" else slowed(tmp_path, cause)).cases
    assert case.cause == cause
    assert sum(case.causes.values()) == pytest.approx(case.error)


def without_count(folder, symbol):
    """Copy the stored run, as if it had not counted one symbol."""
    copy = shutil.copytree(STORED / "run", folder / "run")
    run, _ = load_run(copy)
    del run.counts[symbol]
    run.save(copy / "run.json")
    return copy


@pytest.mark.parametrize("symbol", ["Q", "W"], ids=["a number", "a list"])
def test_a_run_that_lacks_a_count_is_compared_without_true_counts(tmp_path, symbol):
    (whole,) = bspmine.compare(STORED / "plan", STORED / "run").cases
    (case,) = bspmine.compare(STORED / "plan", without_count(tmp_path, symbol)).cases
    assert (case.with_true_counts, case.count_error, case.rate_error, case.formula_is_exact) == (None,) * 4
    expected = whole.causes
    expected["formula"] += expected.pop("counts")
    assert case.causes["formula"] + case.causes["imbalance"] == pytest.approx(
        expected["formula"] + expected["imbalance"]
    )
    assert (case.causes["rates"], case.causes["network"]) == (expected["rates"], expected["network"])
    assert "counts" not in case.causes
    assert f"the run has no count for '{symbol}', so true counts are not available" in str(case)


def test_a_run_with_no_counts_at_all_is_reported(tmp_path):
    copy = shutil.copytree(STORED / "run", tmp_path / "run")
    run, _ = load_run(copy)
    run.counts = {}
    run.save(copy / "run.json")
    (case,) = bspmine.compare(STORED / "plan", copy, out=tmp_path / "report").cases
    assert sum(case.causes.values()) == pytest.approx(case.error)
    for name in ("report.html", "report.md", "tables.tex"):
        text = (tmp_path / "report" / name).read_text()
        assert "true counts are not available" in text
        assert "n/a" in text


def test_the_counts_of_an_early_prediction_go_to_each_estimate_and_are_saved_again(tmp_path):
    stored = json.loads((STORED / "plan" / "prediction.json").read_text())
    plan = bspmine.load(STORED / "plan")
    assert [estimate.counts for estimate in plan.predictions] == [stored["counts"]] * len(stored["predictions"])
    plan.save(tmp_path / "prediction.json")
    assert json.loads((tmp_path / "prediction.json").read_text())["counts"] == stored["counts"]
    assert bspmine.load(tmp_path) == plan
    assert "Run the 'count-distribution' strategy" in str(bspmine.load(tmp_path))


@pytest.mark.parametrize("cause", ["rates", "network"])
def test_a_profile_learns_from_a_run(tmp_path, cause):
    run, better = slowed(tmp_path, cause), tmp_path / "better.json"
    succeeds(command("calibrate", "--from", run, run, "--machine", STORED / "machine.json", "--out", better))

    assert "as --out" in refusal(command("calibrate", "--from", run, "--machine", "ethernet"))

    def missed(machine):
        plan = bspmine.load(STORED / "plan")
        plan.machine = bspmine.load(machine)
        return abs(bspmine.compare(plan, run).cases[0].causes[cause])

    assert missed(better) < 0.2 < 0.9 < missed(STORED / "machine.json")


def test_a_trace_for_perfetto_and_for_extra_p(tmp_path):
    run, trace = load_run(STORED / "run")
    succeeds(command("export", STORED / "run", "--out", tmp_path / "t.json"))
    spans = [event for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if event["ph"] == "X"]
    counting = [sum(e["dur"] for e in spans if (e["tid"], e["name"]) == (tid, "count 1")) / 1e6 for tid in (1, 2)]
    assert counting == pytest.approx([totals.computing for totals in trace.by_label()["count 1"]], abs=1e-6)
    succeeds(command("export", STORED / "run", "--format", "extra-p", "--out", tmp_path / "t.jsonl"))
    lines = list(map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines()))
    assert all(
        line.keys() == {"params", "callpath", "metric", "value"} and line["params"] == {"p": 2} for line in lines
    )
    assert sum(line["value"] for line in lines if line["metric"] == "h_bytes") == run.h_bytes
    copy = shutil.copytree(STORED / "run", tmp_path / "run")
    assert "is read by this command" in refusal(command("export", copy, "--out", copy / "itemsets.csv"))
    assert "choose from chrome" in refusal(command("export", STORED / "run", "--format", "x", "--out", tmp_path / "x"))
