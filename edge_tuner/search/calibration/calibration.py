"""Measures what an engine's steps cost: on all of its cores, and on half of them beside a neighbour."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import DoesNotFitError, EdgeTunerError
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import CoreCost, Speeds
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.run.records import RequestRecord, Summary
from edge_tuner.schema.run.trials import Changes
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.search.calibration.old_fitting import Timing, fit_cost
from edge_tuner.search.calibration.probes import (
    ALONE,
    CONTEXT_TOKENS,
    SENTENCES_ALONE,
    SENTENCES_SIDE_BY_SIDE,
    SEQUENCES,
    SIDE_BY_SIDE,
    Probe,
    probes_for,
    serves_in_turn,
    steps_can_be_timed,
    timings_of,
)
from edge_tuner.search.cooling import Cooling
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.rig import Arrangement, Measurement, Rig
from edge_tuner.search.tuner.space import ADMISSION_LIMITS
from edge_tuner.simulation.cost import simulated_engines

PROBING_VARIABLE = "EDGE_TUNER_TEST_PROBING_S"  # Tests of real engines cannot wait for every probe.

_PROBING_S = float(os.environ.get(PROBING_VARIABLE, 45))  # for each arrangement, once its engines are up
_ROUNDS = 2
_LEAST_PROBES = 5  # these are run however long they take

# One engine, with nothing between a request and its steps.
_PLAIN_SETTINGS: Changes = {
    "rules": "fit",
    "engines": 1,
    "cpu_share_engine0": 0.0,
    "max_num_batched_tokens": 0,
    "prefix_cache_bytes": 0,
    "pin_max_num_seqs": False,
    "scheduler": "own",
    "policy": Routing().policy,
    **dict.fromkeys(ADMISSION_LIMITS, 0),
}


class FittedSpeeds(NamedTuple):
    """What `calibrate` found. The worker stores it as a `Calibration`."""

    speeds: Speeds
    error: float  # the median share by which a simulation at these speeds misses the probes
    start_s: float  # of one engine
    plan: Plan  # of the arrangement that was measured first


@dataclass
class _ProbeResults:
    """The runs of every probe on one arrangement."""

    arrangement: Arrangement
    start_s: float  # of one engine
    rounds: dict[Probe, list[Measurement]] = field(default_factory=dict)

    def records(self, probe: Probe) -> list[RequestRecord]:
        return [record for measured in self.rounds.get(probe, ()) for record in measured.records]


def calibrate(rig: Rig) -> FittedSpeeds:
    """Probes one or two arrangements, and returns the speeds that explain their timings best."""
    arrangements = _arrangements_to_probe(rig)
    cooling = Cooling(rig)
    probed: list[_ProbeResults] = []
    for position, arrangement in enumerate(arrangements):
        cooling.wait(_PROBING_S)
        known_start_s = probed[0].start_s if probed else None
        probed.append(_run_probes(rig, arrangement, arrangements[position + 1 :], known_start_s))
    plan = arrangements[0].plan
    if serves_in_turn(plan):
        speeds = _fit_request_costs(rig, probed)
    elif steps_can_be_timed(plan):
        speeds = _fit_step_costs(probed)
    else:
        speeds = _fit_one_factor(rig, probed[0])
    start_s = median(results.start_s for results in probed)
    return FittedSpeeds(speeds, _median_error(rig, probed, speeds), start_s, plan)


def _arrangements_to_probe(rig: Rig) -> list[Arrangement]:
    """Returns one engine on all of its cores, and then two that share them, or else one on half of them."""
    plain = rig.arrange(_PLAIN_SETTINGS)
    if plain and not (steps_can_be_timed(plain.plan) or serves_in_turn(plain.plan)):
        return [plain]
    sized = {**_PLAIN_SETTINGS, "max_num_seqs": SEQUENCES, "max_model_len_stage0": CONTEXT_TOKENS}
    whole = plain if plain and serves_in_turn(plain.plan) else rig.arrange(sized) or plain
    if not whole:
        raise DoesNotFitError("Not even one engine of this model fits, so there is nothing to calibrate.")
    cores = len(whole.plan.engines[0].cpus)
    on_gpu = whole.plan.device.has_gpu
    if cores < 2 and not on_gpu:
        return [whole]
    halved = rig.arrange({**whole.changes, "engines": 2, "max_cpus": cores - cores % 2})
    if not halved and not on_gpu:
        halved = rig.arrange({**whole.changes, "max_cpus": cores // 2})
    return [whole, halved] if halved else [whole]


def _run_probes(
    rig: Rig, arrangement: Arrangement, later: Sequence[Arrangement], known_start_s: float | None
) -> _ProbeResults:
    """Starts an arrangement, and probes it until its time is up. `later` only counts toward the time left."""
    plan = arrangement.plan
    probes = probes_for(plan)
    engines = len(plan.engines)
    where = "on the GPU" if plan.device.has_gpu else f"× {len(plan.engines[0].cpus)} cores"
    doing = f"Calibrating ({engines} {where})"
    left_s = None if known_start_s is None else _seconds_to_probe([arrangement, *later], known_start_s)
    rig.tell(SearchStatus(f"{doing}: starting", left_s))
    results = _ProbeResults(arrangement, _time_start(rig, arrangement, probes[0]))
    until_s = rig.clock() + _PROBING_S
    planned = probes * _ROUNDS
    for done, probe in enumerate(planned):
        if done >= _LEAST_PROBES and rig.clock() > until_s:
            break
        left_s = max(0, until_s - rig.clock()) + _seconds_to_probe(later, results.start_s)
        rig.tell(SearchStatus(f"{doing}: probe {done + 1} of {len(planned)}", left_s))
        results.rounds.setdefault(probe, []).append(_run_probe(rig, arrangement, probe))
    return results


def _seconds_to_probe(arrangements: Sequence[Arrangement], start_s: float) -> float:
    return sum(_PROBING_S + len(arrangement.plan.engines) * start_s for arrangement in arrangements)


def _time_start(rig: Rig, arrangement: Arrangement, probe: Probe) -> float:
    """Starts the engines, warms each with one request, and returns how long one of them took to start."""
    engines = len(arrangement.plan.engines)
    began_s = rig.clock()
    warm_up = _run_probe(rig, arrangement, probe._replace(at_once=engines, requests=engines)).summary
    assert warm_up
    return max(0, rig.clock() - began_s - warm_up.duration_s) / engines


def _run_probe(rig: Rig, arrangement: Arrangement, probe: Probe) -> Measurement:
    """Returns the run of one probe. Raises EdgeTunerError unless all of its requests completed."""
    measured = rig.measure(probe.on(arrangement))
    if measured.summary and 0 < measured.summary.requests.total == len(measured.records):
        return measured
    warnings = measured.summary.warnings if measured.summary else ()
    cause = measured.error or next(iter(warnings), "")
    raise EdgeTunerError(f"The calibration failed. {cause}")


def _fit_step_costs(probed: Sequence[_ProbeResults]) -> Speeds:
    plan = probed[0].arrangement.plan
    contention = _contention(probed[-1], ALONE, SIDE_BY_SIDE)
    tile_tokens = KINDS[plan.kind].tile_tokens(plan.device)
    # Cores do not count on a GPU, so there the second arrangement shows only the contention.
    by_core_count = probed[:1] if plan.device.has_gpu else probed
    cached_tokens = [record.cached_tokens or 0 for record in probed[0].records(ALONE)]
    return Speeds(
        by_cores=tuple(_core_cost(results, contention or 0, tile_tokens) for results in by_core_count),
        contention=contention,
        template_tokens=round(median(cached_tokens or [0])),
    )


def _core_cost(results: _ProbeResults, contention: float, tile_tokens: int) -> CoreCost:
    engines = results.arrangement.plan.engines
    timings: list[Timing] = []
    for probe, rounds in results.rounds.items():
        records_by_round = [measured.records for measured in rounds]
        timings += timings_of(probe, records_by_round, len(engines), contention, tile_tokens)
    return CoreCost(cores=max(1, len(engines[0].cpus)), cost=fit_cost(timings, tile_tokens))


def _contention(results: _ProbeResults, alone: Probe, side_by_side: Probe) -> float | None:
    """Returns the share by which a busy neighbour slows an engine, or None if that was not probed."""
    alone_ms = [record.e2e_ms or 0 for record in results.records(alone)]
    beside_ms = [record.e2e_ms or 0 for record in results.records(side_by_side)]
    if not (alone_ms and beside_ms):
        return None
    return max(0, median(beside_ms) / median(alone_ms) - 1)


def _fit_request_costs(rig: Rig, probed: Sequence[_ProbeResults]) -> Speeds:
    """Returns the kind's own cost of a request, scaled to what was measured on each count of cores."""
    by_cores = []
    for results in probed[:1] if probed[0].arrangement.plan.device.has_gpu else probed:
        plan = results.arrangement.plan
        assumed = _predicted(rig, results, SENTENCES_ALONE, Speeds())
        measured_ms = median(record.e2e_ms or 0 for record in results.records(SENTENCES_ALONE))
        cost = simulated_engines(plan)[0].cost.scaled(measured_ms / (assumed.e2e_ms.p50 or measured_ms))
        by_cores.append(CoreCost(cores=max(1, len(plan.engines[0].cpus)), cost=cost))
    lengths = [
        measured.audio_s / assumed.audio_s
        for assumed, measured in _predicted_and_measured(rig, probed[0], Speeds())
        if measured.audio_s and assumed.audio_s
    ]
    return Speeds(
        by_cores=tuple(by_cores),
        contention=_contention(probed[-1], SENTENCES_ALONE, SENTENCES_SIDE_BY_SIDE),
        speech_length=median(lengths or [1.0]),
    )


