"""A plug-in with only its strategies is predicted from dry runs. Its predictions are held to larger simulated runs."""

import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import bspmine
from bspmine.algorithms import find_family
from costmodel.records import load_run
from tests.support import command, python, refusal, succeeds

pytestmark = pytest.mark.slow

TABLE = "t.npy", "--target", "last"
MACHINE = "--machine", "workstation"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The tests work in a folder with the plug-ins and a table. Their dry runs are short, and are timed only once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bspmine.algorithms.inferred.trials.RUN_SECONDS", 0.02)
    monkeypatch.setattr("bspmine.algorithms.inferred.trials.SECONDS_TO_REPEAT", 0)
    shutil.copy(Path(__file__).with_name("own.py"), tmp_path)
    table = np.random.default_rng(0).normal(size=(6400, 5))
    table[:, -1] = table[:, 0] > table[:, 1]
    np.save("t.npy", table)
    return tmp_path


def predicted(name, data="t.npy", **options):
    reading = {"target": "last"} if data == "t.npy" else {}
    return bspmine.predict(f"own.py:{name}", data, machine="infiniband", **reading, **options)


def simulated(plan, name, strategy, ranks, *data):
    """Return the comparison of a prediction with a simulation of its job."""
    words = f"own.py:{name}", *(data or TABLE), "--strategy", strategy, "-n", ranks, "--machine", "infiniband"
    succeeds(command("simulate", *words, "--repeats", 1, "--out", strategy))
    (case,) = bspmine.compare(plan, strategy).cases
    return case


def declare(arguments):
    with open("own.py", "a") as file:
        file.write(f"\nedited = bspmine.Algorithm({arguments})\n")


def test_code_without_kernels_is_timed_and_its_loop_and_its_square_are_told_apart(monkeypatch):
    find_family("own.py:by_script")
    clock = sys.modules["bspmine_own_own"].clock
    for name in ("thread_time", "perf_counter"):
        monkeypatch.setattr(f"bspmine.runtime.simulation.usage.{name}", lambda: clock[0])
    monkeypatch.setattr("bspmine.algorithms.inferred.trials.RUN_SECONDS", 0.3)
    monkeypatch.setattr("bspmine.algorithms.inferred.trials.SECONDS_TO_REPEAT", np.inf)
    for rows in (20_000, 10**7):
        plan = predicted("by_script", rows=rows, ranks=[1, 256])
        for estimate in plan.predictions:
            seconds = (1e-6 + 5000 * 1e-8 + 1e-9 * rows) * rows / estimate.ranks
            noise = 1 + plan.rates.load_figure("imbalance", estimate.ranks)
            assert estimate.terms.w == pytest.approx(noise * seconds, rel=0.2)
            assert estimate.supersteps == 5000


@pytest.mark.parametrize("strategy", ["ring", "gathered"])
def test_quadratic_work_and_its_traffic_hold_on_more_ranks(strategy):
    np.save("t.npy", np.tile(np.load("t.npy"), (3, 1)))
    plan = predicted("counted_pairs", strategy=strategy, ranks=32)
    case = simulated(plan, "counted_pairs", strategy, 32)
    steps = tomllib.loads(plan.sketch)["strategies"][strategy]["steps"]
    pairs = {step["kernels"]["count_close_pairs"]["pairs"] for step in steps if "kernels" in step}
    assert pairs == {"n**2/p**2" if strategy == "ring" else "n**2/p"}
    assert (case.estimate.supersteps, case.estimate.h_bytes) == (case.run.supersteps, case.run.h_bytes)
    assert case.miscounts == []


