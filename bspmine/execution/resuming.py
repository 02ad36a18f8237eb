"""A job's checkpoints: which job they belong to, when it may resume from them, and what a signal does."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bspmine.algorithms.data_kinds import Source
from bspmine.data.files import File, reading
from bspmine.data.finding import find_files
from bspmine.data.tables.reading import EDITION
from bspmine.errors import InputError, StoppedError
from bspmine.execution.jobs import Job
from bspmine.runtime.checkpoints import Checkpoints, opened
from bspmine.runtime.task_checkpoints import files_of

NAME = "checkpoint.npz"
WHOLE_BYTES = 2**24
"""Up to so many bytes, data is known by all of its content. More is known by a sample, and by its files' times."""
_WINDOW = 2**16
"""Files are read in windows of so many bytes."""

Identity = dict[str, Any]
"""What a checkpoint must share with the job that resumes from it, as JSON. Ranks, devices and memory may differ."""


def identity(job: Job, data: list[object]) -> Identity:
    """Return a job's identity. `data` stands for its data, as words and a fingerprint."""
    options = job.settings.identity()
    if job.family.code_file:
        options["code"] = str(zlib.crc32(job.family.code_file.read_bytes()))
    found: Identity = {"algorithm": job.family.name, "options": options, "data": data}
    if job.settings.start_file:
        found["init"] = _fingerprint(find_files(job.settings.start_file))
    return found


def identity_on_files(job: Job, source: Source) -> Identity:
    """Return the identity of a job that reads files."""
    return {**identity(job, [str(source), _fingerprint(source.files)]), "edition": EDITION}


def source_of_checkpoint(job: Job, source: Source, saved: Identity) -> Source:
    """Return the source as the job that saved a checkpoint read it. Other rules could give other columns or items."""
    if "edition" in saved:
        return source
    reading = {**job.reading, **job.family.data.first_edition(source)}
    return replace(job, reading=reading).open()


def scoring(job: Job) -> str:
    """Return what decides a run's scores, but not its checkpoints: the test data's content, and how it is read."""
    test = job.settings.test_file
    fingerprint = None if test is None else _fingerprint(find_files(test))
    return repr([fingerprint, job.settings.scoring_options])


def _fingerprint(files: Sequence[File]) -> int:
    """Return a checksum of the files' content, and of the partitions that they lie in."""
    stored = [found for file in files for found in _stored_files(file)]
    total_bytes = sum(file.size for file in stored)
    is_sampled = total_bytes > WHOLE_BYTES
    step = total_bytes * _WINDOW * 16 // WHOLE_BYTES if is_sampled else _WINDOW
    features: list[object] = []
    for file in stored:
        modified = os.stat(file.path).st_mtime_ns if is_sampled else False
        is_skipped = is_sampled and file.kind == "zarr"  # Opening every chunk would take as long as the run's reading.
        features.append((file.size, None if is_skipped else _digest(file, step), modified))
        if file.partition:
            features.append(file.partition)
    return zlib.crc32(repr(features).encode())


def _stored_files(file: File) -> Iterator[File]:
    """Yield what stands on disk for an input file. A store's own size is that of the table in it.

    The name of a file in a Zarr folder says which rows it has, so it counts as a partition would.
    """
    with reading(file.path):
        if file.kind != "zarr":
            yield replace(file, size=os.stat(file.path).st_size) if file.kind == "hdf5" else file
            return
        for folder, subfolders, names in os.walk(file.path):
            subfolders.sort()
            for name in sorted(names):
                path = os.path.join(folder, name)
                partition = (*file.partition, (os.path.relpath(path, file.path), None))
                yield File(path, os.stat(path).st_size, "zarr", partition=partition)


def _digest(file: File, step: int) -> int:
    """Return a checksum of the windows that start at every `step` bytes."""
    digest = 0
    with reading(file.path), open(file.path, "rb") as stored:
        for start in range(0, file.size, step):
            digest = zlib.crc32(os.pread(stored.fileno(), _WINDOW, start), digest)
    return digest


def files_in(folder: Path) -> list[Path]:
    """Return the checkpoint files in a folder."""
    return files_of(folder / NAME)


def remove_files(folder: Path) -> None:
    """Remove the checkpoint files in a folder."""
    for path in files_in(folder):
        path.unlink()


def check_replaceable(folder: Path) -> None:
    """Refuse to start anew if a file has a checkpoint's name but is none, as it may be the user's own."""
    for path in files_in(folder):
        with opened(path):
            pass


def saved_identity(folder: Path) -> Identity | None:
    """Return the identity of the checkpoint in a folder, which also names its strategy, or None if there is none."""
    files = files_in(folder)
    if not files:
        return None
    with opened(files[0]) as (about, _):
        saved = json.loads(about["identity"])
        # Looking the keys up here makes `opened` report a file that lacks one as damaged.
        return {key: saved[key] for key in ("algorithm", "options", "data", "strategy")} | saved


def check_same_job(folder: Path, saved: Identity, wanted: Identity, job: Job, remedy: str) -> None:
    """Refuse to resume from a checkpoint that another job saved."""
    causes = {
        "another algorithm": saved["algorithm"] != wanted["algorithm"],
        "other options": saved["options"] != wanted["options"],
        "other data, or files that have changed since": saved["data"] != wanted["data"],
        # A checkpoint of version 0.4.0 does not say which centres it started from.
        "other --init centres": "init" in saved and saved["init"] != wanted.get("init"),
        f"the strategy {saved['strategy']}": saved["strategy"] not in job.strategy_names,
    }
    for cause, is_so in causes.items():
        if is_so:
            raise InputError(f"{files_in(folder)[0]}: was saved from {cause}; {remedy}")


@dataclass
class Stopper:
    """The handler of the signals that ask a job to stop. Ranks that are threads share one.

    `way_to_resume` names, for the message, what goes on from the checkpoint. Once it `is_too_late`, the job is writing
    its result or already stopping, and a signal is ignored.
    """

    folder: Path
    every_seconds: float
    way_to_resume: str = "--resume"
    is_too_late: bool = False
    _made: dict[str, Checkpoints] = field(default_factory=dict)

    def checkpoints(self, identity: Identity, strategy: str) -> Checkpoints:
        """Return the job's checkpoints. All ranks of this process get the same object."""
        text = json.dumps({**identity, "strategy": strategy}, sort_keys=True)
        return self._made.setdefault(text, Checkpoints(self.folder / NAME, text, self.every_seconds))

    def __call__(self) -> None:
        """Ask the running strategy to stop at its next step. If it has no steps to wait for, stop at once."""
        if self.is_too_late:
            return
        if not any(checkpoints.ask_to_stop() for checkpoints in self._made.values()):
            self.is_too_late = True
            raise StoppedError(f"stopped by a signal; {self.way_to_resume} goes on from what is saved in {self.folder}")
