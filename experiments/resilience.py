"""Kill a rank at random moments and resume on other ranks; then time what checkpoints cost, and memory on 8 ranks.

python experiments/resilience.py [KILLS [PART...]]

The parts are saving, memory and kills.
"""

import os
import random
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from common import finish, generate, machine, record, start

from bspmine.algorithms import FAMILIES
from costmodel.records import load_run

_TABLE = "loans.csv", "--target=class"
JOBS = {
    "apriori": ("baskets.dat", "--min-support=0.08%"),
    "tree": _TABLE,
    "forest": (*_TABLE, "--trees=6", "--max-depth=8"),
    "boosting": (*_TABLE, "--trees=60"),
    "mlp": (*_TABLE, "--hidden=24", "--epochs=10"),
    "rbf": (*_TABLE, "--centres=16", "--epochs=10"),
    "kmeans": ("loans.csv", "--clusters=30", "--scale"),
    "ga": (*_TABLE, "--generations=80"),
}
_ROUNDED = "layer", "column", "neuron"
"""These round otherwise on other ranks, so they resume on as many."""


def results(out: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in out.iterdir() if path.name not in ("run.json", "trace.json")}


def descendants(pid: int) -> list[int]:
    children = list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return [leaf for child in children for leaf in descendants(child) or [child]]


def killed(words: list[str], out: Path, delay: float, draw: random.Random) -> bool:
    """Some time after its first checkpoint. Whether the run was still going."""
    process = start(*words, "--out", out, "--checkpoint-every=0", ranks=2)
    while process.poll() is None and not any(out.glob("checkpoint*.npz")):
        time.sleep(0.002)
    time.sleep(delay)
    with suppress(OSError, IndexError):  # it has ended by itself
        os.kill(draw.choice(descendants(process.pid)), signal.SIGKILL)
    process.communicate()
    return not (out / "run.json").exists()


def kills(count: int) -> None:
    draw, same, made, wholes = random.Random(0), 0, 0, {}
    cases = [(name, each.name) for name in JOBS for each in FAMILIES[name].strategies]
    for attempt in range(4 * count):
        name, strategy = case = cases[attempt % len(cases)]
        words = ["run", name, *JOBS[name], f"--strategy={strategy}", *["--reproducible"] * (strategy == "exemplar")]
        after = 2 if strategy in _ROUNDED else 1
        if case not in wholes:
            finish(start(*words, "--out", whole := Path(f"{name} {strategy}"), ranks=after))
            wholes[case] = results(whole), record(whole)["seconds"]["algorithm"]
        if killed(words, out := Path(f"cut {attempt}"), draw.random() * wholes[case][1] / 2, draw):
            finish(start(*words, "--out", out, "--resume", ranks=after))
            made, same = made + 1, same + (is_same := results(out) == wholes[case][0])
            print(f"{made}: {name} {strategy}: {'the same' if is_same else 'differs'}", flush=True)
        if made == count:
            break
    print(f"{same} of {made} resumed runs gave the uninterrupted run's files")


def saving() -> None:
    slowest = 0.0, ""
    for name in JOBS:
        finish(
            start("run", name, *JOBS[name], "--strategy=replicated", "--checkpoint-every=0", "--out", f"saving {name}")
        )
        for totals in load_run(f"saving {name}")[1].by_label("checkpoint").get("checkpoint", []):
            slowest = max(slowest, (totals.computing / totals.supersteps, name))
    print(f"The dearest checkpoint of a state took {slowest[0] * 1e3:.1f} ms ({slowest[1]})")


def memory() -> None:
    generate(Path("many.dat"), "--rows", 6_000_000)
    finish(start("generate", "agrawal", "--rows", 3_000_000, "--out", "many.csv", ranks=2))
    print("| | above idle on 1 rank, MiB | on 8 | share |\n|---|--:|--:|--:|")
    short = {
        "apriori": "--min-support=1%",
        "tree": "--max-depth=4",
        "kmeans": "--iterations=2",
        "ga": "--generations=2",
    }
    for name, flag in (short | dict.fromkeys(("mlp", "rbf"), "--epochs=1")).items():
        small, *rest = JOBS[name]
        peaks = {}
        for data, ranks in ((data, p) for data in ("tiny", "many") for p in (1, 8)):
            words = name, Path(small).with_stem(data), *(w for w in rest if w.startswith("--target")), flag
            finish(start("run", *words, "--strategy=replicated", "-n", ranks, "--out", "memory", "--overwrite"))
            peaks[data, ranks] = record(Path("memory"))["peak_memory_bytes"] / 2**20
        one, eight = (peaks["many", ranks] - peaks["tiny", ranks] for ranks in (1, 8))
        print(f"| {name} | {one:.0f} | {eight:.0f} | {eight / one:.0%} |", flush=True)


def main(count: str = "50", *parts: str) -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, rows in (("baskets", 100_000), ("tiny", 1000)):
            generate(Path(f"{name}.dat"), "--rows", rows)
        for name, rows in (("loans", 100_000), ("tiny", 1000)):
            finish(start("generate", "agrawal", "--rows", rows, "--perturbation", 0.1, "--out", f"{name}.csv"))
        known = {"saving": saving, "memory": memory, "kills": lambda: kills(int(count))}
        for part in parts or known:
            known[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
