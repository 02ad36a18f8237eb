"""An error of the system, which may pass, is never taken for damage or for a file that is not there."""

import builtins
import errno
import io
import itertools
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.plugin.files import load_arrays
from bspmine.runtime import Checkpoints, run
from bspmine.runtime.task_checkpoints import open_task_checkpoint
from costmodel import Profile
from tests.runtime.test_driver import program
from tests.support import STORED, command, record, refusal, succeeds

CODES = errno.EIO, errno.ESTALE, errno.EMFILE, errno.EACCES
ADVICE = "damaged|remove|move it|job again|writes one|not as its run|not a whole|beside it"


class Fault:
    """It makes one use of a file fail: its opening is use 0, and its reads follow."""

    def __init__(self, patch, path, use, error):
        self.has_struck = False
        uses = itertools.count()
        real_open = io.open

        def used():
            if next(uses) == use:
                self.has_struck = True
                raise error

        class Failing(io.FileIO):
            def readinto(self, buffer):
                used()
                return super().readinto(buffer)

            def readall(self):
                used()
                return super().readall()

        def failing_open(file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, *more, **named):
            if isinstance(file, int) or Path(os.fsdecode(file)) != path or "r" not in mode:
                return real_open(file, mode, buffering, encoding, errors, newline, *more, **named)
            used()
            binary = io.BufferedReader(Failing(file), 256)
            return binary if "b" in mode else io.TextIOWrapper(binary, encoding, errors, newline)

        patch.setattr(io, "open", failing_open)
        patch.setattr(builtins, "open", failing_open)


def failure(code):
    return MemoryError() if code is None else OSError(code, os.strerror(code))


def n_faults_survived(path, load):
    """Fail each use of the file in turn, in each way. The error names the cause, and advises nothing rash."""
    for use in itertools.count():
        for code in (*CODES, None):
            with pytest.MonkeyPatch.context() as patch:
                fault = Fault(patch, path, use, failure(code))
                try:
                    load()
                except MemoryError:
                    assert code is None
                except (OSError, bspmine.InputError) as error:
                    assert str(path) in str(error) and os.strerror(code) in str(error)
                    assert not any(words in str(error) for words in ADVICE.split("|"))
                else:
                    assert not fault.has_struck
                    return use


@pytest.mark.parametrize("name", ["tree", "forest", "boosting", "mlp", "rbf", "kmeans", "ga", "run", "rules"])
def test_a_run_s_files(name):
    folder = STORED / name
    struck = [path.name for path in folder.iterdir() if n_faults_survived(path, lambda: bspmine.load(folder))]
    assert "run.json" in struck and len(struck) > 1


@pytest.mark.parametrize("name", ["machine.json", "tree/model.json", "boosting/model.json"])
def test_a_file_of_its_own(name):
    assert n_faults_survived(STORED / name, lambda: bspmine.load(STORED / name))


def test_the_arrays_of_a_user_s_algorithm(tmp_path):
    np.savez(tmp_path / "model.npz", weights=np.arange(100))
    assert n_faults_survived(tmp_path / "model.npz", lambda: load_arrays(tmp_path)) > 2


def test_a_checkpoint(tmp_path):
    checkpoints = Checkpoints(tmp_path / "state.npz", "job")
    checkpoints.write(checkpoints.path, {"replicated:values": np.arange(100)}, 3)
    assert n_faults_survived(checkpoints.path, lambda: run(checkpoints.load, {})) > 2


def pieces_done(world, checkpoints):
    with open_task_checkpoint(world, checkpoints) as task_checkpoint:
        return list(task_checkpoint.done)


def test_a_ledger(tmp_path):
    checkpoints = Checkpoints(tmp_path / "state.npz", "job")
    checkpoints.write(piece := tmp_path / "state-0123456789ab.npz", {"piece:tree 1": np.arange(100)})
    assert n_faults_survived(piece, lambda: run(pieces_done, checkpoints)) > 2
    assert run(pieces_done, checkpoints).result == ["tree 1"]


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(("call", "resume"), [("stat", program), ("listdir", pieces_done)])
def test_a_checkpoint_that_cannot_be_looked_for_is_no_reason_to_start_anew(tmp_path, monkeypatch, call, resume, code):
    real = getattr(os, call)

    def failing(path, *more, **named):
        if str(path).startswith(str(tmp_path)):
            raise failure(code)
        return real(path, *more, **named)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="cannot be read"):
        patch.setattr(os, call, failing)
        run(resume, Checkpoints(tmp_path / "state.npz", "job"), n_ranks=2)


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
def test_the_command_keeps_the_checkpoint_and_resumes_from_it_later(tmp_path, monkeypatch, flag):
    out = shutil.copytree(STORED / "interrupted" / "kmeans", tmp_path / "out")
    job = "run", "kmeans", "cars.csv", "--clusters=3", "--out", out
    with monkeypatch.context() as patch:
        Fault(patch, out / "checkpoint.npz", 2, failure(errno.ESTALE))
        failed = command(*job, flag, cwd=STORED)
    assert failed.returncode == 1
    assert failed.stderr.endswith(f"cannot be read ({os.strerror(errno.ESTALE)}); keep it, and try again\n")
    succeeds(command(*job, "--resume", cwd=STORED))
    assert record(out)["provenance"]["resumed"]


def test_a_finished_run_that_cannot_be_read_is_not_in_the_way(tmp_path, monkeypatch):
    out = shutil.copytree(STORED / "kmeans", tmp_path / "out")
    job = "run", "kmeans", STORED / "cars.csv", "--clusters=3", "--out", out
    with monkeypatch.context() as patch:
        Fault(patch, out / "run.json", 0, failure(errno.EIO))
        assert "keep it, and try again" in command(*job).stderr
    assert "holds a finished run" in refusal(command(*job))


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC])
def test_parquet(tmp_path, monkeypatch, code):
    pd.DataFrame({"x": [1, 2]}).to_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr("pyarrow.parquet.ParquetFile", Mock(side_effect=failure(code)))
    with pytest.raises((OSError, bspmine.InputError), match=os.strerror(code)) as raised:
        bspmine.read_table(tmp_path / "table.parquet")
    assert "damaged" not in str(raised.value)


def test_damage_is_still_damage_while_another_error_is_handled(tmp_path):
    (tmp_path / "state.npz").write_bytes((STORED / "checkpoint.npz").read_bytes()[:-30])
    (tmp_path / "machine.json").write_text("{")
    try:
        raise failure(errno.EIO)
    except OSError:
        with pytest.raises(bspmine.InputError, match="remove it"):
            run(program, Checkpoints(tmp_path / "state.npz", "job"))
        with pytest.raises(ValueError, match="not JSON"):
            Profile.load(tmp_path / "machine.json")
