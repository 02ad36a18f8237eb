"""A fault is planted in a run whose times can be worked out by hand. `compare` must blame it, and nothing else."""

from dataclasses import replace

import pytest

import bspmine
from costmodel.collectives import allgather
from costmodel.comparison import CAUSES
from costmodel.expressions import parse
from costmodel.profile import KernelRate
from costmodel.program import Superstep, Work
from costmodel.program_json import to_json
from costmodel.records import DataDescription, PhaseSeconds, RunRecord, load_run
from costmodel.report.blocks import Paragraph, ReportTable
from costmodel.report.comparison_report import comparison_report
from costmodel.report.markup import markdown
from costmodel.report.pages import page
from costmodel.report.tex import latex_tables
from costmodel.trace import ALGORITHM, TIMED, KernelTotals, LabelTotals, RankTrace, Trace
from tests.costmodel.machines import LATENCY, G, textbook
from tests.support import STORED

ROWS = 4_000_000
ROW_SECONDS = 1e-6
ENTRIES = 1000
RIGHT = "kernels = { scan = { rows = 'n/p' } }"
EXCHANGES = {"gathered": "allgather", "summed": "allreduce"}


def predict(folder, work=RIGHT, entries=ENTRIES, ranks=(4,), **options):
    """Predict a sketch of one superstep, in which the ranks scan their rows and exchange some numbers."""
    lines = [f"parameters = {{ n = {ROWS} }}"]
    for strategy, collective in EXCHANGES.items():
        step = f"label = 'scan', {work}, collective = '{collective}', size = {entries}, item = 8"
        lines += [f"[strategies.{strategy}]", f"steps = [{{ {step} }}]"]
    (folder / "sketch.toml").write_text("\n".join(lines))
    machine = textbook()
    machine.loads = [replace(load, step_seconds=0.0, glue=0.0) for load in machine.loads]
    machine.kernels += [KernelRate(kernel, "cpu", 1, 1, 0.0, {"rows": ROW_SECONDS}) for kernel in ("scan", "sort")]
    return bspmine.predict("sketch", folder / "sketch.toml", machine=machine, ranks=ranks, threads=1, **options)


def save_run(folder, rows=(ROWS / 4,) * 4, slowness=1, slowness_of_link=1, kernel="scan", n=ROWS, strategy="gathered"):
    """Write a run in which each rank scans its entry of `rows`, and return its folder."""
    n_ranks = len(rows)
    h_bytes = 8 * ENTRIES * (n_ranks - 1) if strategy == "gathered" else 16 * ENTRIES * (n_ranks - 1) // n_ranks
    computing = [slowness * ROW_SECONDS * own_rows for own_rows in rows]
    exchanging = slowness_of_link * h_bytes * G
    ranks = []
    for rank, (own_rows, seconds) in enumerate(zip(rows, computing, strict=True)):
        waiting = max(computing) - seconds + LATENCY
        kernels = {kernel: KernelTotals(1, seconds, {"rows": own_rows})} if kernel and own_rows else {}
        totals = LabelTotals(ALGORITHM, "scan", EXCHANGES[strategy], 1, h_bytes, seconds, waiting, exchanging, kernels)
        ranks.append(RankTrace(rank, "host", "cpu", 1, [totals], 1, []))
    algorithm = max(computing) + LATENCY + exchanging
    seconds = PhaseSeconds(0, 0, algorithm, 0, algorithm)
    data = DataDescription("data", 0, "rows")
    folder.mkdir(exist_ok=True)
    RunRecord("scan", strategy, n_ranks, 0, 1, h_bytes, seconds, 0, {}, data, {}, {"n": n}, {}).save(
        folder / "run.json"
    )
    Trace(1, h_bytes, ranks).save(folder / "trace.json")
    return folder


def compared(folder, prediction=None, **run):
    (case,) = bspmine.compare(prediction or predict(folder), save_run(folder / "run", **run)).cases
    assert sum(case.causes.values()) == pytest.approx(case.error, abs=1e-12)
    return case


def assert_blamed(case, **parts):
    assert case.causes == pytest.approx(dict.fromkeys(CAUSES, 0) | parts, abs=1e-3)
    assert case.cause == max(parts, key=lambda name: abs(parts[name]), default=None)


def texts_of_report(prediction, cases):
    """Return the opening of the report in each format. Charts are left out, as they are slow to draw."""
    report = comparison_report(prediction, cases)
    report.blocks = [block for block in report.blocks if isinstance(block, Paragraph | ReportTable)]
    return page(report), markdown(report, {}), latex_tables(report)


