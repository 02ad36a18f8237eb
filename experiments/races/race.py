"""One job, done by bspmine and by its peers, each as a new process on the same cores."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from common import CORES, finish, start

import bspmine
from costmodel.records import load_run
from costmodel.trace import Trace

OURS = "bspmine"
STILL_RACING = 2.0
"""A peer that took so many times the fastest peer's seconds, by both clocks, sits out the later rounds."""
Script = tuple[str, dict[str, Any]]
"""A function in a `peers_` module, and its options."""


class Lap(NamedTuple):
    algorithm: float
    whole: float
    peak: float


@dataclass(frozen=True)
class Judge:
    """bspmine's `score` may be short of a peer's by the `tolerance`. With none, the answers must be equal."""

    answer: Callable[[Any], Any]
    score: Callable[[Any], float] = float
    tolerance: float | None = None
    words: Callable[[float], str] = lambda _: "every set and count"

    def accepts(self, scores: dict[str, float]) -> bool:
        if self.tolerance is None:
            return len(set(scores.values())) == 1
        return scores[OURS] >= max(scores.values()) - self.tolerance


@dataclass
class Race:
    """`flags` are those of `bspmine run`, unless `scripts` has one for bspmine too. With `counts_reading`, its parsing
    counts as the algorithm's, since the peer's one call also numbers the items."""

    algorithm: str
    title: str
    flags: Sequence[object]
    scripts: dict[str, Script]
    judge: Judge
    data: Path | None = None
    fresh: Path | None = None
    cores: int = 1
    counts_reading: bool = False
    laps: dict[str, list[Lap]] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)

    def run(self, rounds: int) -> None:
        sides = list(dict.fromkeys([OURS, *self.scripts]))
        for _ in range(rounds):
            for side in sides:
                with tempfile.TemporaryDirectory() as folder:
                    lap, answer = self._script(side, folder) if side in self.scripts else self._command(folder)
                    self.laps.setdefault(side, []).append(lap)
                    if side not in self.scores:
                        self.scores[side] = self.judge.score(answer())
            sides = [side for side in reversed(sides) if side == OURS or self._is_close(side)]

    def _is_close(self, side: str) -> bool:
        return any(
            getattr(self.median(side), clock) < STILL_RACING * getattr(self.median(self.fastest(clock)), clock)
            for clock in ("algorithm", "whole")
        )

    def _command(self, folder: str) -> tuple[Lap, Callable[[], Any]]:
        began = time.time()
        finish(start("run", self.algorithm, self.data, *self.flags, "--device=cpu", "--out", folder, ranks=self.cores))
        whole, (record, trace) = time.time() - began, load_run(folder)
        self.traces.append(trace)
        seconds = record.seconds.algorithm + self.counts_reading * record.seconds.read
        return Lap(seconds, whole, record.peak_memory_bytes * self.cores), lambda: self.judge.answer(
            bspmine.load(folder)
        )

    def _script(self, side: str, folder: str) -> tuple[Lap, Callable[[], Any]]:
        reference, options = self.scripts[side]
        place = {"folder": folder, "cores": self.cores, "data": self.data, "fresh": self.fresh}
        began = time.time()
        finish(
            subprocess.Popen(
                [sys.executable, "-m", "races.entry", f"peers_{reference}", json.dumps([place, options], default=str)],
                cwd=Path(__file__).parent.parent,
                env=os.environ | {"OMP_NUM_THREADS": str(self.cores)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                preexec_fn=lambda: os.sched_setaffinity(0, CORES[: self.cores]),
            )
        )
        told = json.loads(Path(folder, "lap.json").read_text())
        return Lap(told["algorithm"], told["ended"] - began, told["peak"]), lambda: told["answer"]

    def median(self, side: str) -> Lap:
        return Lap(*map(statistics.median, zip(*self.laps[side], strict=True)))

    def fastest(self, clock: str) -> str:
        """Of the peers."""
        return min((side for side in self.laps if side != OURS), key=lambda side: getattr(self.median(side), clock))

    def ratio(self, clock: str) -> float:
        return getattr(self.median(self.fastest(clock)), clock) / getattr(self.median(OURS), clock)