def test_memory_is_the_rows_and_what_the_program_allocates():
    Path("own.py").write_text(
        "import bspmine, numpy as np\n"
        "def hold(world, share, options):\n"
        "    labels, squares = np.ones(share.rows, np.int64), share.x**2\n"
        "    return {}\n"
        "edited = bspmine.Algorithm(strategies={'hold': hold})"
    )
    small, large = (predicted("edited", rows=rows, ranks=64).best.peak_memory_bytes for rows in (10**8, 2 * 10**8))
    table, share, squares, labels = 40 / 64, 40 / 64, 32 / 64, 8
    assert large - small == pytest.approx(10**8 * (table + share + squares + labels), rel=0.03)


def test_baskets():
    random = np.random.default_rng(0)
    baskets = [" ".join(map(str, random.choice(50, 4, replace=False))) for _ in range(3000)]
    Path("b.dat").write_text("\n".join(baskets) + "\n")
    plan = predicted("baskets", "b.dat", ranks=20)
    assert 'kernels = { count_each_item = { items = "4*n/p" } }' in plan.sketch
    for strategy in ("frequent", "by hand"):
        case = simulated(plan, "baskets", strategy, 20, "b.dat")
        assert (case.formula_is_exact, case.estimate.h_bytes) == (True, case.run.h_bytes)


def test_a_loop_that_converges_is_predicted_by_the_iteration():
    plan = predicted("converging", ranks=32)
    assert "The supersteps of 'iteration {i}' differed between the dry runs." in plan.remarks
    case = simulated(plan, "converging", "converge", 32)
    assert case.run.counts["T_converge_iteration_i"] == case.run.supersteps
    assert case.with_true_counts["iteration {i}"].h_bytes == case.run.h_bytes
    assert case.estimate.supersteps == pytest.approx(case.run.supersteps, rel=0.5)


def test_a_limit_that_only_the_smallest_samples_reach_is_not_taken_for_the_length_of_the_loop():
    loop = "range(options.limit if share.rows < 200 else 7)"
    program = f"lambda world, share, options: {{'x': [world.allreduce(1, label='step') for _ in {loop}]}}"
    declare(f"strategies={{'capped': {program}}}, options={{'limit': 600}}")
    assert predicted("edited", ranks=2).best.supersteps == 7


def test_groups_have_their_own_sizes_and_run_side_by_side():
    plan = predicted("groups", ranks=[2, 64])
    assert [(each.strategy, each.ranks) for each in plan.predictions if each.problem] == [("grid", 2)]
    assert "grid: a dry run on 2 ranks" in plan.warnings[0]
    for strategy, supersteps in (("grid", 7), ("halves", 9)):
        case = simulated(plan, "groups", strategy, 64)
        assert case.estimate.supersteps == case.run.supersteps == supersteps
        if strategy == "grid":
            assert case.estimate.h_bytes == case.run.h_bytes


def test_the_written_sketch_predicts_the_same_and_can_be_edited_and_passed_back():
    printed = succeeds(command("predict", "own.py:loop", *TABLE, "--ranks", "1,8", *MACHINE, "--out", "plan"))
    assert "plan/sketch.toml has the formulas" in printed
    inferred = bspmine.load("plan")
    sketched = bspmine.predict("sketch", "plan/sketch.toml", ranks=[1, 8], machine="workstation")
    for by_code, by_sketch in zip(inferred.predictions, sketched.predictions, strict=True):
        assert (by_sketch.supersteps, by_sketch.h_bytes) == (by_code.supersteps, by_code.h_bytes)
        assert by_sketch.seconds.algorithm == pytest.approx(by_code.seconds.algorithm)

    edited = inferred.sketch + '\n[[strategies.descend.steps]]\nseconds = "1 ms * n/p"\n'
    Path("plan/sketch.toml").write_text(edited)
    assert "would be replaced" in refusal(command("predict", "own.py:loop", *TABLE, *MACHINE, "--out", "plan"))
    declare('strategies={"descend": descend}, options={"steps": 300}, sketch="plan/sketch.toml"')
    again = bspmine.predict("own.py:edited", "t.npy", target="last", ranks=1, machine="workstation")
    noise = 1 + again.rates.load_figure("imbalance", 1)
    assert again.best.seconds.algorithm == pytest.approx(inferred.predictions[0].seconds.algorithm + 6.4 * noise)
    assert (again.sketch, [warning for warning in again.warnings if "trace" in warning]) == (None, [])

    longer = predicted("edited", rows=10**6, steps=40, ranks=2).best
    assert (longer.supersteps, longer.counts["n"]) == (40, 10**6)
    assert "trace" not in command("run", "own.py:edited", *TABLE, "--steps=7", "--out=run").stderr
    assert load_run("run")[0].counts["steps"] == 7


