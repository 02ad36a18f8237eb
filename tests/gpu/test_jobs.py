"""Devices, shares, calibration and prediction in whole jobs."""

import re
import threading

import pytest
from sklearn.base import clone

import bspmine
from bspmine.algorithms.itemsets import workload
from bspmine.algorithms.trees import rows
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.workload import LoanTable
from bspmine.backend.kernel import KERNELS
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.execution import balance
from bspmine.prediction.calibration.gpus import measure_gpus
from bspmine.runtime import run
from bspmine.runtime.devices import DeviceRequest, take_devices
from costmodel import Profile
from tests.gpu.conftest import REAL
from tests.support import STORED, command, python, record, refusal, succeeds

JOB = "run", "apriori", "baskets.dat", "--min-support", "3%"
SMALL = Quest(400, 7, 3, items=150, patterns=40)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "baskets.dat").write_bytes(QuestText(SMALL).rows(0, SMALL.rows))
    return tmp_path


@pytest.fixture
def small_jobs(monkeypatch):
    """What the emulator gets through in good time."""
    monkeypatch.setattr(workload, "_JOBS", ((SMALL, ("3%",)),))
    monkeypatch.setattr(workload, "_OTHERS", ())
    monkeypatch.setattr(
        "bspmine.algorithms.trees.workload._JOBS", ((LoanTable(150, 2, 0.1), TreeSettings(max_depth=2), rows.program),)
    )
    for kernel in KERNELS.values():
        if kernel.workload and not re.search("itemsets|trees|baskets", kernel.workload):
            monkeypatch.setattr(kernel, "workload", None)
    monkeypatch.setattr("bspmine.algorithms.trees.workload._BUCKET_SORTS", [(150, 2)])
    monkeypatch.setattr(workload, "_PROBE", (SMALL, "5%"))
    monkeypatch.setattr(balance, "GPU_SCALE", 2)
    monkeypatch.setattr(balance, "PROBE_SECONDS", 0.05)


@pytest.mark.slow
def test_cpu_gpu_and_mixed_jobs_write_the_same_file(folder, with_gpu):
    ways = {
        "cpu": (None, "--device", "cpu"),
        "auto": (None,),
        "gpu": (None, "--device", "gpu"),
        "both": (2, "--device", "gpu", "--strategy", "partitioned"),
        "mixed": (2, "--device", "gpu", "--gpu-ranks", 1, "--shares", "1,3"),
    }
    printed = {
        name: succeeds(command(*JOB, *flags, "--out", name, ranks=ranks, cwd=folder, env=with_gpu))
        for name, (ranks, *flags) in ways.items()
    }
    assert len({(folder / name / "itemsets.csv").read_bytes() for name in ways}) == 1
    runs = [record(folder / name) for name in ways]
    assert [each["gpu_ranks"] for each in runs] == [0, 0, 1, 2, 1]
    assert runs[-1]["counts"]["shares"] == pytest.approx([0.25, 0.75], abs=0.04)
    assert "1 rank on the CPU, 1 rank on" in printed["mixed"]


@pytest.mark.slow
def test_boosting_writes_the_same_model_on_a_cpu_and_beside_a_gpu(tmp_path, with_gpu):
    job = "run", "boosting", STORED / "trees" / "sales.csv", "--target=grade", "--trees=2", "--min-samples-leaf=3"
    succeeds(command(*job, "--device=cpu", "--out=cpu", cwd=tmp_path))
    mixed = "--device=gpu", "--gpu-ranks=1", "--shares=1,3"
    succeeds(command(*job, *mixed, "--out=mixed", ranks=2, cwd=tmp_path, env=with_gpu))
    assert record(tmp_path / "mixed")["gpu_ranks"] == 1
    assert (tmp_path / "mixed" / "model.json").read_bytes() == (tmp_path / "cpu" / "model.json").read_bytes()


