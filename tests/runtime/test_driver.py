import os
import signal
import sys
import tracemalloc

import numpy as np
import pytest

from bspmine import InputError
from bspmine.errors import StoppedError
from bspmine.runtime import Checkpoints, Keyed, drive, kernel, keyed, run
from tests.support import python

ROWS, STEPS = 10, 6


def program(world, checkpoints, during=None):
    """Each step mixes every row with the sum of all. Returns the final sum and the steps that it took."""
    ids = np.arange(world.rank, ROWS, world.size)
    taken = []

    def step(world, state):
        number = int(state["step"][0])
        taken.append(number)
        if during:
            during(world, number)
        total = world.allreduce(state["rows"].values.sum(), label="sum")
        return {"step": state["step"] + 1, "total": total, "rows": Keyed(ids, state["rows"].values * ids + total % 7)}

    start = {"step": np.zeros(1, int), "rows": Keyed(ids, ids + 1)}
    state = drive(world, step, start, until=lambda state: state["step"][0] == STEPS, checkpoints=checkpoints)
    return state["total"].item(), taken


def crash(world, number):
    if number == 4:
        raise KeyError("planted")


def send_signal(world, number):
    if number == 2 and world.rank == world.size - 1:
        os.kill(os.getpid(), signal.SIGUSR1)


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1), (2, 12)])
def test_a_run_resumes_at_another_rank_count(tmp_path, before, after):
    checkpoints = Checkpoints(tmp_path / "state.npz", "job", every_seconds=0)
    with pytest.raises(KeyError):
        run(program, checkpoints, crash, n_ranks=before)
    resumed = run(program, checkpoints, n_ranks=after)
    assert resumed.result == (run(program, None).result[0], [4, 5])
    assert resumed.trace.supersteps == 2
    assert [path.name for path in tmp_path.iterdir()] == ["state.npz"]


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (5, 1)])
def test_keyed_rows_are_saved_and_loaded_in_pieces(tmp_path, monkeypatch, before, after):
    monkeypatch.setattr(keyed, "PIECE_BYTES", 2**16)
    checkpoints = Checkpoints(tmp_path / "state.npz", "job")
    rows = np.random.default_rng(0).random((1001, 4, 250))
    ids = 7 * np.random.default_rng(1).permutation(len(rows))

    def save(world):
        local = slice(*(len(rows) * rank // world.size for rank in (world.rank, world.rank + 1)))
        checkpoints.save(world, {"rows": Keyed(ids[local], rows[local])}, 1)

    def load(world):
        local = slice(world.rank, None, 50)
        state, _ = checkpoints.load(world, {"rows": Keyed(ids[local], None)})
        assert np.array_equal(state["rows"].values, rows[local])

    tracemalloc.start()
    try:
        run(save, n_ranks=before, transport="threads")
        run(load, n_ranks=after, transport="threads")
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 2
    finally:
        tracemalloc.stop()
    with np.load(checkpoints.path) as saved:
        assert np.array_equal(saved["ids:rows"], ids)
        assert np.array_equal(saved["values:rows"], rows)


def consecutive_rows(world):
    ids = np.arange(64 * world.rank, 64 * (world.rank + 1))
    return Keyed(ids, np.repeat(ids[:, None], 128, axis=1) + 0.5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes that are read")
def test_a_rank_reads_only_the_pieces_that_have_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(keyed, "PIECE_BYTES", 2**16)
    checkpoints = Checkpoints(tmp_path / "state.npz", "job")
    run(lambda world: checkpoints.save(world, {"rows": consecutive_rows(world)}, 1), n_ranks=40, transport="simulated")

    def load(world):
        expected = consecutive_rows(world)
        checkpoints.load(world, {"rows": expected})  # This imports the code.
        read_before = world.recorder.usage.read_bytes()
        state, _ = checkpoints.load(world, {"rows": Keyed(expected.ids, None)})
        assert np.array_equal(state["rows"].values, expected.values)
        return world.allreduce(world.recorder.usage.read_bytes() - read_before, "max", label="read").item()

    assert 2**16 <= run(load, n_ranks=40, transport="simulated").result < 3 * 2**16


def test_a_changed_bit_in_keyed_rows_is_noticed(tmp_path):
    checkpoints = Checkpoints(tmp_path / "state.npz", "job")
    run(lambda world: checkpoints.save(world, {"rows": consecutive_rows(world)}, 1), n_ranks=1)
    saved = bytearray(checkpoints.path.read_bytes())
    saved[len(saved) // 2] ^= 1
    checkpoints.path.write_bytes(saved)
    with pytest.raises(InputError, match="not a whole checkpoint"):
        run(lambda world: checkpoints.load(world, {"rows": consecutive_rows(world)}), n_ranks=1)


def test_only_a_loaded_state_is_migrated_and_only_once(tmp_path):
    checkpoints = Checkpoints(tmp_path / "state.npz", "job", every_seconds=0)
    migrated = []

    def migrate(state):
        migrated.append(state["step"].item())
        return {"step": state["step"] + 10}

    def step(world, state):
        return {"step": world.allreduce(state["step"] + 1, label="step")}

    def count_to(world, last):
        def is_finished(state):
            return state["step"].item() >= last

        return drive(
            world, step, {"step": np.zeros(1, int)}, until=is_finished, checkpoints=checkpoints, migrate=migrate
        )

    run(count_to, 2)
    assert migrated == []
    assert run(count_to, 15).trace.supersteps == 3
    assert migrated == [2]


def test_a_signal_saves_and_stops(tmp_path):
    checkpoints = Checkpoints(tmp_path / "state.npz", "job")
    with pytest.raises(StoppedError, match="after step 3"):
        run(program, checkpoints, send_signal)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL
    assert run(program, checkpoints).result == (run(program, None).result[0], [3, 4, 5])


def test_a_signal_to_one_mpi_rank_stops_all(tmp_path):
    finished = python("-m", "tests.runtime.test_driver", tmp_path / "state.npz", ranks=3)
    assert finished.stderr.count("stopped by a signal after step 3") == 1
    resumed = run(program, Checkpoints(tmp_path / "state.npz", "job"), n_ranks=2)
    assert resumed.result == (run(program, None).result[0], [3, 4, 5])


def test_a_foreign_or_damaged_checkpoint_is_refused(tmp_path):
    path = tmp_path / "state.npz"
    run(program, Checkpoints(path, "job", every_seconds=0))
    with pytest.raises(InputError, match="other data or options"):
        run(program, Checkpoints(path, "another job"))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a whole checkpoint"):
        run(program, Checkpoints(path, "job"))


if __name__ == "__main__":
    run(program, Checkpoints(sys.argv[1], "job"), send_signal)


def test_a_checkpoint_leaves_the_work_under_the_label_of_the_next_exchange(tmp_path, monkeypatch):
    monkeypatch.setattr("bspmine.backend.kernel.KERNELS", {})

    @kernel("rows")
    def scan(n_rows):
        return None, (n_rows,)

    def step(world, state):
        total = world.allreduce(state["total"] + 1, label="total")
        scan(10)
        return {"total": total}

    def program(world):
        scan(100)
        checkpoints = Checkpoints(tmp_path / "state.npz", "job", every_seconds=0)
        drive(world, step, {"total": np.zeros(1)}, until=lambda state: state["total"][0] > 10, checkpoints=checkpoints)

    trace = run(program, n_ranks=2).trace
    assert trace.supersteps == 3
    assert trace.work("scan", "rows", "total") == [120, 120]
    assert trace.work("scan", "rows", "finish") == [10, 10]
