"""A program's saved trace stands for a run in `compare`, `export` and `calibrate --from`."""

import json

import numpy as np
import pytest

import bspmine
from bspmine.runtime import run
from costmodel.records import load_run
from costmodel.trace import KernelTotals, LabelTotals, RankTrace, Trace
from tests.support import STORED, command, refusal, succeeds

SKETCH = """
[strategies.gathered]
steps = [{ label = "parts", repeat = 3, bytes = "8000/p", collective = "allgather", size = 10, item = 8 }]
[strategies.summed]
steps = [{ label = "sums", repeat = 3, bytes = "8000/p", collective = "allreduce", size = 10, item = 8 }]
"""


def summed(world):
    with world.phase("read"):
        values = np.ones((100 // world.size, 10))
    for _ in range(3):
        world.allreduce(values.sum(axis=0), label="sums")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sums.toml").write_text(SKETCH)
    (tmp_path / "one").mkdir()
    run(summed).trace.save(tmp_path / "one" / "trace.json")
    run(summed, n_ranks=2).trace.save(tmp_path / "two.json")
    return tmp_path


def trace_of_a_kernel():
    """Two ranks that read for 1 s, and then spend 4 s and 2 s on a million rows each."""

    def rank(number, seconds):
        kernels = {"own_scan": KernelTotals(1, seconds, {"rows": 10**6})}
        reading = LabelTotals("read", "finish", None, computing=1.0)
        scanning = LabelTotals("algorithm", "scan", "barrier", 1, 0, seconds, 4 - seconds, 0.0, kernels)
        return RankTrace(number, "node", "cpu", 1, [reading, scanning], 1, [])

    return Trace(1, 0, [rank(0, 4.0), rank(1, 2.0)])


def test_the_record_has_what_the_trace_shows(tmp_path):
    trace_of_a_kernel().save(tmp_path / "trace.json")
    for path in (tmp_path, tmp_path / "trace.json"):
        record, _ = load_run(path)
        assert (record.title, record.supersteps, record.simulated) == ("2 ranks", 1, False)
        assert vars(record.seconds) == {"startup": 0, "read": 1, "algorithm": 4, "write": 0, "total": 5}


@pytest.mark.slow
def test_comparison_with_the_strategy_of_a_sketch_that_has_the_trace_s_labels(folder):
    plan = bspmine.predict("sketch", folder / "sums.toml", ranks=[1, 2], machine="workstation", out=folder / "plan")
    alone, together = bspmine.compare(plan, folder / "one", folder / "two.json").cases
    assert (alone.run.ranks, together.run.strategy, together.formula_is_exact) == (1, "summed", True)
    assert together.estimate.h_bytes == together.run.h_bytes == 240
    assert "two.json: summed on 2 ranks" in succeeds(command("compare", "plan", "two.json", "--out=both", cwd=folder))
    assert "compare it with a sketch" in refusal(command("compare", STORED / "plan", "one", "--out=x", cwd=folder))


def test_export(folder):
    succeeds(command("export", "two.json", "--out", "timeline.json", cwd=folder))
    events = json.loads((folder / "timeline.json").read_text())["traceEvents"]
    assert sum(event["name"] == "sums" for event in events) == 6

    bspmine.export(folder / "one", folder / "two.json", out=folder / "series.jsonl", format="extra-p")
    lines = map(json.loads, (folder / "series.jsonl").read_text().splitlines())
    values = {(line["params"]["p"], line["callpath"], line["metric"]): line["value"] for line in lines}
    assert [values[ranks, "program->algorithm->sums", "h_bytes"] for ranks in (1, 2)] == [0, 240]
    assert (1, "program", "memory") not in values

    assert "would be replaced" in refusal(command("export", "two.json", "--out=two.json", "--overwrite", cwd=folder))
    assert "not a trace file" in refusal(command("export", "timeline.json", "--out", "x.json", cwd=folder))
    with pytest.raises(bspmine.InputError, match="or give `overwrite`"):
        bspmine.export(folder / "one", out=folder / "sums.toml")


def test_calibration_learns_the_program_s_kernel_and_keeps_the_start_up(tmp_path):
    trace_of_a_kernel().save(tmp_path / "t.json")
    before = bspmine.load(STORED / "machine.json")
    after = bspmine.calibrate(from_runs=[tmp_path / "t.json"] * 3, machine=before, out=tmp_path / "a.json")
    assert 2 < after.kernel_seconds("own_scan", {"rows": 10**6}, ranks=2) < 4
    assert (after.loads, after.overheads) == (before.loads, before.overheads)

    how = "--machine", STORED / "machine.json", "--out", "b.json"
    assert "refined from 1 run" in succeeds(command("calibrate", "--from", "t.json", *how, cwd=tmp_path))
    run(summed, n_ranks=2, transport="simulated").trace.save(tmp_path / "simulated.json")
    assert "was simulated" in refusal(command("calibrate", "--from", "simulated.json", *how, cwd=tmp_path))


def test_a_trace_without_ranks_is_refused(tmp_path):
    Trace(0, 0, []).save(tmp_path / "trace.json")
    assert "has no work of an algorithm" in refusal(command("export", ".", "--out", "x.json", cwd=tmp_path))