@pytest.mark.slow
def test_without_a_gpu_auto_says_why_and_gpu_is_one_error(folder, with_gpu):
    none = {**with_gpu, "EMULATED_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}
    printed = succeeds(command(*JOB, "--gpu-ranks", 1, "--out", "a", ranks=2, cwd=folder, env=none))
    assert "2 ranks on the CPU (no " in printed
    assert "rank 0 has no GPU" in refusal(command(*JOB, "--device", "gpu", "--out", "b", ranks=3, cwd=folder, env=none))


@pytest.mark.parametrize(
    "estimator",
    [bspmine.DecisionTreeClassifier(), bspmine.GradientBoostingClassifier(2, min_samples_leaf=1)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_python_takes_a_gpu_only_when_asked(emulated, estimator):
    rows, labels = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    clone(estimator).fit(rows, labels)
    bspmine.frequent_itemsets([[1, 2], [1, 2]], min_count=2)
    assert not emulated.launches
    clone(estimator).set_params(device="gpu").fit(rows, labels)
    assert emulated.launches


def test_a_gpu_on_which_no_kernel_runs_is_not_taken(emulated, cupy, monkeypatch):
    monkeypatch.setattr(cupy.RawModule, "_launch", lambda *_: None)
    assert "a test kernel gave a wrong answer" in str(run(take_devices, DeviceRequest()).result)


def test_the_ranks_of_a_node_share_out_its_gpus(emulated, monkeypatch):
    monkeypatch.setenv("EMULATED_GPUS", "2")

    def program(world):
        return world.allgather_objects(world.gpu and (world.gpu.index, world.memory), label="gpus")

    taken = run(program, n_ranks=5, device="auto", gpu_ranks=[0, 2, 4]).result
    assert taken == [(0, 2**30), None, (1, 2**31), None, (0, 2**30)]


def test_ranks_that_are_each_shown_another_gpu_do_not_share(emulated, cupy, monkeypatch):
    """SLURM does so under --gpus-per-task, and each rank's GPU is then its number 0."""
    monkeypatch.setattr(cupy.cuda.runtime, "deviceGetPCIBusId", lambda index: threading.current_thread().name)

    def program(world):
        return world.allgather_objects(world.memory, label="memory")

    assert run(program, n_ranks=3, device="gpu").result == [2**31] * 3


def test_a_mixed_job_shares_its_rows_by_measured_speed(cupy, folder, small_jobs, caplog):
    expected = list(bspmine.frequent_itemsets(folder / "baskets.dat", "3%", device="cpu"))
    with caplog.at_level("INFO", "bspmine"):
        assert list(bspmine.frequent_itemsets(folder / "baskets.dat", "3%", n_ranks=2, gpu_ranks=[0])) == expected
    assert "1 rank on the CPU; shares " in caplog.text


@pytest.mark.parametrize("aware", [False, True])
def test_counters_go_through_the_host_unless_mpi_is_cuda_aware(emulated, with_gpu, aware):
    script = f"""
import numpy as np
from bspmine.runtime import run
from bspmine.runtime.mpi import transport

assert transport.is_cuda_aware() is False
transport.is_cuda_aware = lambda: {aware}  # the emulator's device memory is within any MPI's reach

def program(world):
    counts = world.gpu.put(np.arange(5000))[0] if world.gpu else np.arange(5000)
    assert world.allreduce(counts, label="sum", out=counts) is counts
    return (counts.get() if world.gpu else counts).tolist() == list(range(0, 10_000, 2))

outcome = run(program, device="gpu", gpu_ranks=[0])
print(outcome.result, sum(outcome.trace.work("copy_out", "bytes")), end=" ")
"""
    printed = succeeds(python("-c", script, ranks=2, env=with_gpu))
    assert (printed.count("True"), printed.count("40000")) == (2, 0 if aware else 2)


@pytest.mark.slow
def test_from_calibration_to_a_comparison(cupy, folder, small_jobs, with_gpu):
    profile = Profile.load(STORED / "machine.json")
    profile.gpus, rates = run(measure_gpus, DeviceRequest(), n_ranks=2).result
    profile.kernels += rates
    assert {"copy_in", "copy_out", "await_rows", "count_support", "scan_lists"} <= {rate.kernel for rate in rates}
    assert REAL or (profile.gpus.count, profile.gpus.memory_bytes) == (1, 2**31)

    def predicted():
        return bspmine.predict(
            "apriori",
            folder / "baskets.dat",
            min_support="3%",
            strategy="replicated",
            machine=profile,
            out=folder / "plan",
        )

    prediction = predicted()
    assert [(e.ranks, e.gpu_ranks) for e in prediction.predictions] == [(1, 0), (1, 1), (2, 0), (2, 1), (2, 2)]
    assert "The GPU does not pay" in prediction.advice
    succeeds(command(*JOB, "-n", 2, "--gpu-ranks", 0, "--shares", "even", "--out", "run", cwd=folder, env=with_gpu))
    (case,) = bspmine.compare(folder / "plan", folder / "run", out=folder).cases
    assert (case.formula_is_exact, case.estimate.gpu_ranks) == (True, 1)
    assert "copy_out" in (folder / "report.html").read_text()

    for rate in profile.kernels:
        rate.per_call += 10 * (rate.rank_class == "cpu")
    assert "The GPU pays" in predicted().advice
    resident = predicted().predictions[1].seconds.algorithm
    profile.gpus.memory_bytes = 20_000
    assert predicted().predictions[1].seconds.algorithm > resident
