"""A peer's process: python -m races.entry MODULE:FUNCTION OPTIONS_AS_JSON.

The function gets an `Entry`, imports what it needs, and returns its answer. No library is imported for it.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class Entry:
    def __init__(self, folder: str, cores: int, data: str | None = None, fresh: str | None = None) -> None:
        self.folder, self.cores, self.data, self.fresh = Path(folder), cores, data, fresh
        self.figures: dict[str, float] = {}

    def timed(self, call: Callable[[], T]) -> T:
        """The algorithm. If it is done in two ways, the faster counts."""
        began = time.perf_counter()
        result = call()
        self.figures["algorithm"] = min(time.perf_counter() - began, self.figures.get("algorithm", float("inf")))
        return result

    def fitted(self, fit: Callable[..., T], *arrays: Any) -> T:
        """A first, small fit keeps a library's late imports out of the algorithm's time."""
        fit(*(array[:1000] for array in arrays))
        return self.timed(lambda: fit(*arrays))

    def finish(self, model: object = None) -> None:
        """Save the model, and stop the whole command's clock. The interpreter's exit is not counted."""
        (self.folder / "model").write_bytes(pickle.dumps(model))
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        self.figures |= {"ended": time.time(), "peak": peak}

    def numbers(self, path: str | None = None, has_labels: bool = False) -> Any:
        """By pyarrow, straight into float32. Labels are the last column, and are returned apart."""
        import numpy as np
        import pyarrow as pa
        from pyarrow import csv

        with open(path := path or self.data) as file:
            types = dict.fromkeys(file.readline().strip().replace('"', "").split(","), pa.float32())
        reading = (
            csv.ReadOptions(use_threads=self.cores > 1),
            csv.ParseOptions(),
            csv.ConvertOptions(column_types=types),
        )
        table = csv.read_csv(path, *reading)
        values = np.concatenate([np.from_dlpack(batch.to_tensor()) for batch in table.to_batches()])
        return (np.ascontiguousarray(values[:, :-1]), values[:, -1].astype(np.int64)) if has_labels else values

    def labelled(self) -> Any:
        return self.numbers(has_labels=True)

    def unseen(self) -> Any:
        return self.numbers(self.fresh, has_labels=True)[0]


def main(reference: str, given: str) -> None:
    (module, name), (place, options) = reference.split(":"), json.loads(given)
    answer = getattr(import_module(f"races.{module}"), name)(entry := Entry(**place), **options)
    listed = answer.tolist() if hasattr(answer, "tolist") else answer
    (entry.folder / "lap.json").write_text(json.dumps(entry.figures | {"answer": listed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
