"""`bspmine simulate` against real runs under MPI, and as a user meets it."""

import json

import pytest

from costmodel.scalability import bottlenecks, scaling_summary
from costmodel.trace import LabelTotals, RankTrace, Trace
from tests.support import ROOT, STORED, command, record, refusal, slow, succeeds

JOBS = {
    "apriori": ("baskets.dat", "--min-support=2%", "--min-confidence=0.5"),
    "tree": ("loans.csv", "--target=class", "--max-depth=5", "--holdout=0.2", "--strategy=rows"),
    "forest": ("loans.csv", "--target=class", "--max-depth=3", "--trees=3"),
    "boosting": ("loans.csv", "--target=class", "--trees=3", "--holdout=0.2", "--strategy=rows"),
    "kmeans": ("loans.csv", "--clusters=4", "--iterations=4", "--ignore=class", "--scale"),
    "mlp": ("loans.csv", "--target=class", "--hidden=4", "--epochs=1", "--reproducible", "--strategy=exemplar"),
    "rbf": ("loans.csv", "--target=class", "--centres=4", "--epochs=1", "--reproducible", "--strategy=exemplar"),
    "ga": ("loans.csv", "--target=class", "--population=16", "--generations=3"),
}
CLUSTER = "--machine=infiniband"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    succeeds(command("generate", "quest", "--rows=1500", "--items=100", "--out=baskets.dat", cwd=folder))
    succeeds(command("generate", "agrawal", "--rows=1500", "--out=loans.csv", cwd=folder))
    return folder


def results(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name not in ("run.json", "trace.json")}


def traffic(folder):
    by_label = Trace.load(folder / "trace.json").by_label()
    return {label: (by_rank[0].supersteps, by_rank[0].h_bytes) for label, by_rank in by_label.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ranks"), [*((name, ranks) for name in JOBS for ranks in (2, 7)), ("apriori", 32), ("tree", 32)]
)
def test_the_files_supersteps_and_bytes_are_those_of_mpi(data, tmp_path, name, ranks):
    real, simulated = tmp_path / "real", tmp_path / "simulated"
    succeeds(command("run", name, *JOBS[name], "--out", real, cwd=data, ranks=ranks))
    succeeds(command("simulate", name, *JOBS[name], "-n", ranks, CLUSTER, "--against=0", "--out", simulated, cwd=data))
    assert results(simulated) == results(real) != {}
    assert traffic(simulated) == traffic(real)
    assert (record(simulated)["simulated"], record(real)["simulated"]) == (True, False)
    for run in (record(simulated), record(real)):
        assert run["read_bytes"] > 0
        assert min(run["terms"].values()) > 0


@pytest.mark.parametrize("ranks", [1, 9, slow(300)])
def test_more_ranks_than_rows(tmp_path, ranks):
    words = "apriori", STORED / "baskets.dat", "--min-count=2"
    succeeds(command("simulate", *words, "-n", ranks, CLUSTER, "--out", tmp_path))
    assert (tmp_path / "itemsets.csv").read_bytes() == (STORED / "run" / "itemsets.csv").read_bytes()


@pytest.mark.slow
def test_other_commands_take_the_folder_and_say_that_it_was_simulated(data, tmp_path):
    job = "kmeans", data / "loans.csv", *JOBS["kmeans"][1:], "--strategy=rows"
    machine = "--machine=ethernet", "--set=network.latency=1s"
    said = succeeds(command("simulate", *job, "-n", 40, *machine, "--out=run", cwd=tmp_path))
    assert "rows on 40 ranks on 2 nodes, simulated" in said
    assert "mostly synchronising" in said.partition("these supersteps stop scaling")[2]
    run = record(tmp_path / "run")
    assert run["provenance"]["hosts"] == ["simulated-0", "simulated-1"]
    assert run["terms"]["latency"] == pytest.approx(run["seconds"]["algorithm"], rel=0.05)
    assert run["terms"]["latency"] >= run["supersteps"]

    succeeds(command("predict", *job, "--ranks=40", *machine, "--out=plan", cwd=tmp_path))
    compared = succeeds(command("compare", "plan", "run", "--out=report", cwd=tmp_path))
    assert "simulated" in compared
    assert "does not give the traced" not in compared
    assert "1 simulated run" in (tmp_path / "report" / "report.html").read_text()
    succeeds(command("export", "run", "--out=trace.json", cwd=tmp_path))
    assert "simulated" in json.loads((tmp_path / "trace.json").read_text())["traceEvents"][0]["args"]["name"]
    succeeds(command("apply", "run", data / "loans.csv", "--out=clusters.csv", cwd=tmp_path))
    assert "was simulated" in refusal(command("calibrate", "--from=run", CLUSTER, "--out=site.json", cwd=tmp_path))


@pytest.mark.slow
def test_a_plug_in(data, tmp_path):
    words = f"{ROOT}/examples/nearest_mean/__init__.py:NEAREST_MEAN", data / "loans.csv", "--target=class"
    succeeds(command("simulate", *words, "-n", 20, CLUSTER, "--out=run", cwd=tmp_path))
    assert (record(tmp_path / "run")["ranks"], list(traffic(tmp_path / "run"))[-2]) == (20, "class sums")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-n", 4097], "at most 4,096 ranks"),
        (["-n", 0], "1 or more"),
        (["-n", 4, "--against=4"], "fewer ranks than -n"),
        (["-n", 4, "--repeats=0"], "--repeats takes 1 or more"),
        (["-n", 4, "--device=gpu"], "have no GPU"),
        (["-n", 4, "--shares=measured"], "equally fast"),
        (["-n", 4, "--set=nodez=3"], "no figure 'nodez'"),
        (["-n", 4, "--scratch=nowhere"], "cannot take scratch files"),
        (["-n", 4, "--memory=20M"], "too little"),
    ],
)
def test_refusals(data, tmp_path, flags, cause):
    words = "simulate", "apriori", data / "baskets.dat", "--min-count=50", CLUSTER, "--out=run"
    assert cause in refusal(command(*words, *flags, cwd=tmp_path))
    assert not (tmp_path / "run" / "run.json").exists()


def test_run_points_to_simulate(data, tmp_path):
    words = "run", "apriori", *JOBS["apriori"], "--transport=simulated", "--out", tmp_path
    assert "`bspmine simulate`" in refusal(command(*words, cwd=data))


def trace_of(n_ranks, seconds_by_label):
    """Make a trace in which every rank has the same seconds of computing, waiting and exchanging under each label."""
    labels = [LabelTotals("read", "parse", "barrier", 1, 0, 8 / n_ranks)]
    labels += [LabelTotals("algorithm", label, "allreduce", 1, 8, *times) for label, times in seconds_by_label.items()]
    return Trace(1, 8, [RankTrace(rank, "node", "cpu", 1, labels, 1, []) for rank in range(n_ranks)])


def test_only_large_supersteps_that_gain_little_are_named():
    on_2 = trace_of(2, {"count": (40, 0, 0), "join": (4, 0, 0), "sum": (4, 0, 1), "tiny": (0.1, 0, 0)})
    on_8 = trace_of(8, {"count": (10, 0, 0), "join": (3, 0, 0), "sum": (1, 0, 4), "tiny": (0.1, 0, 0)})
    found = [(bottleneck.label, bottleneck.cause) for bottleneck in bottlenecks(on_2, on_8)]
    assert found == [("sum", "sending"), ("join", "work that more ranks do not divide")]
    assert "reading is 4 times as fast and the algorithm is 2.7 times" in scaling_summary(on_2, on_8)
