"""Make a job's prediction: put a pilot's counts and a machine's rates into each strategy's cost formula.

The *pilot* is a short run on a sample. It estimates the *counts*, which are the values of the formulas' symbols for the
whole data. The *rates* are the seconds that the machine takes for each unit of a kernel's work.
"""

import re
import socket
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from bspmine.algorithms.costing import Cost, PilotResult
from bspmine.errors import InputError
from bspmine.machines import nominal
from bspmine.prediction.pilot_rates import rate_factors
from bspmine.prediction.run_estimator import ROWS, JobToPredict, RunEstimator
from bspmine.runtime import resources
from bspmine.runtime.devices import DeviceRequest
from costmodel.estimates import machine_warnings
from costmodel.findings import JobModel, ParameterValues, findings
from costmodel.inference import inferred_program
from costmodel.prediction_record import Estimate
from costmodel.profile import KernelRate, Profile
from costmodel.program_json import to_json
from costmodel.recommendation import recommended
from costmodel.records import Configuration
from costmodel.results import Prediction
from costmodel.trace import TIMED
from costmodel.words import plural


def check_devices(request: DeviceRequest, profile: Profile) -> None:
    """Refuse to predict for GPUs on a machine that has none."""
    if request.device == "gpu" and not profile.gpus:
        raise InputError("--device gpu, but the profile has no GPU; calibrate where there is one, or --set gpus=1")


def make_prediction(job: JobToPredict, costs: Mapping[str, Cost], pilot: PilotResult) -> Prediction:
    """Predict each strategy in `costs`, except those for which the pilot ran out of memory or time."""
    skipped = list(pilot.skipped)
    costs = {name: cost for name, cost in costs.items() if name not in skipped}

    machine = job.space.machine

    # A kernel's rates come from the profile if it has them, else from the pilot, and else from the nominal machine.
    calibrated = {rate.kernel for rate in machine.kernels}
    pilot_rates = [rate for rate in pilot.rates if rate.kernel not in calibrated]
    nominal_rates = nominal.missing_from(machine.with_rates(pilot_rates))
    overhead = (nominal.overheads() | machine.overheads).get(job.algorithm, pilot.overhead)
    if any(rate.kernel == TIMED for rate in pilot_rates):  # The formulas have the time outside kernels as work.
        overhead = pilot.overhead
    profile = machine.with_rates(pilot_rates + nominal_rates, overhead)

    stated = {name: to_json(cost.exact) for name, cost in costs.items() if cost.exact}
    if pilot.dry_runs:
        for name, cost in costs.items():
            stated[name] = to_json(cost.exact or cost.algorithm)
            ranges = pilot.dry_runs(name, max(job.space.rank_counts))
            costs[name] = replace(cost, algorithm=inferred_program(ranges, cost.hints, profile.placed(threads=1)))
    estimator = RunEstimator(job, costs, pilot)

    # The formulas were fitted first, so that they have no timing noise.
    factors = rate_factors(machine.placed(threads=1), pilot.traces) if _is_this_host(machine) else {}
    profile = profile.with_factors(factors)

    def estimate(configuration: Configuration, profile: Profile, values: ParameterValues) -> Estimate:
        return estimator.estimate(configuration, configuration.place(profile), values)

    model = JobModel(estimate, parameters={ROWS: pilot.pilot.rows}, size=ROWS)
    gpu_ranks = partial(_gpu_rank_counts, job.devices, machine)
    estimates = job.space.search(partial(estimate, profile=profile, values={}), costs, gpu_ranks)
    best = recommended(estimates, job.deadline)

    used = _names_in(costs.values())
    needed_kernels = used | pilot.shared_reading.keys() | pilot.serial_reading.keys()
    unmeasured = [] if machine.nominal else [rate for rate in nominal_rates if rate.kernel in needed_kernels]
    return Prediction(
        algorithm=job.algorithm,
        recommended=best.configuration,
        predictions=estimates,
        data=job.data,
        options=job.options,
        pilot=pilot.pilot,
        symbols={name: meaning for cost in costs.values() for name, meaning in cost.symbols.items() if name in used},
        formulas={name: to_json(cost.algorithm) for name, cost in costs.items()},
        stated=stated,
        sketch=pilot.sketch,
        machine=machine,
        borrowed=pilot_rates + nominal_rates,
        overhead=overhead,
        rate_factors=factors,
        warnings=[
            *pilot.warnings,
            *_warnings(best, skipped, unmeasured),
            *machine_warnings(job.space, estimates, best),
        ],
        remarks=list(pilot.remarks),
        printed=_paper_formulas(costs),
        deadline=job.deadline,
        findings=findings(model, profile, estimates, best),
    )


def _is_this_host(machine: Profile) -> bool:
    return (machine.host, machine.processor) == (socket.gethostname(), resources.processor())


def _gpu_rank_counts(request: DeviceRequest, machine: Profile, placement: Configuration) -> list[int]:
    """Return the numbers of ranks with a GPU to predict for: what a run would use, and the alternatives to that."""
    if request.device == "cpu" or not machine.gpus:
        return [0]
    ranks = placement.ranks
    if request.gpu_ranks is not None:
        counts = {sum(rank < ranks for rank in request.gpu_ranks)}
    elif request.device == "gpu":
        counts = {ranks}
    else:  # Either all ranks take turns on the GPUs, or each GPU serves one rank.
        counts = {ranks, min(ranks, placement.place(machine).gpus_for(ranks))}
    if request.device == "auto":
        counts.add(0)
    return sorted(counts)


def _names_in(costs: Iterable[Cost]) -> set[str]:
    """Return every word in the text of some formulas. The names of all their symbols and kernels are among these."""
    texts = [f"{[*map(to_json, (cost.algorithm, cost.writing, cost.scoring))]} {cost.memory}" for cost in costs]
    return set(re.findall(r"\w+", " ".join(texts)))


def _paper_formulas(costs: Mapping[str, Cost]) -> dict[str, tuple[str, str]]:
    formulas = {}
    for strategy, cost in costs.items():
        if cost.paper_formula:
            name, formula = cost.paper_formula
            formulas[strategy] = (name, str(formula))
    return formulas


def _warnings(best: Estimate, skipped: list[str], unmeasured: list[KernelRate]) -> list[str]:
    warnings = []
    if best.problem:
        warnings.append(f"the pilot shows that this job will not finish: {best.problem}")
    if skipped:
        warnings.append(
            f"the pilot ran out of memory or time for {', '.join(skipped)}, so there is no prediction for them; "
            "name one as --strategy"
        )
    if unmeasured:
        kernels = plural(len({rate.kernel for rate in unmeasured}), "kernel")
        warnings.append(f"the profile lacks {kernels}, whose rates are nominal; run `bspmine calibrate` again")
    return warnings
