"""An algorithm from outside the package: from a sketch, to code, to a comparison."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bspmine
from tests.support import ROOT, command, record, refusal, succeeds

JOB = "logistic.py:logistic", "t.csv", "--target", "y", "--steps", 300, "--rate", 3


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples" / "logistic", tmp_path, dirs_exist_ok=True)
    x = np.random.default_rng(0).normal(size=(500, 4)).round(3)
    table = np.column_stack([x[:, :3], x @ [1, -1, 0, 2] > 0.5])
    np.savetxt(tmp_path / "t.csv", table, "%g", ",", header="a,b,c,y", comments="")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic.py:logistic", "logistic.py:by_formula"])
def test_from_a_sketch_to_a_comparison(folder, name):
    job = name, *JOB[1:]
    where = "--ranks", "1,2", "--machine", "workstation"
    sizes = "--param", "n=500", "--param", "m=3", "--param", "T=300"
    succeeds(command("predict", "sketch", "logistic.toml", *sizes, *where, "--out", "sketched", cwd=folder))
    assert "does not give its trace" not in succeeds(command("predict", *job, *where, "--out", "plan", cwd=folder))
    assert (folder / "plan" / "sketch.toml").exists() == (name == JOB[0])
    assert "gradient" in {rate.kernel for rate in bspmine.load(folder / "plan").borrowed}
    succeeds(command("run", *job, "--strategy", "exchanged", "-n", 2, "--out", "run", cwd=folder))
    assert f"run {name} t.csv" in succeeds(command("job", *job, "--prediction", "plan", "--out", "x", cwd=folder))

    (folder / "logistic.py").write_text("raise SystemExit('loading a run must not run this')")
    for plan in ("sketched", "plan"):
        (case,) = bspmine.compare(folder / plan, folder / "run").cases
        assert (case.formula_is_exact, case.estimate.h_bytes) == (True, case.run.h_bytes)
    table = np.loadtxt(folder / "t.csv", delimiter=",", skiprows=1)
    expected = LogisticRegression(C=1e9, tol=1e-9).fit(table[:, :3], table[:, 3])
    assert bspmine.load(folder / "run")["weights"] == pytest.approx(expected.coef_[0], abs=1e-4)
    assert "name its code with --algorithm" in refusal(command("apply", "run", "t.csv", "--out", "a.csv", cwd=folder))


@pytest.mark.slow
def test_a_formula_that_is_not_the_code_s_is_caught_by_the_pilot_and_by_a_run(folder):
    (folder / "measured.toml").write_text((folder / "measured.toml").read_text().replace('"m + 1"', '"2*m"', 1))
    job = "logistic.py:by_formula", *JOB[1:]
    words = "at p = 2, summed does not give its trace: 'gradient' has 300 supersteps and 14,400 bytes by formula"
    assert words in succeeds(command("predict", *job, "--machine", "workstation", "--out", "plan", cwd=folder))
    assert words in command("run", *job, "-n", 2, "--transport", "threads", "--out", "run", cwd=folder).stderr


@pytest.mark.slow
def test_an_option_that_is_turned_off_stays_off_in_the_script_and_the_file_runs_once(folder):
    source = (folder / "logistic.py").read_text().replace("options={", 'options={"warm": True, ')
    (folder / "logistic.py").write_text(source + "print('# loaded')")
    script = succeeds(command("job", *JOB, "--no-warm", "--ranks", 1, "--machine", "workstation", cwd=folder))
    assert (" --no-warm " in script, script.count("# loaded")) == (True, 1)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.py:x", "no such file"), ("logistic.py:x", "choose from logistic")]
)
def test_a_wrong_name(folder, name, cause):
    assert cause in refusal(command("run", name, "t.csv", "--out", "run", cwd=folder))


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 3])
def test_apply_writes_the_columns_of_the_plug_in(folder, ranks):
    succeeds(command("run", *JOB, "--out", "run", cwd=folder))
    new = pd.read_csv(folder / "t.csv").head(2).assign(id=["x", "=y"])[["c", "id", "a", "b"]]
    new.to_csv(folder / "new.csv", index=False)
    how = "--algorithm", JOB[0], "--keep", "id", "-n", ranks
    succeeds(command("apply", "run", "new.csv", *how, "--out", "p.csv", cwd=folder))

    model = bspmine.load(folder / "run")
    expected = expit(new[["a", "b", "c"]].to_numpy() @ model["weights"] + model["intercept"])
    written = pd.read_csv(folder / "p.csv")
    assert written["id"].tolist() == ["x", "'=y"]
    assert written["probability"].tolist() == pytest.approx(expected)
    assert written["prediction"].tolist() == (expected > 0.5).astype(int).tolist()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    apply=apply,\n", "", "has no `apply`"),
        ('"probability": probability}', '"probability": probability[:1]}', "return a number or a text for each row"),
        ("logistic = bspmine", "other = logistic = bspmine", "not of logistic.py:other"),
    ],
)
def test_apply_refuses(folder, old, new, cause):
    succeeds(command("run", *JOB, "--out", "run", cwd=folder))
    (folder / "logistic.py").write_text((folder / "logistic.py").read_text().replace(old, new))
    name = "logistic.py:other" if "other" in new else JOB[0]
    assert cause in refusal(command("apply", "run", "t.csv", "--algorithm", name, "--out", "p.csv", cwd=folder))
    assert not (folder / "p.csv").exists()


@pytest.mark.slow
def test_rows_that_do_not_fit_are_streamed_in_blocks(folder):
    table = np.random.default_rng(1).normal(size=(1_500_000, 21))
    table[:, -1] = table[:, 0] > table[:, 1]
    np.save(folder / "big.npy", table)
    job = "run", JOB[0], "big.npy", "--target", "last", "--steps", 3
    succeeds(command(*job, "--out", "free", cwd=folder))
    succeeds(command(*job, "--memory", "256M", "--out", "held", cwd=folder))
    assert record(folder / "held")["peak_memory_bytes"] < 256 * 2**20 < record(folder / "free")["peak_memory_bytes"]
    assert bspmine.load(folder / "held")["weights"] == pytest.approx(bspmine.load(folder / "free")["weights"])

    (folder / "logistic.py").write_text((folder / "logistic.py").read_text().replace("share.blocks()", "[share]"))
    assert "loop over share.blocks()" in refusal(command(*job, "--memory", "256M", "--out", "whole", cwd=folder))


@pytest.mark.parametrize("name", ["rows", "memory", "target", "partition"])
def test_an_option_may_not_take_the_name_of_a_flag(folder, name):
    source = (folder / "logistic.py").read_text()
    (folder / "logistic.py").write_text(source.replace("options={", f'options={{"{name}": 1, '))
    assert f"have an option '{name}' already" in refusal(command("run", *JOB, "--out", "run", cwd=folder))


BASKET_PLUGIN = """
import numpy as np
import bspmine

