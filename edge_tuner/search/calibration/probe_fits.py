"""Fits speeds to the probes of a calibration, and judges them on probes that the fit has not seen."""

from collections.abc import Iterator, Sequence
from statistics import median, median_high
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.plan.evidence import Evidence, Timing
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import CoreCost, Speeds
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord, Summary
from edge_tuner.schema.run.workload import MESSAGE_TOKENS, Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.calibration.fitting import fitted_speeds
from edge_tuner.search.calibration.probes import (
    ALONE,
    ONE_WORD,
    SENTENCES_ALONE,
    SENTENCES_SIDE_BY_SIDE,
    Probe,
    serves_in_turn,
    steps_can_be_timed,
)
from edge_tuner.search.calibration.timings import RunTimings, ServicePart
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.prediction.prompts import with_text_counted
from edge_tuner.simulation.cost import simulated_engines

_ASSUMPTION_WEIGHT = 0.002  # of the assumed costs, which settle only what no probe has touched
_RECOVERIES = 3  # Where an output's time is unknown, recovering the steps needs speeds, and so is repeated.


class ProbeRun(NamedTuple):
    """One run of one probe, in which every request completed."""

    probe: Probe
    round: int
    project: Project
    plan: Plan
    workload: Workload
    summary: Summary
    records: Sequence[RequestRecord]

    def predicted(self, speeds: Speeds) -> Summary:
        return predict(self.project, self.plan, self.workload, speeds)


def fit_probes(runs: Sequence[ProbeRun]) -> tuple[Evidence, float]:
    """Returns the speeds that explain the runs best, and their median error on runs that were left out."""
    plan = runs[0].plan
    if steps_can_be_timed(plan):
        return _fit_step_costs(runs)
    fit = _fit_request_costs if serves_in_turn(plan) else _fit_one_factor
    errors: list[float] = []
    for left_out in {run.round for run in runs}:
        speeds = fit([run for run in runs if run.round != left_out])
        errors += _errors([run for run in runs if run.round == left_out], speeds)
    return Evidence(speeds=fit(runs)), median(errors)


def _fit_step_costs(runs: Sequence[ProbeRun]) -> tuple[Evidence, float]:
    """Each probe is left out in turn, with all its runs on that arrangement."""
    plan = runs[0].plan
    by_cores = {_cores(run.plan): simulated_engines(run.plan)[0].cost for run in _timed_by_cores(runs)}
    assumed = Speeds(by_cores=tuple(CoreCost(cores=cores, cost=cost) for cores, cost in by_cores.items()))
    assumed = speeds = _with_template(assumed, runs)

    def fit(timings: Sequence[Timing]) -> Speeds:
        return fitted_speeds(assumed, timings, plan, _ASSUMPTION_WEIGHT)

    timed: list[tuple[ProbeRun, Timing]] = []
    for _ in range(_RECOVERIES):
        timed = [(run, timing) for run in runs for timing in _timings_of(run, speeds)]
        speeds = fit([timing for _, timing in timed])
    errors: list[float] = []
    for left_out in {_trial(run) for run in runs}:
        others = fit([timing for run, timing in timed if _trial(run) != left_out])
        errors += _errors([run for run in runs if _trial(run) == left_out], others)
    for run in runs:
        if run.round == 0:
            speeds = with_text_counted(speeds, run.workload, run.records)
    return Evidence(speeds=speeds, probes=tuple(timing for _, timing in timed)), median(errors)


def _timings_of(run: ProbeRun, speeds: Speeds) -> tuple[Timing, ...]:
    part = ServicePart(run.plan, run.records, run.project.workload.api != "completions", run.workload)
    return RunTimings({ONLY_SERVICE: part}, {ONLY_SERVICE: speeds}).of_steps(ONLY_SERVICE)


