"""A network from the output of MPI benchmarks, and how well it predicts real machines."""

import math
import socket
import statistics

import pytest

import bspmine
from bspmine.errors import InputError
from bspmine.machines import nominal
from bspmine.prediction.calibration import exchanges, networks
from bspmine.prediction.calibration.benchmark_files import Measurements, read_measurements
from bspmine.runtime import run
from costmodel.estimates import DEVIATIONS
from costmodel.exchange_times import ExchangeRate
from tests.support import DATA, command, need, refusal, succeeds

OSU = """
# OSU MPI-CUDA All-to-Allv Personalized Exchange Latency Test v7.3
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)   Min Latency(us)
1                      20.50             19.00
1048576             90000.00          80000.00
"""
OSU_BARRIER = "# Nodes: 4\n# Processes: 32\n# OSU MPI Barrier Latency Test v7.3\n# Avg Latency(us)\n   7.25\n"
INTEL = """
# Benchmarking PingPong
# #processes = 2
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         0.30         0.00
# Benchmarking Bcast
# #processes = 8
# ( 24 additional processes waiting in MPI_Barrier)
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            0         1000         0.03         0.05         0.04
            4         1000         1.00         3.00         2.00
# Benchmarking Bcast
# #processes = 32
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            4         1000         4.00         6.00         5.00
      4194304 out-of-mem.; needed X=   2.001 GB
# Benchmarking Barrier
# #processes = 32
 #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
         1000         2.00         4.00         3.00
"""
CSV = "collective,nodes,ranks_per_node,bytes,seconds\nallreduce,2,8,4,1.5e-05\nallreduce,2,8,1048576,0.002\n"


