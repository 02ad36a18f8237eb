"""The report in a real browser, and in the forms for a paper."""

import html
import itertools
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from matplotlib.figure import Figure

import bspmine
from costmodel.collectives import allgather, allreduce
from costmodel.expressions import parse
from costmodel.program import Sequence, Superstep, Work
from costmodel.program_json import to_json
from costmodel.report.blocks import ReportSection, ReportTable
from costmodel.report.charts import log_axis
from costmodel.report.formulas import Subject, formulas_section
from costmodel.report.markup import markdown
from costmodel.report.pages import page
from costmodel.report.tex import latex_tables
from costmodel.traced import ByRanks, TracedLabel
from costmodel.words import duration, number
from tests.support import STORED, need

NAME = r"<img src=x onerror=alert(1)> a|b $c_{ 50% \input{x}"
PROBE = """<script>addEventListener("load", () => document.body.textContent = JSON.stringify({
  first: document.querySelector("h1 + p").textContent,
  images: [...document.images].map(image => image.naturalWidth > 0),
  stacked: [...document.querySelectorAll("details[open] mfrac")].map(
    ({children: [above, below]}) => above.getBoundingClientRect().bottom <= below.getBoundingClientRect().top),
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  fetched: performance.getEntriesByType("resource").length,
}))</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "s.toml").write_text(
        f"title = '{NAME}'\nparameters = {{ n = 1e9 }}\n[strategies.'{NAME}']\nmemory = 'n * 99/p'\n"
        f"steps = [{{ label = '{NAME}', flops = 'n**2/p', collective = 'allgather', size = 'n' }}]\n"
        "[strategies.plain]\nsteps = [{ flops = '3*n**2/p' }]"
    )
    options = {"params": {"n": [1e9, 1e7]}, "deadline": "900h", "figures": "pdf"}
    bspmine.predict("sketch", folder / "s.toml", machine="ethernet", ranks=[1, 32, 1024], out=folder, **options)
    return folder


@pytest.mark.slow
def test_in_a_narrow_browser(folder, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    need(browser, "Chromium")
    page = tmp_path / "page.html"
    page.write_text((folder / "report.html").read_text() + PROBE)
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path}", "--window-size=500,900", "--dump-dom"]
    flags += [f"--disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    dom = subprocess.run([browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))
    assert seen["first"].startswith(f"At n = 1e9, run the '{NAME}' strategy on 1 node, with 32 ranks: about")
    assert (seen["images"], set(seen["stacked"]), seen["overflow"], seen["fetched"]) == ([True] * 4, {True}, 0, 0)


def test_the_forms_for_a_paper_keep_text_as_text(folder):
    markdown, tex = ((folder / name).read_text() for name in ("report.md", "tables.tex"))
    assert r"\<img src=x onerror=alert(1)\> a\|b \$c\_{" in markdown
    for name in re.findall(r"\]\((figures/.*)\.svg\)", markdown):
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in (folder / f"{name}.svg").read_text()
    assert r"a$|$b \$c\_\{ 50\% \textbackslash{}input\{x\}" in tex
    assert (tex.isascii(), r"\input" in tex, len(list((folder / "figures").iterdir()))) == (True, False, 8)
    labels = re.findall(r"\\label\{(.*)\}", tex)
    captions = re.findall(r"\\caption\{(.*)\}", tex)
    assert len(set(labels)) == len(captions) == tex.count(r"\begin{table}") > 5
    assert all("the nominal machine `ethernet'" in caption for caption in captions)


def typeset(folder, options=""):
    """Return what pdfLaTeX complains of when it sets tables.tex in an article."""
    (folder / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx}}"
        r"\begin{document}\input{tables}\end{document}"
    )
    finished = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=folder, capture_output=True)
    log = (folder / "paper.log").read_text(errors="replace")
    assert finished.returncode == 0, log
    return re.findall(r"^(?:Overfull.*|.*too large.*|.*multiply defined.*)$", log, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is too large to require")
def test_the_tables_fit_an_article_s_page(folder, tmp_path):
    assert typeset(folder) == []
    stored = STORED / "compared" / "mlp"
    run = shutil.copytree(stored / "run", tmp_path / ("Übung_試験" + "x" * 80))
    bspmine.compare(stored / "plan", run, out=tmp_path)
    assert typeset(tmp_path) == []
    (tmp_path / "tables.tex").write_text(latex_tables(inferred_formulas(2, STATED)))
    assert typeset(tmp_path) == []


def inferred_formulas(ranks, stated):
    """Return the formulas' section of a prediction whose program was inferred for three ranges of ranks."""
    prediction = bspmine.load(STORED / "plan")
    estimate = replace(prediction.best, ranks=ranks)
    work = [Work("count_items", items=parse("722343*n*s/1000000 + 1234568"))]
    ragged = TracedLabel("ragged", work, allgather(parse("n/(3*p)"), 4), parse("501/100"), parse("1 + log2(p)/81"))
    alone = TracedLabel("alone", work)
    program = ByRanks((1, Sequence(alone, stated)), (2, Sequence(ragged, stated)), (64, Sequence(alone, stated)))
    prediction.formulas = {estimate.strategy: to_json(program)}
    prediction.stated = {estimate.strategy: to_json(stated)}
    prediction.printed = {estimate.strategy: ("T", "N*m/P")}
    return ReportSection("Title", [formulas_section(prediction, [Subject(estimate, {"value": estimate.counts})])])


