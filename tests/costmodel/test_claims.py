"""Every sentence that a prediction generates, read back and checked against the table of all its estimates.

The predictions are of seeded random sketches. The checks see only the report's text, as a reader does, and so allow for
its rounding. A sentence that no check knows fails the test.
"""

import functools
import math
import random
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import bspmine
from costmodel import advice
from costmodel.comparison import compare_run
from costmodel.prediction_record import Variant
from costmodel.profile import ExchangeRate
from costmodel.program_json import from_json, to_json
from costmodel.report.blocks import Paragraph, ReportSection, ReportTable
from costmodel.report.comparison_report import comparison_report
from costmodel.report.prediction_report import prediction_report
from tests.costmodel.machines import LATENCY, G, textbook
from tests.support import STORED

SEEDS = range(40)
ROUNDING = 1.011
"""Two figures of three digits may be this far from their true ratio."""
UNITS = {"µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86400, "ns": 1e-9}
UNITS |= {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
QUANTITY = r"[\d,.e+-]+ (?:µs|ms|s|min|h|days)"


def value(text):
    figure, _, unit = text.rstrip("*%").replace(",", "").replace("−", "-").partition(" ")
    return float(figure) * UNITS.get(unit, 1) / (100 if text.endswith("%") else 1)


def random_request(seed):
    """Return a sketch's text and the options of its prediction."""
    rng = random.Random(seed)
    lines = [f"parameters = {{ n = {10 ** rng.uniform(7, 11):.0f}, m = {10 ** rng.uniform(1, 6):.0f} }}"]
    for name in "abc"[: rng.randint(1, 3)]:
        collective = rng.choice(["allreduce", "allgather", "alltoall", "broadcast"])
        flops = f"{rng.uniform(10, 300):.0f}*n/p + {rng.choice([0, 0, 0.01, 1])}*n"
        memory = rng.choice(["n*8/p", "n*300/p", "n*300/p", "n*2 + n*50/p", "n*400", "n*3e4/p"])
        step = (
            f'label = "x", repeat = {rng.choice([1, 50])}, flops = "{flops}", collective = "{collective}", size = "m"'
        )
        lines += [f"[strategies.{name}]", f'memory = "{memory}"', 'read = "n/p"', f"steps = [{{ {step} }}]"]
    options = {"machine": rng.choice(["workstation", "ethernet", "infiniband", textbook(64)])}
    if rng.random() < 0.5:
        options["ranks"] = rng.sample([1, 2, 3, 8, 16, 50, 64, 101, 128, 512, 1024], rng.randint(1, 6))
    if rng.random() < 0.4:
        options["deadline"] = 10 ** rng.uniform(-1, 4)
    return "\n".join(lines), options


def predict(text, **options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.toml").write_text(text)
        return bspmine.predict("sketch", Path(folder, "s.toml"), **options)


def blocks_of(section):
    for block in section.blocks:
        yield from blocks_of(block) if isinstance(block, ReportSection) else [block]


def tables_of(report):
    """Return each table by its name, as a list of rows that are keyed by the header."""
    tables = [block for block in blocks_of(report) if isinstance(block, ReportTable)]
    return {table.name: [dict(zip(table.header, row, strict=True)) for row in table.rows] for table in tables}


@dataclass
class Row:
    """A row of the table of every estimate."""

    cells: dict
    node_cores: int

    def __post_init__(self):
        cells = self.cells
        self.strategy = cells["strategy"].split()[0]
        self.fits = "ruled out" not in cells["strategy"]
        self.nodes = value(cells["nodes"])
        per_node, _, in_all = cells["ranks a node"].partition(" (")
        self.ranks = value(in_all.split()[0]) if in_all else self.nodes * value(per_node)
        self.threads = value(cells["threads"])
        self.size = self.ranks * self.threads if self.nodes == 1 else self.nodes * self.node_cores
        self.time = value(cells["time"])
        self.longest = value(cells["likely range"].split(" to ")[1])
        self.cost = value(cells.get("node-hours") or cells["core-hours"])
        self.memory = value(cells["memory a rank"])

    def is_on(self, allocation):
        """Whether the row has an allocation that is written as in a sentence."""
        nodes = re.match(r"([\d,]+) nodes", allocation)
        ranks, shared_by = re.search(r"([\d,]+) ranks?( a node)?", allocation).groups()
        threads = re.search(r"([\d,]+) thread", allocation)
        n_nodes = value(nodes[1]) if nodes else 1
        stated = (n_nodes, value(ranks) * (n_nodes if shared_by else 1), value(threads[1]) if threads else 1)
        return stated == (self.nodes, self.ranks, self.threads)


class Reader:
    """It reads one report. A method whose docstring is a pattern checks the sentences that match it."""

    def __init__(self, seed):
        self.text, self.options = random_request(seed)
        self.plan = predict(self.text, **self.options)
        self.report = prediction_report(self.plan)
        self.tables = tables_of(self.report)
        self.node_cores = self.plan.machine.node_cores
        self.rows = [Row(cells, self.node_cores) for cells in self.tables["estimates"]]
        self.fitting = [row for row in self.rows if row.fits]
        self.best = self.rows[self.plan.predictions.index(self.plan.best)]

    def sentences(self):
        """Yield the sentences that depend on the estimates. The others introduce or warn."""
        sections = [block for block in self.report.blocks if isinstance(block, ReportSection)]
        blocks = [block for block in self.report.blocks if isinstance(block, Paragraph)]
        for section in sections:
            if section.title in ("Memory", "Where strategies cross", "What matters most"):
                blocks += [block for block in section.blocks if isinstance(block, Paragraph)]
        for block in blocks:
            if block.style in ("lead", "plain"):
                yield from re.split(r"(?<=\.) (?=[A-Z])", block.text.removesuffix(" They cost the same at p ="))

    def check_all(self):
        """Check every sentence, and return the names of the checks that were used."""
        used = set()
        for sentence in self.sentences():
            matches = [(name, re.fullmatch(pattern, sentence)) for name, pattern in PATTERNS.items()]
            known = [(name, match) for name, match in matches if match]
            assert len(known) == 1, sentence
            ((name, match),) = known
            assert getattr(self, name)(*match.groups()), sentence
            used.add(name)
        return used

    def size(self, text):
        count, unit = text.split()
        return value(count) * (self.node_cores if unit.startswith("node") else 1)

    def of(self, strategy, rows):
        return [row for row in rows if row.strategy == strategy]

    def efficiency(self, row):
        by_nodes = "node-hours" in row.cells
        smallest = min(self.fitting, key=lambda other: (other.nodes if by_nodes else other.size, other.time))
        return smallest.cost / row.cost

    def claim_recommendation(self, strategy, allocation, time, interval, caveat, cost, unit):
        r"""Run the '(\w)' strategy on (.*): about (TIME) \((.*)\)(.*), for (\S+) (\w+-hours)\."""
        cells = self.best.cells
        expected = " on this nominal machine" if self.plan.machine.nominal else ""
        if cells["time"].endswith("*"):
            expected = ", which is extrapolated"
        stated = (strategy, time, interval, caveat, cost)
        in_table = (cells["strategy"], cells["time"].rstrip("*"), cells["likely range"], expected, cells[unit])
        return stated == in_table and self.best.is_on(allocation)

    def claim_quickest_efficient(self):
        r"""Of the allocations that were tried, it is the quickest that is at least 50% efficient\."""
        quicker = [row for row in self.fitting if row.time < self.best.time]
        return self.efficiency(self.best) * ROUNDING >= 0.5 and all(self.efficiency(row) < 0.51 for row in quicker)

    def claim_nearly_quickest(self):
        r"""Of the allocations that were tried, none that is at least 50% efficient saves over 5% of that\."""
        return all(self.efficiency(row) < 0.51 for row in self.fitting if row.time * ROUNDING < 0.95 * self.best.time)

    def claim_deadline_hint(self):
        r"""With --deadline, the cheapest that is in time is recommended instead\."""
        return "deadline" not in self.options

    def claim_cheapest_in_time(self, deadline):
        r"""It is the cheapest whose whole range of times is within the deadline of (TIME)\."""
        cheaper = [row for row in self.fitting if row.cost < self.best.cost]
        return self.best.longest <= value(deadline) * ROUNDING and all(
            row.longest * ROUNDING > value(deadline) for row in cheaper
        )

    def claim_none_in_time(self, deadline):
        r"""Of the allocations that were tried, none is sure to meet the deadline of (TIME)\."""
        return all(row.longest * ROUNDING > value(deadline) for row in self.fitting)

    def claim_largest(self, size):
        r"""The quickest has (\S+ \w+), and nothing larger was tried\."""
        least = min(row.time for row in self.fitting)
        largest = max(row.size for row in self.rows)
        return self.size(size) == largest and any(row.size == largest for row in self.fitting if row.time == least)

    def claim_rival(self, size, strategy, time):
        r"""On (\S+ \w+), the best other strategy is '(\w)', at (TIME)\."""
        rivals = [row for row in self.fitting if row.size == self.size(size) and row.strategy != self.best.strategy]
        least = min(row.time for row in rivals)
        own = min(row.time for row in self.of(strategy, rivals))
        return self.size(size) == self.best.size and value(time) == least == own

    def claim_fits_elsewhere(self, strategy, size, time, allocation):
        r"""The '(\w)' strategy would not finish on (\S+ \w+), and at best takes (TIME) on (.*)\."""
        rows = self.of(strategy, self.fitting)
        is_best = value(time) == min(row.time for row in rows)
        is_there = any(row.is_on(allocation) and row.time == value(time) for row in rows)
        return is_best and is_there and all(row.size != self.size(size) for row in rows)

    def claim_never_fits(self, strategy):
        r"""The '(\w)' strategy would not finish on any allocation that was tried\."""
        return self.of(strategy, self.rows) and not self.of(strategy, self.fitting)

    def claim_phases(self, terms):
        r"""The recommended run takes (.*)\."""
        return sum(map(value, re.findall(QUANTITY, terms))) == pytest.approx(self.best.time, rel=ROUNDING - 1)

    def claim_nothing_fits(self):
        r"""No strategy would finish on any allocation that was tried\."""
        return not self.fitting

    def claim_leanest(self, strategy, allocation):
        r"""A rank needs the least memory under the '(\w)' strategy on (.*), and there a rank needs .*"""
        least = min(row.memory for row in self.rows)
        return any(row.is_on(allocation) and row.memory == least for row in self.of(strategy, self.rows))

    def claim_more_memory(self):
        r"""For nodes with more memory, give --set memory=SIZE\."""
        return not predict(self.text, **self.options, set={"memory": "1000T"}).best.problem

    def saving_of_largest(self):
        largest = max(row.size for row in self.rows)
        on_smaller = min(row.memory for row in self.rows if row.size < largest)
        return 1 - min(row.memory for row in self.rows if row.size == largest) / on_smaller

    def claim_memory_falls(self):
        r"""A rank's memory still falls as the allocation grows, so a larger one may fit: see --max-nodes\."""
        return self.saving_of_largest() > 0.05

    def claim_memory_stays(self):
        r"""The largest allocation saves under 10% of a rank's memory on the smaller ones\."""
        return self.saving_of_largest() < 0.15

    def claim_all_fit(self):
        r"""Nothing is ruled out\."""
        return self.fitting == self.rows

    def claim_ruled_out(self, strategy, n_ruled_out, n_all):
        r"""'(\w)' is ruled out on (\d+) of its (\d+) allocations?\."""
        self.subject = self.of(strategy, self.rows)
        return (sum(not row.fits for row in self.subject), len(self.subject)) == (int(n_ruled_out), int(n_all))

    def claim_problem(self, allocation, needed, available):
        r"""On (.*), a rank needs (.*) of memory, and a node can give each (.*)\."""
        rows = [row for row in self.subject if row.is_on(allocation) and not row.fits]
        return rows and rows[0].memory == value(needed) >= value(available)

    def claim_smallest_fitting(self, allocation):
        r"""The smallest on which it fits is (.*)\."""
        rows = [row for row in self.subject if row.fits]
        return any(row.is_on(allocation) and row.size == min(other.size for other in rows) for row in rows)

    def claim_leaders(self, stretches):
        r"""The quickest strategy that fits, to within 2%, is (.*)\."""
        leader_of = {}
        for strategy, first, last in re.findall(r"'(\w)' (?:from|on) (\S+ \w+)(?: to (\S+ \w+))?", stretches):
            sizes = [row.size for row in self.fitting if self.size(first) <= row.size <= self.size(last or first)]
            leader_of |= dict.fromkeys(sizes, strategy)
        for row in self.fitting:
            leading = [other for other in self.of(leader_of[row.size], self.fitting) if other.size == row.size]
            if min(other.time for other in leading) > 1.02 * ROUNDING * row.time:
                return False
        return True

    def claim_crossing(self, ranks, after, before):
        r"""At (\S+) ranks(?:, with up to \d+ a node)?, the '(\w)' strategy overtakes the '(\w)' strategy\."""
        at = round(value(ranks))
        around = predict(self.text, machine=self.options["machine"], ranks=[at - 1, at], set={"memory": "1000T"})
        time = {(estimate.strategy, estimate.ranks): estimate.seconds.total for estimate in around.predictions}
        return time[before, at - 1] <= time[after, at - 1] and time[after, at] <= time[before, at]

    def claim_matters_most(self, name, change):
        r"""Doubling (.*) changes the time by (\S+), and no other doubling changes it more\."""
        changes = {row["doubled"]: value(row["time"]) for row in self.tables["sensitivity"]}
        return changes[name] == value(change) and abs(value(change)) == max(map(abs, changes.values()))


PATTERNS = {
    name: method.__doc__.replace("TIME", QUANTITY) for name, method in vars(Reader).items() if name.startswith("claim_")
}
read = functools.cache(Reader)


@pytest.mark.slow
def test_every_sentence_agrees_with_the_table():
    used = set().union(*(read(seed).check_all() for seed in SEEDS))
    assert used == PATTERNS.keys()


@pytest.mark.slow
def test_the_smaller_tables_agree_with_the_whole_one():
    for reader in map(read, SEEDS):
        assert ("allocations" in reader.tables) == ("strategies" in reader.tables) == bool(reader.fitting)
        for row in reader.fitting:
            assert value(row.cells["efficiency"]) == pytest.approx(reader.efficiency(row), rel=0.02, abs=0.006)
            held = row.nodes if "node-hours" in row.cells else row.size
            assert row.cost == pytest.approx(held * row.time / 3600, rel=ROUNDING - 1)
        for cells in reader.tables["parts"]:
            parts = list(cells)[list(cells).index("computing (w)") : list(cells).index("total")]
            assert sum(value(cells[part]) for part in parts) == pytest.approx(value(cells["total"]), rel=ROUNDING - 1)
        for cells in reader.tables.get("strategies", []):
            times = [row.time for row in reader.of(cells["strategy"][0], reader.fitting)]
            assert value(cells["time"]) == min(times) if times else "none fits" in cells["strategy"]
        if reader.fitting:
            chosen = {cells.pop(""): Row(cells, reader.node_cores) for cells in map(dict, reader.tables["allocations"])}
            assert chosen["recommended"] == reader.best
            assert chosen["cheapest"] in reader.fitting
            assert chosen["cheapest"].cost == min(row.cost for row in reader.fitting)
            assert chosen["quickest"] in reader.fitting
            assert chosen["quickest"].time == min(row.time for row in reader.fitting)


@pytest.mark.slow
def test_g_and_latency_give_the_recommended_run_s_times():
    for reader in map(read, SEEDS):
        terms = reader.plan.best.terms
        everything = reader.tables["supersteps"][-1]
        shown = [value(everything[name]) for name in ("computing (w)", "sending (h·g)", "synchronising (ℓ)")]
        assert shown == pytest.approx([terms.w, terms.hg, terms.latency], rel=ROUNDING - 1)
        for cells in reader.tables.get("exchanges", []):
            repeats = reader.plan.best.supersteps
            assert repeats * value(cells["latency (ℓ)"]) == pytest.approx(terms.latency, rel=ROUNDING - 1)
            assert reader.plan.best.h_bytes * value(cells["a byte (g)"]) == pytest.approx(terms.hg, rel=ROUNDING - 1)


@pytest.mark.slow
def test_the_size_that_the_ranks_need_agrees_with_the_estimates():
    n_checked = 0
    for reader in map(read, SEEDS):
        present = reader.plan.best.counts["n"]
        for cells in reader.tables.get("isoefficiency", []):
            rows = [row for row in reader.of(cells["strategy"], reader.rows) if row.threads == 1]
            packed = {row.ranks: row for row in rows if row.nodes == reader.plan.machine.nodes_for(row.ranks)}
            for heading, least in list(cells.items())[1:]:
                ranks = value(heading)
                if 1 in packed and ranks in packed:
                    efficiency = packed[1].time / (ranks * packed[ranks].time)
                    needed = {"none": math.inf, "any": 0}[least] if least.isalpha() else value(least)
                    assert needed < 1.15 * present if efficiency > 0.81 else needed > 0.9 * present or efficiency > 0.79
                    n_checked += 1
    assert n_checked > 50


ONE_STEP = """
parameters = { n = 1e9, m = 1e6 }
strategies.a.steps = [{ label = "x", flops = "n**1.5/1e4/p", collective = "allreduce", size = "m" }]
"""


@pytest.mark.parametrize(("ranks", "source"), [(8, "calibration on up to 8 ranks"), (16, "extrapolated")])
def test_an_exchange_says_where_its_figures_come_from(ranks, source):
    machine = replace(textbook(64), ranks=8)
    machine.exchanges = [ExchangeRate("allreduce", p, LATENCY, [(1, G)]) for p in (1, 2, 64)]
    report = prediction_report(predict(ONE_STEP, machine=machine, ranks=[ranks]))
    (row,) = tables_of(report)["exchanges"]
    assert (row["collective"], row["a byte (g)"], row["latency (ℓ)"]) == ("allreduce", "10 ns", "10 µs")
    assert row["g and ℓ come from"].endswith(source)
    assert ("extrapolated" in report.caveat) == (ranks > 8)


def test_doubling_a_parameter_gives_what_a_new_prediction_does():
    plan = predict(ONE_STEP, machine="ethernet", ranks=[64])
    for name, doubled in (("n", 2e9), ("m", 2e6)):
        again = predict(ONE_STEP, machine="ethernet", ranks=[64], params={name: doubled})
        assert plan.findings.sensitivity[name] == pytest.approx(again.best.seconds.total / plan.best.seconds.total)


@pytest.mark.slow
def test_doubling_the_rows_of_a_tree_gives_what_a_new_prediction_does():
    options = {"columns": 4, "strategy": "subtree", "ranks": [16], "machine": "infiniband"}
    plan, again = (bspmine.predict("tree", rows=rows, **options) for rows in (2e7, 4e7))
    factor = again.find(plan.recommended).seconds.total / plan.best.seconds.total
    assert plan.findings.sensitivity["rows"] - 1 == pytest.approx(factor - 1, rel=0.1)


def test_gpus_and_other_flags_are_advised_only_when_they_are_quicker():
    plan = predict(ONE_STEP, machine=textbook(), ranks=[4])
    (on_cpus,) = plan.predictions

    def advised(factor):
        seconds = replace(on_cpus.seconds, total=factor * on_cpus.seconds.total)
        variant = Variant("--batch-size 64", factor * on_cpus.seconds.algorithm)
        estimates = [replace(on_cpus, variant=variant), replace(on_cpus, gpu_ranks=4, seconds=seconds)]
        text = " ".join(advice.sentences(replace(plan, predictions=estimates)))
        return "The GPU pays" in text, "The GPU does not pay" in text, "--batch-size 64" in text

    assert (advised(0.5), advised(1)) == ((True, False, True), (False, True, False))


def test_a_formula_that_miscounts_its_work_is_not_blamed_on_the_machine():
    stored = STORED / "compared" / "rbf"
    plan = bspmine.load(stored / "plan")
    case = compare_run(plan, stored / "run")
    assert case.miscounts == []

    kernels = [each for rank in case.trace.ranks for totals in rank.labels for each in totals.kernels.items()]
    program = from_json(plan.formulas[case.run.strategy])
    works = [work for _, step in program.walk() for work in step.work]
    seconds = {work.kernel: sum(totals.seconds for name, totals in kernels if name == work.kernel) for work in works}
    slowest = max(seconds, key=seconds.get)
    for work in works:
        if work.kernel == slowest:
            work.units.update({unit: amount * 10**9 for unit, amount in work.units.items()})
    plan.formulas[case.run.strategy] = to_json(program)
    case = compare_run(plan, stored / "run")
    case.estimate.seconds.algorithm = sum(times.seconds for times in case.predicted.values())
    assert {miscount.kernel for miscount in case.miscounts} == {slowest}
    assert case.cause == "formula"
    texts = [block.text for block in blocks_of(comparison_report(plan, [case])) if isinstance(block, Paragraph)]
    assert any(f"the formula gives the kernel {slowest!r}" in text for text in texts)