def test_a_sketch_with_kernels_and_ragged_exchanges_goes_round_too():
    plan = predicted("counted_pairs", ranks=4, out="plan")
    sketched = bspmine.predict("sketch", "plan/sketch.toml", ranks=4, machine="infiniband")
    declare('strategies={"ring": ring_of(count_close_pairs), "gathered": gathered}, sketch="plan/sketch.toml"')
    again = predicted("edited", ranks=4)
    for other in (sketched, again):
        seconds = [estimate.seconds.algorithm for estimate in other.predictions]
        assert seconds == pytest.approx([estimate.seconds.algorithm for estimate in plan.predictions])
        assert other.warnings == plan.warnings


@pytest.mark.parametrize(
    ("steps", "inferred_keys"),
    [
        (
            '{ label = "rows", collective = "allgather", size = "ceil(N/p)", item = 32 },'
            '{ label = "pairs", collective = "allreduce", size = 1, item = 8 }',
            {"rows": {"seconds"}, "pairs": {"kernels", "seconds"}, "finish": {"seconds"}},
        ),
        (
            '{ label = "pairs", kernels = { count_close_pairs = { pairs = "N*N/p" } }, collective = "allreduce",'
            " size = 1, item = 8 }",
            {"rows": {"seconds", "collective", "size", "approximate"}},
        ),
    ],
    ids=["only exchanges", "a label is left out"],
)
def test_what_a_sketch_leaves_out_is_inferred(steps, inferred_keys):
    Path("own.toml").write_text(f"parameters = {{ N = 1 }}\n[strategies.gathered]\nsteps = [{steps}]")
    declare('strategies={"gathered": gathered}, sketch="own.toml", counts=lambda share, *_: {"N": share.rows}')
    plan = predicted("edited", ranks=32)
    assert [warning for warning in plan.warnings if "trace" in warning] == []
    written = tomllib.loads(plan.sketch)
    added = written["strategies"]["gathered"]["steps"][steps.count("label") :]
    assert {step["label"]: step.keys() - {"label"} for step in added} == inferred_keys
    assert written["parameters"]["N"] == 6400
    case = simulated(plan, "edited", "gathered", 32)
    assert (case.formula_is_exact, case.estimate.h_bytes, case.miscounts) == (True, case.run.h_bytes, [])


def test_a_program_that_works_only_alone_is_ruled_out_on_more_ranks():
    declare('strategies={"alone": lambda world, share, options: {"x": [1][world.size - 1]}}')
    alone, together = predicted("edited", ranks=[1, 8]).predictions
    assert (alone.problem, "raised IndexError" in together.problem) == (None, True)


def test_a_program_that_always_fails_shows_its_own_error():
    declare('strategies={"broken": lambda world, share, options: 1 / 0}')
    with pytest.raises(ZeroDivisionError):
        predicted("edited")


def test_a_run_without_a_sketch_loads_no_sympy():
    finished = python("-X", "importtime", "-m", "bspmine", "run", "own.py:loop", *TABLE, "--steps=2", "--out=run")
    assert (finished.returncode, "numpy" in finished.stderr, "sympy" in finished.stderr) == (0, True, False)


def test_counts_need_a_sketch():
    declare('strategies={"descend": descend}, counts=lambda *_: {}')
    assert "give it a `sketch`, or neither" in refusal(command("run", "own.py:edited", *TABLE, "--out", "run"))
