"""Calibrate, predict, run and compare, as a user does."""

import html.parser
import json
import re
import shutil

import pytest

import bspmine
from tests.support import STORED, command, public_data, python, refusal, succeeds

pytestmark = pytest.mark.slow

JOB = "apriori", "baskets.dat", "--min-support", "0.1%"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    printed = succeeds(command("demo", "--rows", 300_000, cwd=folder))
    assert printed.splitlines()[-1] == str(folder / "demo" / "report" / "report.html")
    return folder / "demo"


def stored(path):
    return json.loads(path.read_text())


def test_the_files_have_their_fixed_fields(demo):
    run, prediction = stored(demo / "run-2" / "run.json"), stored(demo / "plan" / "prediction.json")
    phases = ["startup", "read", "algorithm", "write", "total"]
    assert [run[name] for name in ("format", "algorithm", "ranks")] == ["bspmine-run/1", "apriori", 2]
    assert run["provenance"]["chosen"].startswith("predicted to be the fastest on 2 ranks")
    assert (run["provenance"]["transport"], stored(demo / "machine.json")["transport"]) == ("mpi", "mpi")
    assert "mpi4py" not in stored(demo / "run-1" / "run.json")["provenance"]["versions"]
    assert prediction["format"] == "bspmine-prediction/1"
    assert prediction["pilot"]["rows_read"] <= 30_000
    assert (len(prediction["predictions"]), prediction["warnings"]) == (8, [])
    one, two = (estimate for estimate in prediction["predictions"] if estimate["strategy"] == run["strategy"])
    assert two["seconds"]["total"] == min(e["seconds"]["total"] for e in prediction["predictions"] if e["ranks"] == 2)
    assert (one["ranks"], one["h_bytes"], two["ranks"]) == (1, 0, 2)
    assert two["h_bytes"] == pytest.approx(run["h_bytes"], rel=0.3)
    assert two["peak_memory_bytes"] == pytest.approx(run["peak_memory_bytes"], rel=0.3)
    assert two["interval"][0] < two["seconds"]["total"] < two["interval"][1]
    for seconds in (run["seconds"], two["seconds"]):
        assert list(seconds) == phases
        assert sum(seconds[phase] for phase in phases[:-1]) == pytest.approx(seconds["total"])


@pytest.mark.parametrize(
    ("mpirun", "flags", "strategy"),
    [
        (3, (), "partitioned"),
        (None, ("-n", 4), "replicated"),
        (None, ("-n", 1, "--transport", "mpi"), "independent"),
        (None, ("-n", 3, "--transport", "threads"), "candidate-distribution"),
    ],
)
def test_every_way_to_start_writes_the_same_itemsets(demo, tmp_path, mpirun, flags, strategy):
    printed = succeeds(command("run", *JOB, *flags, "--strategy", strategy, "--out", tmp_path, ranks=mpirun, cwd=demo))
    assert printed.count("300,000 baskets of") == printed.count("one basket a line, space-separated") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["itemsets.csv", "result.html", "run.json", "trace.json"]
    assert (tmp_path / "itemsets.csv").read_bytes() == (demo / "run-1" / "itemsets.csv").read_bytes()
    ranks = mpirun or flags[1]
    assert stored(tmp_path / "run.json")["ranks"] == ranks
    plan = bspmine.predict(
        "apriori",
        demo / "baskets.dat",
        min_support=0.001,
        ranks=[ranks],
        strategy=strategy,
        machine=demo / "machine.json",
    )
    assert plan.predictions[0].extrapolated == (ranks > 2)
    (case,) = bspmine.compare(plan, tmp_path).cases
    assert case.formula_is_exact
    assert case.estimate.h_bytes == pytest.approx(case.run.h_bytes, rel=0.3)


def test_a_rank_that_runs_loads_no_planning_library(tmp_path):
    job = "run", "apriori", STORED / "baskets.dat", "--min-count", 2, "--out", tmp_path
    imports = python("-X", "importtime", "-m", "bspmine", *job, ranks=2).stderr
    assert "mpi4py" in imports
    assert not re.search(r"sympy|matplotlib|sklearn|pyarrow|jinja2|pandas|scipy\.linalg", imports)