def test_a_right_prediction_has_no_error(tmp_path):
    case = compared(tmp_path)
    assert_blamed(case)
    assert (case.miscounts, case.formula_is_exact) == ([], True)


def test_a_formula_32_times_too_low_is_blamed_with_its_kernel_and_unit(tmp_path):
    prediction = predict(tmp_path, RIGHT.replace("n/p", "n/p/32"))
    case = compared(tmp_path, prediction)
    assert_blamed(case, formula=-31 / 32)
    assert case.miscounts == [("scan", "rows", ROWS / 4 / 32, ROWS / 4)]
    fault = "the formula gives the kernel 'scan' 31,250 rows, where the busiest rank did 1,000,000"
    assert f"the error comes mostly from the formula: {fault}" in str(case)
    assert f"The main cause is the formula: {fault}." in comparison_report(prediction, [case]).blocks[0].text


@pytest.mark.parametrize("rows", [(ROWS,), (ROWS / 4,) * 4], ids=["one rank", "four"])
def test_a_slow_machine_is_blamed_on_the_rates(tmp_path, rows):
    case = compared(tmp_path, predict(tmp_path, ranks=[len(rows)]), rows=rows, slowness=32)
    assert_blamed(case, rates=-31 / 32)
    assert case.miscounts == []


def test_a_slow_machine_is_no_imbalance_where_one_rank_is_meant_to_do_all(tmp_path):
    prediction = predict(tmp_path, RIGHT.replace("n/p", "n"))
    assert_blamed(compared(tmp_path, prediction, rows=(ROWS, 0, 0, 0), slowness=2), rates=-1 / 2)


def test_a_formula_and_rates_that_cancel_are_both_shown(tmp_path):
    case = compared(tmp_path, predict(tmp_path, RIGHT.replace("n/p", "2*n/p")), slowness=2)
    assert (case.causes["formula"], case.causes["rates"], case.error) == pytest.approx((0.5, -0.5, 0), abs=1e-3)


def test_a_kernel_that_the_formula_forgot_is_named(tmp_path):
    case = compared(tmp_path, predict(tmp_path, RIGHT.replace("n/p", "n/p/100")), kernel="sort")
    assert_blamed(case, formula=-0.99)
    assert case.main_miscount == ("sort", "rows", 0, ROWS / 4)


def test_wrong_counts_are_blamed_on_the_counts(tmp_path):
    case = compared(tmp_path, rows=(ROWS,) * 4, n=4 * ROWS)
    assert_blamed(case, counts=-3 / 4)
    assert case.miscounts == []


def test_unequal_shares_of_the_right_work_are_imbalance(tmp_path):
    assert_blamed(compared(tmp_path, rows=(ROWS * 5 / 8, ROWS / 8, ROWS / 8, ROWS / 8)), imbalance=-3 / 5)


def test_a_slow_link_is_blamed_on_the_network(tmp_path):
    one_second = 1 / (8 * ENTRIES * 3 * G)
    assert_blamed(compared(tmp_path, slowness_of_link=one_second), network=-1 / 2)


def test_wrong_bytes_are_blamed_on_the_formula_and_not_on_the_network(tmp_path):
    case = compared(tmp_path, predict(tmp_path, entries=round(1 / (8 * 3 * G))))
    assert_blamed(case, formula=1)
    assert case.formula_is_exact is False
    assert "'scan' has 1 supersteps and 100,000,008 bytes by formula" in str(case)


def test_work_that_no_kernel_counts_is_not_blamed_on_the_formula_and_that_is_said(tmp_path):
    case = compared(tmp_path, predict(tmp_path, "flops = '1000 * n/p'"), kernel=None, slowness=2)
    assert_blamed(case, rates=-1 / 2)
    assert "'scan' has work that no kernel counts, so the rates' part" in str(case)


def test_time_outside_the_kernels_on_a_slow_machine_is_blamed_on_the_rates(tmp_path):
    prediction = predict(tmp_path, "kernels = { scan = { rows = 'n/p' }, sort = { rows = 'n/p' } }")
    prediction.borrowed.append(KernelRate(TIMED, "cpu", 1, 1, 0.0, {TIMED: 1.0}))
    work = [Work("scan", rows=parse("n/p")), Work(TIMED, seconds=parse("n/p/1000000"))]
    prediction.formulas["gathered"] = to_json(Superstep("scan", work, allgather(ENTRIES, 8)))

    _, trace = load_run(save_run(tmp_path / "run", slowness=4))
    for totals in trace.by_label()["scan"]:
        totals.kernels["scan"].seconds /= 2
    trace.save(tmp_path / "run" / "trace.json")
    (case,) = bspmine.compare(prediction, tmp_path / "run").cases
    assert_blamed(case, rates=-1 / 2)
    assert case.miscounts == []


