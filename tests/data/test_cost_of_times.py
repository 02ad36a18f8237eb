"""A pilot counts the work of parsing times as a run does it, and warns of dates that may stop the run."""

import numpy as np
import pandas as pd
import pytest

from bspmine.backend.kernel import Meter, current, kernel
from bspmine.data.sampling import scaled_work
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sample import draw
from bspmine.data.tables.sniff import open_table
from bspmine.errors import InputError, InputWarning
from bspmine.runtime import run

ROWS = 100_000


def write_times(path, seconds, date_format):
    distinct, positions = np.unique(seconds, return_inverse=True)
    cells = pd.to_datetime(distinct, unit="s").strftime(date_format)[positions]
    path.write_text("x,when\n" + "".join(f"1.5,{cell}\n" for cell in cells))
    return path


def sample(world, source):
    return draw(world, source, lambda _: 3000, seed=1)


@pytest.mark.parametrize(
    ("date_format", "n_values", "step"),
    [("%Y-%m-%d %H:%M:%S", 10**8, 1), ("%Y/%m/%d %H:%M:%S", 10**8, 1), ("%d %b %Y", 1000, 86_400)],
)
def test_a_pilot_estimates_the_units_of_a_run(tmp_path, date_format, n_values, step):
    seconds = step * np.random.default_rng(0).integers(n_values, size=ROWS)
    source = open_table(write_times(tmp_path / "t.csv", seconds, date_format))

    def units(world, is_pilot):
        with world.phase("read"):
            n_read = sample(world, source)[0].rows if is_pilot else read_share(world, source).rows
            world.barrier(label="end")
        return scaled_work(world.trace(), n_read / ROWS, source)[0]["read_times"].units

    true = run(units, False, n_ranks=1).result
    assert true["cells"] == ROWS
    assert true["distinct"] == len(np.unique(seconds))
    assert true["matched"] == (0 if "-" in date_format else true["distinct"])
    assert run(units, True, n_ranks=1).result == pytest.approx(true, rel=0.15)


@pytest.mark.parametrize(("date_format", "first_day", "n_days"), [("%d/%m/%Y", 0, 12), ("%y-%m-%d", 15_706, 365)])
def test_a_sample_that_leaves_the_order_open_is_warned_of(tmp_path, date_format, first_day, n_days):
    seconds = 86_400 * (first_day + np.random.default_rng(0).integers(n_days, size=ROWS))
    path = write_times(tmp_path / "t.csv", seconds, date_format)
    with pytest.warns(InputWarning, match=f"'when' .* the run will stop .* --date-format {date_format} or") as caught:
        run(sample, open_table(path), n_ranks=1)
    assert len(caught) == 1
    with pytest.raises(InputError, match="no row shows"):
        run(read_share, open_table(path), n_ranks=1)


def test_a_kernel_is_not_charged_for_one_that_it_calls(monkeypatch):
    monkeypatch.setattr("bspmine.backend.kernel.KERNELS", {})
    ticks = iter([0.0, 1.0, 4.0, 6.0])
    meter = Meter(clock=lambda: next(ticks))
    monkeypatch.setattr(current, "meter", meter)

    @kernel()
    def inner():
        return None, ()

    @kernel()
    def outer():
        return inner(), ()

    outer()
    assert {name: work.seconds for name, work in meter.pending.items()} == {"inner": 3.0, "outer": 3.0}