STATED = Superstep("totals", [], allreduce(parse("n"), 4))


def test_what_is_stated_comes_first_and_what_was_inferred_has_three_digits():
    report = inferred_formulas(2, STATED)
    for text in (page(report), markdown(report, {}), latex_tables(report)):
        parts = ["stated supersteps", "In the paper", "totals", "meaning", "as inferred for 2 to 63 ranks", "ragged"]
        places = [text.index(part) for part in parts]
        assert places == sorted(places)
        inferred = text[places[-1] :]
        assert all(number in inferred for number in ("0.722", "1.23", "5.01", "0.0123", "imbalance", "allgather"))
        assert not re.search("7223|12345|alone", inferred)
    assert "<details><summary>count-distribution, as inferred" in page(report)
    assert r"count\_items items $0.722 n s + 1.23 \cdot 10^{6}$" in markdown(report, {})


@pytest.mark.parametrize(("ranks", "words"), [(1, "1 rank"), (100, "64 or more ranks")])
def test_only_the_range_of_ranks_that_matters_is_shown_even_if_nothing_is_stated(ranks, words):
    text = markdown(inferred_formulas(ranks, Sequence()), {})
    assert f"as inferred for {words}\n" in text
    assert ("alone" in text, "ragged" in text, "stated supersteps" in text) == (True, False, False)


def test_a_wide_and_long_table_is_cut_up_and_loses_no_cell():
    rows = [[f"row{row}", *(f"r{row}c{column}." for column in range(20))] for row in range(100)]
    table = ReportTable("wide", "Wide.", ["name", *(f"column {column}" for column in range(20))], rows)
    tex = latex_tables(ReportSection("Title", [table], caveat="Extrapolated."))
    assert sorted(re.findall(r"r\d+c\d+\.", tex)) == sorted(cell for row in rows for cell in row[1:])
    floats = re.findall(r"\\begin\{table\}.*?\\end\{table\}", tex, re.DOTALL)
    assert all(r"\caption{Wide. Extrapolated.}" in text for text in floats)
    assert max(len(re.findall(r"^row", text, re.MULTILINE)) for text in floats) <= 40
    assert max(len(line.replace(" & ", "  ")) for line in tex.splitlines() if line.startswith("row")) <= 105


@pytest.mark.parametrize("tick_text", [duration, number])
def test_a_logarithmic_axis_always_has_several_different_labels(tick_text):
    axes = Figure().subplots()
    for low, ratio in itertools.product([3e-7, 0.0123, 0.98, 47, 5000, 4e5, 1e13], [1.001, 1.3, 2.2, 9, 150, 1e9]):
        axes.set_ylim(low, low * ratio)
        log_axis(axes, "y", tick_text)
        bottom, top = axes.get_ylim()
        labels = [tick_text(tick) for tick in axes.get_yticks() if bottom <= tick <= top]
        assert 3 <= len(set(labels)) == len(labels) <= 9, (low, ratio, labels)
