"""The search for nodes, ranks and threads, and the choice among its estimates, on sketches that can be done by hand."""

import json
import math
from dataclasses import replace

import pytest

import bspmine
from bspmine.machines import nominal
from costmodel import estimates as estimating
from costmodel.candidates import Candidates
from costmodel.recommendation import cheapest, quickest, smallest
from costmodel.records import Configuration
from costmodel.search import DEFAULT_MAX_NODES, SearchSpace
from tests.costmodel.machines import LATENCY, G, textbook
from tests.support import STORED

GIB = 2**30


def cluster(**figures):
    """Return 16 nodes of 8 cores and 10 GiB, of which a job can have 9. Exchanges cost the same on any of them."""
    return replace(
        textbook(), **{"nodes": 16, "cores_per_node": 8, "node_memory_bytes": 10 * GIB, "nominal": True} | figures
    )


@pytest.fixture
def predicted(tmp_path):
    def predict(step, memory="1 MiB", machine=None, **options):
        text = f"[parameters]\nn = 1e9\n[strategies.a]\nmemory = '{memory}'\nsteps = [{{ {step} }}]\n"
        (tmp_path / "s.toml").write_text(text, encoding="utf-8")
        return bspmine.predict("sketch", tmp_path / "s.toml", machine=machine or cluster(), **options)

    return predict


def allocation(estimate):
    return estimate.nodes, estimate.ranks_per_node, estimate.threads


AMDAHL = "flops = '320*n/p + 10*n'"
"""It takes 10 + 40/nodes seconds on full nodes."""


def test_the_quickest_that_is_half_efficient_is_recommended(predicted):
    plan = predicted(AMDAHL, threads=1)
    full = [estimate for estimate in plan.predictions if estimate.ranks_per_node == 8]
    assert [Candidates.of(plan).efficiency(estimate) for estimate in full] == pytest.approx(
        [50 / (10 * nodes + 40) for nodes in (1, 2, 4, 8, 16)]
    )
    assert allocation(plan.best) == (4, 8, 1)
    assert plan.best.node_hours == pytest.approx(4 * 20 / 3600)
    assert allocation(cheapest(plan.predictions)) == (1, 8, 1)
    assert allocation(quickest(plan.predictions)) == (16, 8, 1)


def test_on_one_node_the_cores_are_counted(predicted):
    plan = predicted("flops = '2*n/p + n'", machine=cluster(nodes=1), threads=1)
    assert [Candidates.of(plan).efficiency(estimate) for estimate in plan.predictions] == pytest.approx(
        [1, 3 / 4, 3 / 6, 3 / 10]
    )
    assert plan.best.ranks == 4


@pytest.mark.parametrize(("seconds", "nodes"), [(31, 2), (16, 8), (1, 16)])
def test_a_deadline_gets_the_fewest_node_hours_however_inefficient(predicted, seconds, nodes):
    upper_end = math.exp(0.1645)
    assert predicted(AMDAHL, threads=1, deadline=seconds * upper_end).best.nodes == nodes


def test_fewer_ranks_a_node_are_tried_when_memory_binds(predicted):
    plan = predicted("flops = 'n/p'", memory="2 GiB + 32 GiB/p", threads=1)
    fitting = [allocation(estimate) for estimate in plan.predictions if not estimate.problem]
    assert fitting == [(8, 2, 1), (16, 2, 1)]  # On 4 nodes, even one rank a node would need 10 GiB.
    assert smallest(plan.predictions).nodes == 8
    assert allocation(plan.best) == (16, 2, 1)


def test_threads_take_the_cores_that_memory_leaves_idle(predicted):
    assert allocation(predicted("flops = 'n/p'", memory="8 GiB").best) == (16, 1, 8)


def test_threads_are_not_given_where_they_save_nothing(predicted):
    plan = predicted("kernels = { fetch = { bytes = 'n/p' } }", memory="8 GiB")
    assert allocation(plan.best) == (16, 1, 1)


def test_fewer_ranks_a_node_are_chosen_if_that_is_quicker(predicted):
    plan = predicted("flops = 'n/p + n*p/16'", threads=1, max_nodes=2)
    assert allocation(quickest([estimate for estimate in plan.predictions if estimate.nodes == 2])) == (2, 2, 1)


@pytest.mark.parametrize(
    ("fixed", "expected"),
    [
        ({"ranks": [8]}, (4, 2, 4)),
        ({"ranks": [8], "threads": 1}, (4, 2, 1)),
        ({"threads": 2}, (16, 2, 2)),
        ({"set": {"ranks_per_node": 1}}, (16, 1, 8)),
        ({"max_nodes": 3}, (3, 2, 4)),
    ],
)
def test_what_the_user_fixes_stays_fixed(predicted, fixed, expected):
    assert allocation(predicted("flops = 'n/p'", memory="4 GiB", **fixed).best) == expected


def test_given_ranks_have_one_estimate_each_and_stay_packed_if_they_fit(predicted):
    plan = predicted("flops = 'n/p'", ranks=[1, 2, 9, 64])
    assert list(map(allocation, plan.predictions)) == [(1, 1, 1), (1, 2, 1), (2, 5, 1), (8, 8, 1)]


