"""Improves calibrated speeds with each real run. Nothing here reads a file or a clock."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from msgspec.structs import replace

from edge_tuner.schema.plan.evidence import Evidence, Timing
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import CoreCost, Speeds
from edge_tuner.schema.run.records import Summary, Traffic
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.calibration.fitting import fitted_speeds
from edge_tuner.search.calibration.probes import steps_can_be_timed
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.search.calibration.timings import RunTimings, ServicePart, cores_that_count
from edge_tuner.search.prediction.prompts import with_text_counted
from edge_tuner.search.rig import Arrangement, Measurement
from edge_tuner.simulation.cost import simulated_engines

KEPT_RUNS = 20
_FADING = 0.9  # of a run's weight with each later one, since a machine's speed drifts
_INERTIA = 0.1
_LEAST_PULL = 0.25  # of one run on a speech engine's speed
_MOST_SURPRISE = 2.0  # that one run's pull allows for
_USUAL_NOISE = 0.1


def refit(
    evidence: Mapping[str, Evidence], arrangement: Arrangement, measured: Measurement, workload: Workload
) -> dict[str, Evidence]:
    """Returns each service's evidence, and so its speeds, after a run of this arrangement and workload."""
    project = arrangement.project
    traffic = measured.traffic or Traffic({ONLY_SERVICE: list(measured.records)})
    parts = {
        name: ServicePart(
            plan,
            traffic.records.get(name, ()),
            templated=project.workload.api != "completions",
            workload=None if project.services else workload,
        )
        for name, plan in arrangement.plans.items()
    }
    return with_run(evidence, parts, measured.summary, traffic.until_s)


def with_run(
    evidence: Mapping[str, Evidence],
    parts: Mapping[str, ServicePart],
    summary: Summary | None,
    until_s: float,
) -> dict[str, Evidence]:
    """Returns each service's evidence after a real run. Where it taught nothing, that is the same object."""
    if not summary or is_disturbed(summary):
        return dict(evidence)
    run = RunTimings(parts, {name: own.speeds for name, own in evidence.items()}, until_s)
    improved = dict(evidence)
    for name, earlier in evidence.items():
        own = parts[name]
        if own.plan.speculation_words or earlier.settings not in (None, cost_settings(own.plan)):
            continue
        if not steps_can_be_timed(own.plan):
            if ratio := run.of_whole_requests(name):
                improved[name] = _pulled_toward(earlier, own.plan, ratio)
        elif timings := run.of_steps(name):
            improved[name] = _with_timings(earlier, own, timings)
    return improved


def is_disturbed(summary: Summary) -> bool:
    """Returns whether something other than the engines' own work set the pace of a run."""
    return any(
        part.busy_machine or part.throttled or part.short_of_memory
        for part in (summary, *summary.services.values())
    )


def run_noise(repeats: Iterable[Sequence[float]]) -> float:
    """Returns the standard deviation of the logarithm of a figure between real runs of one set-up.

    It takes that figure's values for each set-up. A usual noise of 10% counts as one more repeat.
    """
    squares = _USUAL_NOISE**2
    freedoms = 1
    for values in repeats:
        if logs := [math.log(value) for value in values if 0 < value < math.inf]:
            squares += sum((log - fmean(logs)) ** 2 for log in logs)
            freedoms += len(logs) - 1
    return math.sqrt(squares / freedoms)


def _with_timings(earlier: Evidence, part: ServicePart, timings: tuple[Timing, ...]) -> Evidence:
    latest_runs = (*earlier.latest_runs, timings)[-KEPT_RUNS:]
    weighed = list(earlier.probes)
    for age, run in enumerate(reversed(latest_runs)):
        weighed += (replace(timing, weight=timing.weight * _FADING**age) for timing in run)
    start = earlier.speeds
    if not start.by_cores:
        cost = simulated_engines(part.plan, speeds=start)[0].cost
        start = replace(start, by_cores=(CoreCost(cores=cores_that_count(part.plan, 0, start), cost=cost),))
    speeds = fitted_speeds(start, weighed, part.plan, _INERTIA)
    if part.workload and part.templated:
        speeds = with_text_counted(speeds, part.workload, part.records)
    return replace(earlier, speeds=speeds, latest_runs=latest_runs, runs=earlier.runs + 1)


def _pulled_toward(earlier: Evidence, plan: Plan, ratio: float) -> Evidence:
    """Scales a speech engine's costs part of the way to a run's pace. The calibration counts as one run."""
    pull = max(_LEAST_PULL, 1 / (earlier.runs + 2))
    factor = min(_MOST_SURPRISE, max(1 / _MOST_SURPRISE, ratio)) ** pull
    return replace(earlier, speeds=_scaled_near(earlier.speeds, plan, factor), runs=earlier.runs + 1)


def _scaled_near(speeds: Speeds, plan: Plan, factor: float) -> Speeds:
    """Scales the cost on this plan's cores, or all of them if it has none of its own."""
    cores = cores_that_count(plan, 0, speeds)
    if all(point.cores != cores for point in speeds.by_cores):
        return speeds.scaled(factor)
    by_cores = (
        replace(point, cost=point.cost.scaled(factor)) if point.cores == cores else point
        for point in speeds.by_cores
    )
    return replace(speeds, by_cores=tuple(by_cores))