@pytest.mark.parametrize("strategy", EXCHANGES)
def test_a_trace_alone_is_compared_with_the_strategy_that_has_its_exchanges(tmp_path, strategy):
    trace = save_run(tmp_path / "run", slowness=2, strategy=strategy) / "trace.json"
    prediction = predict(tmp_path)
    (case,) = bspmine.compare(prediction, trace).cases
    assert (case.estimate.strategy, case.formula_is_exact, case.memory_error) == (strategy, True, None)
    assert_blamed(case, rates=-1 / 2)

    prediction.formulas["twin"] = prediction.formulas[strategy]
    with pytest.raises(bspmine.InputError, match=f"fit the strategies '{strategy}' and 'twin' equally well"):
        bspmine.compare(prediction, trace)
    with pytest.raises(bspmine.InputError, match="a trace alone does not say what its job was"):
        bspmine.compare(STORED / "plan", trace)


def test_peak_memory_is_set_beside_the_prediction(tmp_path):
    prediction = bspmine.load(STORED / "plan")
    run, trace = load_run(STORED / "run")
    estimate = prediction.find(run.configuration)
    estimate.peak_memory_bytes = 150 * 2**20
    trace.save(tmp_path / "trace.json")

    def case_on(transport):
        replace(run, peak_memory_bytes=200 * 2**20, provenance={"transport": transport}).save(tmp_path / "run.json")
        return bspmine.compare(prediction, tmp_path).cases[0]

    case = case_on("mpi")
    assert case.memory_error == -0.25
    assert "memory a rank predicted 150.0 MiB, measured 200.0 MiB (-25%)" in str(case)
    for text in texts_of_report(prediction, [case]):
        assert "The peak memory of the largest rank." in text
        assert "200.0 MiB" in text
    assert case_on("threads").memory_error is None  # That peak is of all ranks together.


def ranked(folder, slowness_by_ranks):
    """Compare runs on so many ranks. More ranks are predicted to be quicker, and 4 are recommended."""
    prediction = predict(folder, ranks=[1, 2, 4])
    assert (prediction.best.strategy, prediction.best.ranks) == ("summed", 4)
    runs = [
        save_run(folder / f"run-{number}", (ROWS / ranks,) * ranks, slowness, strategy="summed")
        for number, (ranks, slowness) in enumerate(slowness_by_ranks)
    ]
    return bspmine.compare(prediction, *runs)


def test_a_ranking_that_held_costs_nothing(tmp_path):
    comparison = ranked(tmp_path, [(1, 1), (2, 1.5), (4, 2)])
    assert (comparison.ranking.held, comparison.ranking.regret) == (True, 0)
    assert [run.estimate.ranks for run in comparison.ranking.runs] == [4, 2, 1]
    assert "The recommended one, the 'summed' strategy on 4 ranks (2 s), was the quickest." in str(comparison)


def test_a_ranking_that_failed_says_what_the_recommendation_cost(tmp_path):
    comparison = ranked(tmp_path, [(1, 1), (2, 1), (4, 3)])
    ranking = comparison.ranking
    assert (ranking.held, ranking.regret) == (False, pytest.approx(0.5, abs=1e-3))
    assert [(slower.estimate.ranks, quicker.estimate.ranks) for slower, quicker in ranking.swapped] == [(4, 2)]
    for text in (str(comparison), *texts_of_report(comparison.prediction, comparison.cases)):
        assert "did not hold in 1 of 3 pairs" in text
        assert "took 50% longer than the quickest" in text.replace("\\%", "%")
        assert "for 300% of its core-hours" in text.replace("\\%", "%")


def test_a_tie_or_one_slow_repeat_breaks_no_ranking(tmp_path):
    assert ranked(tmp_path, [(2, 1), (4, 2.08)]).ranking.held
    assert ranked(tmp_path, [(2, 1), (4, 1), (4, 9), (4, 1)]).ranking.held


def test_a_ranking_needs_two_configurations_and_a_regret_the_recommended_one(tmp_path):
    assert ranked(tmp_path, [(4, 1), (4, 2)]).ranking is None
    ranking = ranked(tmp_path, [(1, 1), (2, 1)]).ranking
    assert (ranking.regret, "The recommended one was not run" in str(ranking)) == (None, True)