def test_a_fixed_placement_that_does_not_fit_is_named_as_the_cause(predicted):
    plan = predicted("flops = 'n/p'", memory="4 GiB", set={"ranks_per_node": 4}, ranks=[8])
    assert (allocation(plan.best), plan.best.problem is not None) == ((2, 4, 1), True)
    assert any("--set cores_per_node=8" in warning for warning in plan.warnings)


def test_each_point_of_a_sweep_has_its_own_placement(predicted):
    plan = predicted("flops = 'n/p'", memory="n * 1 byte", params={"n": [1e8, 4e9]}, ranks=[8], threads=1)
    assert [allocation(estimate) for (estimate,) in plan.points] == [(1, 8, 1), (4, 2, 1)]


def test_a_calibrated_cluster_is_searched_past_its_calibrated_nodes(predicted):
    calibrated = replace(
        nominal.machine("infiniband"), nominal=False, nodes=2, ranks=96, cores_per_node=48, overrides=[]
    )
    within_node = [1, 2, 4, 8, 16, 32, 48]
    assert SearchSpace.of(calibrated).rank_counts[-1] == 48 * DEFAULT_MAX_NODES
    assert SearchSpace.of(calibrated, max_nodes=1).rank_counts == within_node
    assert SearchSpace.of(calibrated, max_nodes=10).rank_counts == [*within_node, 96, 192, 384, 480]
    assert SearchSpace.of(replace(calibrated, network=None), max_nodes=10).rank_counts[-1] == 96

    for limit, is_warned in ((None, True), (64, False)):
        plan = predicted("flops = '1e3*n/p'", machine=calibrated, max_nodes=limit)
        assert (plan.best.nodes, plan.best.extrapolated) == (limit or DEFAULT_MAX_NODES, True)
        assert any("--max-nodes" in warning for warning in plan.warnings) == is_warned


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_nodes": 0}, "max_nodes. takes a whole number"),
        ({"max_nodes": 1.5}, "max_nodes. takes a whole number"),
        ({"threads": 0}, "threads. takes a whole number"),
        ({"max_nodes": 1, "ranks": [16]}, "take 2 nodes"),
    ],
)
def test_mistakes(predicted, options, cause):
    with pytest.raises(bspmine.InputError, match=cause.replace(".", ".?")):
        predicted(AMDAHL, **options)


@pytest.mark.parametrize("computing", [0, 3])
def test_the_network_s_error_widens_only_the_exchanges(predicted, monkeypatch, computing):
    monkeypatch.setattr(estimating, "exchange_error", lambda profile, ranks: 0.8)
    (estimate,) = predicted(f"flops = {computing}e9, h = 1e8", ranks=[2]).predictions
    exchanging = 1e8 * G + LATENCY
    ends = [computing * math.exp(sign * 0.1645) + exchanging * math.exp(sign * 1.645 * 0.8) for sign in (-1, 1)]
    assert estimate.interval == pytest.approx(ends)


@pytest.mark.parametrize(("ranks", "doublings"), [(2, 0), (4, 1), (8, 2), (128, 2)])
def test_the_error_of_uncalibrated_cores_stops_at_a_full_node(predicted, ranks, doublings):
    machine = cluster(nominal=False, ranks=2, network=nominal.machine("infiniband").network)
    (estimate,) = predicted("flops = 1e9", machine=machine, ranks=[ranks]).predictions
    assert estimate.interval[1] == pytest.approx(math.exp(1.645 * math.hypot(0.1, 0.1 * doublings)))


def test_a_busy_calibration_is_warned_of(predicted):
    plan = predicted(AMDAHL, machine=cluster(other_load=3.0))
    assert any("3.0 cores busy" in warning for warning in plan.warnings)


def test_a_run_finds_the_estimate_with_its_threads(predicted):
    plan = predicted("flops = 'n/p'", memory="8 GiB")
    assert allocation(plan.find(Configuration("a", 8, 0, nodes=8, threads=8))) == (8, 1, 8)
    assert allocation(plan.find(Configuration("a", 8, 0))) == (1, 8, 1)
    assert plan.find(Configuration("a", 8, 0, threads=2)) is None


def test_the_file_names_the_allocation(predicted, tmp_path):
    plan = predicted("flops = 'n/p'", memory="4 GiB", ranks=[8])
    plan.save(tmp_path / "prediction.json")
    stored = json.loads((tmp_path / "prediction.json").read_text())
    for entry in (stored["recommended"], *stored["predictions"]):
        assert (entry["nodes"], entry["ranks_per_node"], entry["threads"]) == (4, 2, 4)
    assert bspmine.load(tmp_path).best == plan.best


@pytest.mark.parametrize(("threads", "per_node"), [(1, 8), (8, 1)])
def test_an_earlier_prediction_gains_its_placement(tmp_path, threads, per_node):
    stored = json.loads((STORED / "plan" / "prediction.json").read_text())
    stored["machine"] |= {"ranks_per_node": per_node, "ranks": 2 * per_node}  # Both were divided by the threads.
    for entry in stored["predictions"]:
        entry["threads"] = threads
    (tmp_path / "prediction.json").write_text(json.dumps(stored))

    plan = bspmine.load(tmp_path)
    assert (plan.machine.node_cores, plan.machine.ranks, plan.machine.per_node) == (8, 16, per_node)
    assert max(estimate.ranks for estimate in plan.predictions) > 1
    for estimate in (plan.recommended, *plan.predictions):
        assert (estimate.nodes, estimate.threads) == (math.ceil(estimate.ranks / per_node), threads)