def _with_template(speeds: Speeds, runs: Sequence[ProbeRun]) -> Speeds:
    """Adds the chat template's length, and how much of it stays cached.

    An engine that does not say is taken to keep all that comes before the user's words, in whole blocks.
    """
    counts = [record.engine_input_tokens or record.input_tokens for record in _records(runs, ONE_WORD)]
    wrapping_tokens = max(counts, default=1) - 1
    told = [record.cached_tokens for record in _records(runs, ALONE) if record.cached_tokens is not None]
    block_tokens = simulated_engines(runs[0].plan)[0].reused_tokens
    opening_tokens = max(0, wrapping_tokens - MESSAGE_TOKENS - 1) // block_tokens * block_tokens
    cached_tokens = median_high(told) if told else opening_tokens
    return replace(speeds, wrapping_tokens=wrapping_tokens, template_tokens=cached_tokens)


def _fit_request_costs(runs: Sequence[ProbeRun]) -> Speeds:
    """Returns the kind's own cost of a request, scaled to what was measured on each count of cores."""
    by_cores = []
    for cores, run in {_cores(run.plan): run for run in _timed_by_cores(runs)}.items():
        alone = [other for other in runs if other.plan == run.plan and other.probe == SENTENCES_ALONE]
        measured_ms = _median_ms(alone, SENTENCES_ALONE)
        assumed_ms = alone[0].predicted(Speeds()).e2e_ms.p50 or measured_ms
        cost = simulated_engines(run.plan)[0].cost.scaled(measured_ms / assumed_ms)
        by_cores.append(CoreCost(cores=cores, cost=cost))
    lengths = [
        run.summary.audio_s / assumed_s
        for run in runs
        if run.summary.audio_s and (assumed_s := run.predicted(Speeds()).audio_s)
    ]
    halved = [run for run in runs if run.plan == runs[-1].plan]
    contention = None
    if beside_ms := _median_ms(halved, SENTENCES_SIDE_BY_SIDE):
        contention = max(0, beside_ms / _median_ms(halved, SENTENCES_ALONE) - 1)
    return Speeds(by_cores=tuple(by_cores), contention=contention, speech_length=median(lengths or [1.0]))


def _fit_one_factor(runs: Sequence[ProbeRun]) -> Speeds:
    """Returns the class's costs of all stages, scaled alike, since a client cannot time their steps."""
    unscaled = Speeds(scales_class_costs=True)
    factors = ((_pace(run.summary) or 1) / (_pace(run.predicted(unscaled)) or 1) for run in runs)
    return replace(unscaled, speech_factor=median(factors))


def _errors(runs: Sequence[ProbeRun], speeds: Speeds) -> Iterator[float]:
    for run in runs:
        predicted = run.predicted(speeds)
        pairs = (predicted.ttfb_ms.p50, run.summary.ttfb_ms.p50), (_pace(predicted), _pace(run.summary))
        yield from (abs(guess / truth - 1) for guess, truth in pairs if guess and truth)


def _timed_by_cores(runs: Sequence[ProbeRun]) -> Sequence[ProbeRun]:
    """Cores do not count on a GPU, so there the second arrangement shows only the contention."""
    return runs[:1] if runs[0].plan.device.has_gpu else runs


def _trial(run: ProbeRun) -> tuple[Probe, int, int]:
    """Returns what is the same in all rounds of one probe on one arrangement."""
    return run.probe, len(run.plan.engines), _cores(run.plan)


def _cores(plan: Plan) -> int:
    return max(1, len(plan.engines[0].cpus))


def _records(runs: Sequence[ProbeRun], probe: Probe) -> list[RequestRecord]:
    return [record for run in runs if run.probe == probe for record in run.records]


def _median_ms(runs: Sequence[ProbeRun], probe: Probe) -> float:
    return median([record.e2e_ms or 0 for record in _records(runs, probe)] or [0.0])


def _pace(summary: Summary) -> float | None:
    return summary.rtf.p50 or summary.e2e_ms.p50
