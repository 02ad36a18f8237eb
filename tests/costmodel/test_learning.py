"""From past runs: the cause of a miss, a better profile, and traces for other tools."""

import json
import shutil

import pytest

import bspmine
from costmodel.records import load_run
from tests.support import STORED, command, refusal, succeeds


def slowed(folder, cause):
    """The stored run of two ranks, with ten seconds more of one kind."""
    run, trace = load_run(shutil.copytree(STORED / "run", folder / cause))
    first, second = trace.by_label()["count 1"]
    for totals in (first, second):
        totals.exchanging += 10 * (cause == "network")
        totals.computing += 10 * (cause == "rates")
        totals.kernels["count_items"].seconds += 10 * (cause == "rates")
    if cause == "imbalance":
        first.computing, second.waiting = first.computing + 10, second.waiting + 10
        first, second = trace.by_label()["count 2"]  # and the other way round, which is what noise does
        first.waiting, second.computing = first.waiting + 10, second.computing + 10
        run.seconds.algorithm += 10
    run.seconds.algorithm += 10
    run.save(folder / cause / "run.json")
    trace.save(folder / cause / "trace.json")
    return folder / cause


@pytest.mark.parametrize("cause", ["rates", "network", "imbalance", "counts"])
def test_the_cause_of_a_miss_is_named(tmp_path, cause):
    plan = bspmine.load(STORED / "plan")
    plan.predictions[1].seconds.algorithm += 10 * (cause == "imbalance") + 100 * (cause == "counts")
    if cause == "imbalance":  # the work itself is foreseen
        for rate in plan.machine.kernels:
            rate.per_call += 10 * (rate.kernel == "count_items")
        for load in plan.machine.loads:
            load.imbalance = load.glue = 0
    (case,) = bspmine.compare(plan, STORED / "run" if cause == "counts" else slowed(tmp_path, cause)).cases
    assert case.cause == cause
    assert sum(case.causes.values()) == pytest.approx(case.error)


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