def test_help_loads_nothing_heavy():
    finished = python("-X", "importtime", "-m", "bspmine", "run", "apriori", "--help")
    assert "--min-support" in succeeds(finished)
    assert not re.search(r"numpy|numba|sympy|mpi4py|\brich\b", finished.stderr)


def test_the_report_is_one_page_with_all_its_parts(demo):
    page = Page((demo / "report" / "report.html").read_text())
    assert len(page.sources) > 5
    assert all(source.startswith("data:") for source in page.sources)
    for part in ("wrong counts", "wrong rates", "each rank did over time", "count 3", "h·g", "exactly the traced"):
        assert part in page.text


def test_reading_a_table_costs_its_libraries(demo, tmp_path):
    (tmp_path / "long.csv").write_text("order,item\n1,a\n1,b\n2,a\n")
    succeeds(python("-m", "bspmine", "run", "apriori", "long.csv", "--min-count", 1, "--out", "run", cwd=tmp_path))
    plan = bspmine.predict("apriori", tmp_path / "long.csv", min_count=1, machine=demo / "machine.json")
    measured = stored(tmp_path / "run" / "run.json")["peak_memory_bytes"]
    assert plan.predictions[0].peak_memory_bytes == pytest.approx(measured, rel=0.1)


def test_a_pilot_of_all_rows_has_no_wrong_counts(tmp_path):
    retail = public_data() / "baskets" / "retail.dat"
    succeeds(
        command("run", "apriori", retail, "--min-support", "0.1%", "--strategy=replicated", "--out", tmp_path, ranks=2)
    )
    plan = bspmine.predict("apriori", retail, min_support="0.1%", ranks=[2], machine=STORED / "machine.json")
    (case,) = bspmine.compare(plan, tmp_path).cases
    assert (case.estimate.supersteps, case.estimate.h_bytes) == (case.run.supersteps, case.run.h_bytes)
    assert case.count_error == pytest.approx(0, abs=0.1)
    assert len(bspmine.load(tmp_path)) == 7589


def test_wrong_counts_and_wrong_rates_are_told_apart():
    plan = bspmine.load(STORED / "plan")

    def errors():
        (case,) = bspmine.compare(plan, STORED / "run").cases
        return case.count_error, case.rate_error

    counts, rates = errors()
    plan.predictions[1].seconds.algorithm += stored(STORED / "run" / "run.json")["seconds"]["algorithm"]
    assert errors() == pytest.approx((counts + 1, rates))
    for rate in plan.machine.kernels:
        rate.per_call += 1
    assert errors()[1] > rates + 1


def test_a_user_s_text_stays_text_in_reports(tmp_path):
    name = "<script>$x_{.dat"
    shutil.copy(STORED / "baskets.dat", tmp_path / name)
    job = "apriori", name, "--min-count", 2, "--drop-items", '<b>,"a,b"'
    succeeds(command("predict", *job, "--machine", STORED / "machine.json", "--out", "plan", cwd=tmp_path))
    succeeds(command("run", *job, "--out", "<i>run", cwd=tmp_path))
    compared = bspmine.compare(tmp_path / "plan", tmp_path / "<i>run", out=tmp_path)
    for page in (Page((tmp_path / folder / "report.html").read_text()) for folder in ("plan", ".")):
        assert not page.tags & {"script", "b"}
        assert name in page.text
        assert "without '<b>', 'a,b'" in page.text
    assert Page(compared._repr_html_()).tags == Page(compared.prediction._repr_html_()).tags == {"iframe"}


def test_a_run_of_another_job_is_not_compared(demo, tmp_path):
    assert "differ; predict this job" in refusal(command("compare", demo / "plan", STORED / "run", "--out", tmp_path))
    other = "run", "apriori", STORED / "baskets.dat", "--min-count", 2, "--prediction", demo / "plan"
    assert "is the prediction of another job" in refusal(command(*other, "--out", tmp_path))
    assert "prediction.json" in refusal(command("compare", demo / "run-1", demo / "run-2", "--out", tmp_path))
