"""Write the traces of runs in the formats of other tools, for `bspmine export`."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from costmodel.files import FormatError
from costmodel.records import RunRecord
from costmodel.trace import LabelTotals, RankTrace, Trace

NamedRuns = Sequence[tuple[str, RunRecord, Trace]]
"""Some runs, each with the name of its folder."""


def chrome_trace(runs: NamedRuns) -> str:
    """Return the timelines for Perfetto or chrome://tracing. Each run is a process, and each of its ranks a thread."""
    events: list[dict[str, Any]] = []
    for pid, (name, run, trace) in enumerate(runs, 1):
        title = f"{name}: {run.algorithm}, {run.title}"
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}})
        for rank in trace.ranks:
            events += _rank_events(pid, rank)
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}) + "\n"


def _rank_events(pid: int, rank: RankTrace) -> Iterator[dict[str, Any]]:
    """Yield the thread's name ("M" is metadata), and a span ("X") for each superstep's work, wait and exchange."""
    thread = {"pid": pid, "tid": rank.rank + 1}
    title = f"rank {rank.rank} on {rank.host}, {rank.device}"
    if rank.stride > 1:
        title += f", 1 superstep in {rank.stride}"
    yield {"ph": "M", "name": "thread_name", **thread, "args": {"name": title}}

    for totals, times in rank.timed_supersteps():
        names = (totals.label, "waiting", totals.collective)
        for name, details, (start, end) in zip(names, _span_details(totals), pairwise(times), strict=True):
            if name and end > start:
                span = {"ts": _microseconds(start), "dur": _microseconds(end - start)}
                yield {"ph": "X", "name": name, "cat": totals.phase, **span, **thread, "args": details}


def _span_details(totals: LabelTotals) -> list[dict[str, Any]]:
    """Return what is shown beside a superstep's work, wait and exchange. A trace has only each label's totals."""
    label = {"label": totals.label}
    work = {**label, "kernels": ", ".join(totals.kernels)}
    exchange = {**label, "mean_h_bytes": totals.h_bytes / max(1, totals.supersteps)}
    return [work, label, exchange]


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e6, 1)


class _ExportedRun(NamedTuple):
    """A run at its `point`, which has the values of Extra-P's parameters. `values` are by (call path, metric)."""

    run: RunRecord
    point: tuple[tuple[str, int], ...]
    values: dict[tuple[str, str], float]


def extra_p(runs: NamedRuns) -> str:
    """Return Extra-P's JSON Lines. Its parameters are p, and the threads and the data's bytes where those vary.

    Extra-P wants every call path at every point. So a label that a run never reached has the value 0 there.
    """
    all_parameters = [{"p": run.ranks, "threads": run.threads, "bytes": run.data.bytes} for _, run, _ in runs]
    varying = [name for name in all_parameters[0] if name == "p" or len({each[name] for each in all_parameters}) > 1]
    exported = []
    for (_, run, trace), parameters in zip(runs, all_parameters, strict=True):
        point = tuple((name, parameters[name]) for name in varying)
        exported.append(_ExportedRun(run, point, _measurements(run, trace)))

    lines = []
    for root, members in _call_trees(exported).items():
        keys = dict.fromkeys(key for member in members for key in member.values)
        for member in members:
            for path, metric in keys:
                value = member.values.get((path, metric), 0)
                lines.append({"params": dict(member.point), "callpath": root + path, "metric": metric, "value": value})
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def _job_options(run: RunRecord) -> dict[str, str]:
    """Return a run's options, but for the threads, which are a parameter."""
    return {name: value for name, value in run.options.items() if name != "threads"}


def _call_trees(exported: list[_ExportedRun]) -> dict[str, list[_ExportedRun]]:
    """Group the runs under roots, each of which has a run at every point.

    Each strategy of each job has its own root. Runs of one job that never meet at a point share a root instead, as in
    a sweep that chose its strategy anew for each number of ranks.
    """
    all_options = [_job_options(member.run) for member in exported]
    by_root: dict[str, list[_ExportedRun]] = {}
    for member in exported:
        by_root.setdefault(_root([member.run], all_options), []).append(member)
    points_of = {root: {member.point for member in members} for root, members in by_root.items()}
    all_points = {member.point for member in exported}
    if all(points == all_points for points in points_of.values()):
        return by_root

    algorithms = {member.run.algorithm for member in exported}
    is_one_job = len(algorithms) == 1 and all(options == all_options[0] for options in all_options)
    if is_one_job and sum(map(len, points_of.values())) == len(all_points):
        return {_root([member.run for member in exported], all_options): exported}

    root = next(root for root, points in points_of.items() if points != all_points)
    missing = ", ".join(f"{name} = {value:,}" for name, value in min(all_points - points_of[root]))
    cause = f"Extra-P needs every series at the same points, and {root!r} has no run at {missing}"
    raise FormatError(f"{cause}; add that run, or export each series to a file of its own")


def _root(runs: list[RunRecord], all_options: list[dict[str, str]]) -> str:
    """Name some runs of one job by their strategies, and by all else that sets them apart from other runs."""
    strategies = dict.fromkeys(run.strategy for run in runs)
    words = [runs[0].algorithm]
    if not runs[0].is_only_trace:
        words.append(" or ".join(strategies))
    for name, value in _job_options(runs[0]).items():
        if any(options.get(name) != value for options in all_options):
            words.append(f"{name}={value}")
    for note, applies in (("on GPUs", [run.gpu_ranks for run in runs]), ("simulated", [run.simulated for run in runs])):
        if any(applies):
            words.append(f"({note})" if all(applies) else f"(partly {note})")
    return _path_element(" ".join(words))


def _path_element(name: str) -> str:
    """Keep a name from being split, since Extra-P separates the elements of a call path by arrows."""
    return name.replace("->", " to ")


def _measurements(run: RunRecord, trace: Trace) -> dict[tuple[str, str], float]:
    """Return the values for the whole run, for each phase, and for the largest rank under each label."""
    values = {("", "time"): run.seconds.total}
    if run.peak_memory_bytes:  # A program's own trace has none.
        values["", "memory"] = run.peak_memory_bytes
    for phase, seconds in vars(run.seconds).items():
        if phase != "total":
            values[f"->{phase}", "time"] = seconds
    for label, by_rank in trace.by_label().items():
        path = f"->algorithm->{_path_element(label)}"
        values[path, "time"] = max(totals.computing + totals.waiting + totals.exchanging for totals in by_rank)
        for metric in ("computing", "waiting", "exchanging", "supersteps", "h_bytes"):
            values[path, metric] = max(getattr(totals, metric) for totals in by_rank)
    return values


FORMATS = {"chrome": chrome_trace, "extra-p": extra_p}
"""The function for each value of --format."""