def timings_in(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    measured = Measurements()
    read_measurements(tmp_path / name, measured)
    return [(*timing[:4], round(timing.seconds, 10)) for timing in measured.timings]


def test_osu_s_output_takes_its_counts_from_its_name_or_its_lines(tmp_path):
    expected = [("alltoallv", 4, 8, 1, 20.5e-6), ("alltoallv", 4, 8, 2**20, 0.09)]
    assert timings_in(tmp_path, "osu_4nodes_32procs.txt", OSU) == expected
    assert timings_in(tmp_path, "osu_9nodes.txt", OSU_BARRIER + OSU) == [("barrier", 4, 8, 0, 7.25e-6), *expected]


def test_intel_s_output_has_smaller_groups_and_sizes_that_it_could_not_time(tmp_path):
    expected = [("bcast", 1, 8, 4, 2e-6), ("bcast", 4, 8, 4, 5e-6), ("barrier", 4, 8, 0, 3e-6)]
    assert timings_in(tmp_path, "IMB_4nodes.out", INTEL) == expected


@pytest.mark.parametrize(
    "saved",
    [
        CSV,
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").upper(),
        "\ufeffTimes on our cluster\r\n\r\n" + CSV.replace("\n", "\r\n\r\n"),
        "seconds,bytes,ranks per node,nodes,collective\n1.5e-5,4,8,2,MPI_Allreduce\n0.002,1048576,8,2,MPI_Allreduce\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, saved):
    expected = [("allreduce", 2, 8, 4, 1.5e-5), ("allreduce", 2, 8, 2**20, 0.002)]
    assert timings_in(tmp_path, "times.csv", saved) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("osu.txt", OSU, 'how many nodes it ran; add a first line like "# nodes = 8"'),
        ("osu_4nodes.txt", OSU, "how many processes"),
        ("osu_5nodes_32procs.txt", OSU, "32 processes do not fill 5 nodes"),
        ("osu_4nodes_32procs.txt", OSU.replace("20.50", "20,50"), "line 5: column 2 is not a number"),
        ("osu_4nodes_32procs.txt", OSU.replace("All-to", "Non-blocking All-to"), "no times of a blocking collective"),
        ("a.csv", CSV.replace("seconds", "usec"), "has no column 'seconds'"),
        ("a.csv", CSV + "alreduce,2,8,8,1\n", "row 3: there is no collective 'alreduce'"),
        ("a.csv", CSV + "allreduce,2.5,8,8,1\n", "row 3: nodes must be a whole number"),
        ("a.csv", CSV + "allreduce,2,8,8,\n", "row 3: seconds must be"),
        ("a.csv", CSV.replace(",2,", ",1,"), "two nodes or more"),
        ("a.csv", CSV.replace("1048576,0.002", "8,1.5e-05"), "long enough to show the bandwidth"),
    ],
)
def test_files_that_give_no_network_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        bspmine.calibrate(collectives=[tmp_path / name], out=tmp_path / "site.json")
    assert not (tmp_path / "site.json").exists()


def test_the_command_writes_a_profile_that_gives_back_the_times_and_predicts(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    (tmp_path / "osu_4nodes_32procs.txt").write_text(OSU)
    files = ["--collectives", "a.csv", "osu_4nodes_32procs.txt"]
    assert "--out" in refusal(command("calibrate", *files, cwd=tmp_path))
    succeeds(command("calibrate", *files, "--out", "site.json", cwd=tmp_path))

    site = bspmine.load(tmp_path / "site.json")
    assert site.node_cores == 8
    assert "ARCHER2" not in str(site)
    assert site.collective_seconds("allreduce", nodes=2, ranks_per_node=8, nbytes=2**20) == pytest.approx(0.002)
    assert site.collective_seconds("alltoallv", nodes=4, ranks_per_node=8, nbytes=1) == pytest.approx(20.5e-6)
    assert site.exchange_seconds("allreduce", 16, 2**20 * 2 * 15 / 16)[0] == pytest.approx(0.002 - 1.5e-5)

    on_base = bspmine.calibrate(collectives=tmp_path / "a.csv", machine="ethernet", out=tmp_path / "other.json")
    assert (on_base.node_cores, on_base.node_memory_bytes) == (32, nominal.machine("ethernet").node_memory_bytes)


def test_calibration_times_one_node_s_ranks_and_then_whole_nodes(monkeypatch):
    """The hosts take the ranks in turn, as `srun --distribution cyclic` has it."""
    hosts = iter([f"node-{rank % 5}" for rank in range(15)])
    monkeypatch.setattr(socket, "gethostname", lambda: next(hosts, "any"))
    monkeypatch.setattr(exchanges, "measure_exchange", lambda group, name: ExchangeRate(name, group.size, 0, []))
    rates = run(exchanges.measure_exchanges, n_ranks=15, transport="simulated").result
    groups = [(rate.nodes, rate.ranks) for rate in rates if rate.collective == "barrier"]
    assert groups == [(1, 1), (1, 2), (1, 3), (2, 6), (4, 12), (5, 15)]


def public(*names):
    need((DATA / "networks").is_dir(), "the public measurements of networks")
    measured = Measurements()
    for name in names:
        read_measurements(DATA / "networks" / name, measured)
    return measured


def test_real_output_of_the_benchmarks():
    osu, intel = "osu_allreduce_8nodes_1024processes_202203071614.dat", "IMB_Alltoallv_8nodes_OMPI4_201907241427.out"
    network = networks.network_of(public(f"raw/{osu}", f"raw/{intel}", "raw/rfm_Osu_mbw_mr__32_job.out"))
    assert network.curve("allreduce", 8, 128).seconds(4096) == pytest.approx(58.83e-6)
    assert network.curve("alltoallv", 8, 32).seconds(1024) == pytest.approx(2134.86e-6)
    assert (network.message_rate, 1 / network.g) == pytest.approx((80.1e6, 12.2e9), rel=0.01)


def predicted_over_measured(machine, most_nodes):
    """Fit a machine's few nodes. Return the ratios on its others, each with the log of its interval's factor."""
    timings = public(f"{machine}.csv").timings
    network = networks.network_of(Measurements([timing for timing in timings if timing.nodes <= most_nodes]))
    return [
        (float(network.curve(call, nodes, per_node).seconds(nbytes)) / seconds, DEVIATIONS * network.error(nodes))
        for call, nodes, per_node, nbytes, seconds in timings
        if nodes > most_nodes and call in ("allreduce", "allgatherv", "alltoallv")
    ]


def test_eight_nodes_predict_five_supercomputers():
    by_machine = [
        predicted_over_measured(name, 8) for name in ("archer", "archer2-ofi", "cirrus-intel", "fulhame", "peta4")
    ]
    pooled = [trial for trials in by_machine for trial in trials]
    assert statistics.median(abs(ratio - 1) for ratio, _ in pooled) <= 0.12
    assert statistics.fmean(0.5 <= ratio <= 2 for ratio, _ in pooled) >= 0.9
    assert max(statistics.median(abs(ratio - 1) for ratio, _ in trials) for trials in by_machine) <= 0.25
    assert statistics.fmean(abs(math.log(ratio)) <= margin for ratio, margin in pooled) >= 0.85
    assert statistics.median(math.exp(2 * margin) for _, margin in pooled) <= 3


def test_64_nodes_predict_fugaku_s_thousands():
    assert statistics.fmean(0.5 <= ratio <= 2 for ratio, _ in predicted_over_measured("fugaku", 64)) >= 0.75


def test_the_nominal_cluster_is_near_the_machine_that_it_was_fitted_to():
    cluster = nominal.with_nominal_curves(nominal.machine("infiniband"))
    timings = [timing for timing in public("archer2-ofi.csv").timings if timing.nodes > 1]
    errors = [abs(cluster.collective_seconds(*timing[:4]) / timing.seconds - 1) for timing in timings]
    assert statistics.median(errors) < 0.12