def count(world, share, options):
    counts = np.zeros(len(share.names), int)
    for block in share.blocks():
        counts += np.bincount(block.items, minlength=len(counts))
    return {"counts": world.allreduce(counts, label="counts"), "names": np.array(share.names)}

def rarest(result, share):
    count_of = dict(zip(result["names"], result["counts"]))
    baskets = np.split(np.array(share.names)[share.items], share.offsets[1:-1])
    return {"rarest": [min(basket, key=count_of.get) for basket in baskets]}

items = bspmine.Algorithm(
    sketch="items.toml",
    strategies={"count": count},
    counts=lambda share, options, result: {"m": len(share.names)},
    options={"identity": 1},
    data="baskets",
    apply=rarest,
)
"""
BASKET_SKETCH = """
[parameters]
m = 10
[strategies.count]
steps = [{ label = "counts", collective = "allreduce", size = "m", item = "8 bytes" }]
"""


def test_a_plug_in_for_baskets(tmp_path):
    (tmp_path / "items.py").write_text(BASKET_PLUGIN)
    (tmp_path / "items.toml").write_text(BASKET_SKETCH)
    (tmp_path / "b.dat").write_text("1 2 3\n1 2\n1\n")
    on_ranks = "-n", 2, "--transport", "threads"
    succeeds(command("predict", "items.py:items", "b.dat", "--machine", "workstation", "--out", "plan", cwd=tmp_path))
    succeeds(command("run", "items.py:items", "b.dat", *on_ranks, "--out", "run", cwd=tmp_path))
    succeeds(command("apply", "run", "b.dat", "--algorithm", "items.py:items", *on_ranks, "--out", "p", cwd=tmp_path))
    assert (tmp_path / "p").read_text().split() == ["rarest", "3", "2", "1"]