def _fit_one_factor(rig: Rig, results: _ProbeResults) -> Speeds:
    """Returns the assumed costs of all stages, scaled alike, since a client cannot time their steps."""
    pairs = _predicted_and_measured(rig, results, Speeds())
    return Speeds(
        speech_factor=median((_pace(measured) or 1) / (_pace(assumed) or 1) for assumed, measured in pairs)
    )


def _median_error(rig: Rig, probed: Sequence[_ProbeResults], speeds: Speeds) -> float:
    errors: list[float] = []
    for results in probed:
        for predicted, measured in _predicted_and_measured(rig, results, speeds):
            figures = zip(_compared_figures(predicted), _compared_figures(measured), strict=True)
            errors += [abs(guess / truth - 1) for guess, truth in figures if guess and truth]
    return median(errors)


def _predicted_and_measured(
    rig: Rig, results: _ProbeResults, speeds: Speeds
) -> Iterator[tuple[Summary, Summary]]:
    """Gives, for every run of a probe, its prediction at these speeds and what was measured."""
    for probe, rounds in results.rounds.items():
        predicted = _predicted(rig, results, probe, speeds)
        yield from ((predicted, measured.summary) for measured in rounds if measured.summary)


def _predicted(rig: Rig, results: _ProbeResults, probe: Probe, speeds: Speeds) -> Summary:
    project = probe.on(results.arrangement).project
    return predict(project, results.arrangement.plan, rig.workload(project.workload), speeds)


def _compared_figures(summary: Summary) -> tuple[float | None, float | None]:
    return summary.ttfb_ms.p50, _pace(summary)


def _pace(summary: Summary) -> float | None:
    return summary.rtf.p50 or summary.e2e_ms.p50
