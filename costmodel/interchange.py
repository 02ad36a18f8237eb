"""Traces in other tools' formats."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from costmodel.records import Run
from costmodel.trace import Trace


def chrome_trace(runs: Sequence[tuple[str, Run, Trace]]) -> str:
    """For Perfetto and chrome://tracing: a process for each run, and a thread for each of its ranks."""
    events = [event for pid, run in enumerate(runs, 1) for event in _events(pid, *run)]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}) + "\n"


def _events(pid: int, name: str, run: Run, trace: Trace) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"{name}: {run.algorithm}, {run.choice}"}}
    for rank in trace.ranks:
        where = {"pid": pid, "tid": rank.rank + 1}
        title = f"rank {rank.rank} on {rank.host}, {rank.device}" + f", 1 superstep in {rank.stride}" * (
            rank.stride > 1
        )
        yield {"ph": "M", "name": "thread_name", **where, "args": {"name": title}}
        for index, *times in (entry for entry in rank.timeline if entry[0] < len(rank.labels)):
            totals = rank.labels[index]
            names = totals.label, "waiting", totals.collective
            for part, start, end in zip(names, times, times[1:], strict=False):
                if part and end > start:
                    span = {"ts": round(start * 1e6, 1), "dur": round((end - start) * 1e6, 1)}
                    yield {
                        "ph": "X",
                        "name": part,
                        "cat": totals.phase,
                        **span,
                        **where,
                        "args": {"label": totals.label},
                    }


def extra_p(runs: Sequence[tuple[str, Run, Trace]]) -> str:
    """Extra-P's JSON Lines. Its parameters are p, and the bytes of the data if those differ between the runs."""
    is_sized = len({run.data.bytes for _, run, _ in runs}) > 1
    lines = []
    for _, run, trace in runs:
        root = f"{run.algorithm} {run.strategy}"
        parameters = {"p": run.ranks} | ({"bytes": run.data.bytes} if is_sized else {})
        values = [(root, "time", run.seconds.total), (root, "memory", run.peak_memory_bytes)]
        values += [(f"{root}->{phase}", "time", t) for phase, t in vars(run.seconds).items() if phase != "total"]
        for label, ranks in trace.by_label().items():
            path = f"{root}->algorithm->{label}"
            values.append((path, "time", max(r.computing + r.waiting + r.exchanging for r in ranks)))
            values += [(path, name, max(getattr(r, name) for r in ranks)) for name in _METRICS]
        lines += [{"params": parameters, "callpath": path, "metric": metric, "value": v} for path, metric, v in values]
    return "".join(json.dumps(line) + "\n" for line in lines)


_METRICS = "computing", "waiting", "exchanging", "supersteps", "h_bytes"
FORMATS = {"chrome": chrome_trace, "extra-p": extra_p}
