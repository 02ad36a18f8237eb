"""The node's figures as calibration finds them, and as nominal machines and built-in kernels declare them."""

import shutil

import pytest

import bspmine
from bspmine.algorithms import find_family
from bspmine.algorithms.neural.rbf.kernels.units import RBFSizes
from bspmine.backend import gemm
from bspmine.backend.kernel import KERNELS
from bspmine.machines import nominal
from bspmine.prediction.calibration import install, kernels, node_memory, startup, threads
from bspmine.runtime import resources, run
from costmodel import Profile, kernel_demands
from costmodel.profile import KernelRate
from tests.support import ROOT, STORED


def test_declared_bytes_belong_to_real_units_and_one_core_could_have_streamed_them():
    rates = {rate.kernel: rate.per_unit for rate in Profile.load(nominal.PATH).kernels}
    for name, bytes_per_unit in kernel_demands.STREAMED_BYTES.items():
        assert bytes_per_unit.keys() <= set(KERNELS[name].units), name
        one_of_each = dict.fromkeys(KERNELS[name].units, 1)
        assert kernel_demands.streamed_bytes(name, one_of_each) * rates["bytes"]["bytes"] < 2 * sum(
            rates[name].values()
        )
    assert set(kernel_demands.LIST_KERNELS) <= KERNELS.keys()


def test_the_model_calls_large_the_products_that_go_to_blas():
    assert kernel_demands.LARGE_SIDE == gemm.LARGE_SIDE
    assert kernel_demands.LARGE_MULTIPLY_ADDS == gemm.LARGE_MULTIPLY_ADDS
    for n_inputs, n_neurons, is_large in ((256, 1024, True), (256, 256, False), (32, 8192, False)):
        units = RBFSizes(n_inputs, n_neurons, 2, itemsize=4).pass_units(5120, 10, with_gradient=True)._asdict()
        _, threaded = kernel_demands.threaded_work("pass_gaussians", units, 1)
        assert threaded == {"products": units["products"] * is_large}


@pytest.mark.parametrize("name", nominal.MACHINES)
def test_a_nominal_node_streams_no_more_than_its_bandwidth(name):
    machine = nominal.machine(name)
    seconds = machine.kernel_seconds("bytes", {"bytes": 1e12}, machine.per_node)
    assert machine.per_node * 1e12 / seconds < 1.001 * machine.memory_bandwidth < 5e11
    assert machine.startup(4096, "kmeans", ())[0] > machine.startup(128, "kmeans", ())[0]


@pytest.mark.slow
def test_a_forest_gains_from_threads_only_what_the_profile_says():
    def seconds(n_threads, serial):
        job = {"rows": 1e7, "columns": 8, "trees": 1, "max_depth": 2, "strategy": "rows", "threads": n_threads}
        plan = bspmine.predict("forest", None, ranks=1, machine="workstation", set={"serial.lists": serial}, **job)
        return plan.best.seconds.algorithm

    assert seconds(4, serial=0) < seconds(4, serial=1) == pytest.approx(seconds(1, serial=1))


def test_each_last_level_cache_counts_once(tmp_path, monkeypatch):
    for core in range(4):
        caches = {1: ("32K", f"{core}"), 3: ("16384K", "0-1" if core < 2 else "2-3")}
        for level, (size, cores) in caches.items():
            folder = tmp_path / f"cpu{core}" / "cache" / f"index{level}"
            folder.mkdir(parents=True)
            for name, value in {"level": level, "size": size, "shared_cpu_list": cores}.items():
                (folder / name).write_text(f"{value}\n")
    monkeypatch.setattr(resources, "CPU_FOLDER", tmp_path)
    monkeypatch.setattr(resources, "own_cores", lambda: set(range(5)))  # The last says nothing.
    memory = run(node_memory.measure_node_memory, ["a", "a"], n_ranks=2, threads=1).result
    assert memory.cache_bytes == 2**25
    assert memory.bandwidth > 0


@pytest.mark.slow
def test_threads_are_timed_on_all_cores_of_the_node_and_not_on_one():
    cores = resources.own_cores()
    assert threads._time_in_new_process({min(cores)}) == {}
    fractions = run(threads.measure_threads, ["a", "a"], n_ranks=2).result
    assert fractions.keys() == ({"lists", "products"} if resources.n_usable_cores() > 1 else set())


@pytest.mark.parametrize(("mount_type", "is_shared"), [("lustre", True), ("nfs4", True), ("ext4", False)])
def test_only_a_shared_install_makes_ranks_queue(tmp_path, monkeypatch, mount_type, is_shared):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"server / nfs rw 0 0\ndevice {install._PACKAGE.parent} {mount_type} rw 0 0\n")
    monkeypatch.setattr(install, "MOUNTS", mounts)
    monkeypatch.setattr(install, "SECONDS", 0.01)
    assert (run(install.measure_file_calls, n_ranks=2).result > 0) == is_shared


def test_the_time_to_join_is_spread_over_the_doublings_of_the_ranks():
    def launch_seconds(world):
        return startup.launch_seconds(world, startup.StartupCost(0.2 * world.rank, 0))

    assert run(launch_seconds, n_ranks=4, transport="simulated").result == pytest.approx(0.3)
    assert run(launch_seconds, n_ranks=4, transport="threads").result == 0


def test_an_old_profile_has_no_limit_and_takes_one_that_is_set():
    old = Profile.load(STORED / "machine.json")
    assert (old.memory_bandwidth, old.launch_seconds, old.other_load) == (None, 0, 0)
    plan = bspmine.predict("sketch", "pagerank", machine=old, ranks=2, set={"memory.bandwidth": "1MB/s"})
    assert plan.rates.kernel_seconds("bytes", {"bytes": 2**20}, 2) == pytest.approx(2)


def test_calibration_says_which_of_a_plug_in_s_kernels_it_has_not_timed(tmp_path, warned):
    shutil.copytree(ROOT / "examples" / "logistic", tmp_path, dirs_exist_ok=True)
    family = find_family(f"{tmp_path / 'logistic.py'}:logistic")
    kernels.warn_of_untimed_kernels([family], [KernelRate("gradient", "cpu", 1, 1, 0.0, {})])
    assert warned.messages == []
    kernels.warn_of_untimed_kernels([family, find_family("kmeans")], [])
    (message,) = warned.messages
    assert "none of the kernels of logistic.py:logistic, as no workload calls gradient" in message
