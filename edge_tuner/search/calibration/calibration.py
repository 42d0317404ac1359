"""Measures what an engine's steps cost: on all of its cores, and on half of them beside a neighbour."""

import os
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError, DoesNotFitError, EdgeTunerError
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.run.trials import Changes
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.calibration.probe_fits import ProbeRun, fit_probes
from edge_tuner.search.calibration.probes import (
    SEQUENCES,
    OwnLoad,
    Probe,
    probes_for,
    serves_in_turn,
    steps_can_be_timed,
)
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.search.cooling import Cooling
from edge_tuner.search.rig import Arrangement, Rig
from edge_tuner.search.tuner.space import ADMISSION_LIMITS

PROBING_VARIABLE = "EDGE_TUNER_TEST_PROBING_S"  # Tests of real engines cannot wait for every probe.

_PROBING_S = float(os.environ.get(PROBING_VARIABLE, 45))  # for each arrangement, once its engines are up
_SAMPLED_REQUESTS = 500  # of the user's workload
_ROUNDS = 2
_REPEATING_S = min(_PROBING_S, 20)  # After this long, no probe has its second round.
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
    "speculation": "off",
    "policy": Routing().policy,
    **dict.fromkeys(ADMISSION_LIMITS, 0),
}


class FittedSpeeds(NamedTuple):
    """What `calibrate` found. The worker stores it as a `Calibration`."""

    evidence: Evidence
    error: float  # the median share by which a simulation misses a probe that was left out of the fit
    start_s: float  # of one engine
    probes: int
    other_load: float | None  # the share of the CPU that other programs used during those probes

    @property
    def speeds(self) -> Speeds:
        return self.evidence.speeds


def calibrate(rig: Rig) -> FittedSpeeds:
    """Probes one or two arrangements, and returns the speeds that explain their timings best."""
    own = _own_load(rig)
    arrangements = _arrangements_to_probe(rig, own)
    cooling = Cooling(rig)
    runs: list[ProbeRun] = []
    starts_s: list[float] = []
    for position, arrangement in enumerate(arrangements):
        cooling.wait(_PROBING_S)
        left_s = _seconds_to_probe(arrangements[position:], starts_s[0]) if starts_s else None
        rig.tell(SearchStatus(f"{_doing(arrangement)}: starting", left_s))
        probes = probes_for(arrangement.plan, own)
        starts_s.append(_time_start(rig, arrangement, probes[0]))
        later_s = _seconds_to_probe(arrangements[position + 1 :], starts_s[-1])
        runs += _run_probes(rig, arrangement, probes, later_s)
    evidence, error = fit_probes(runs)
    evidence = replace(evidence, settings=cost_settings(arrangements[0].plan))
    return FittedSpeeds(evidence, error, median(starts_s), len(runs), _other_load(runs))


def _own_load(rig: Rig) -> OwnLoad:
    """A workload that cannot be read does not keep the engine from being calibrated."""
    current = rig.arrange({})
    if not (current and steps_can_be_timed(current.plan)):
        return OwnLoad()
    load = current.project.workload
    most_requests = min(_SAMPLED_REQUESTS, load.max_requests or _SAMPLED_REQUESTS)
    try:
        return OwnLoad.of(load, rig.workload(replace(load, max_requests=most_requests)))
    except BadInputError:
        return OwnLoad()


def _arrangements_to_probe(rig: Rig, own: OwnLoad) -> list[Arrangement]:
    """Returns one engine on all of its cores, and then two that share them, or else one on half of them."""
    plain = rig.arrange(_PLAIN_SETTINGS)
    if plain and not (steps_can_be_timed(plain.plan) or serves_in_turn(plain.plan)):
        return [plain]
    sized = {**_PLAIN_SETTINGS, "max_num_seqs": SEQUENCES, "max_model_len_stage0": own.context_tokens}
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


def _doing(arrangement: Arrangement) -> str:
    plan = arrangement.plan
    where = "on the GPU" if plan.device.has_gpu else f"× {len(plan.engines[0].cpus)} cores"
    return f"Calibrating ({len(plan.engines)} {where})"


def _run_probes(
    rig: Rig, arrangement: Arrangement, probes: Sequence[Probe], later_s: float
) -> list[ProbeRun]:
    """Probes an arrangement until its time is up. `later_s` only counts toward the time left."""
    began_s = rig.clock()
    planned = [(probe, number) for number in range(_ROUNDS) for probe in probes]
    runs: list[ProbeRun] = []
    for probe, number in planned:
        until_s = began_s + (_REPEATING_S if number else _PROBING_S)
        if len(runs) >= _LEAST_PROBES and rig.clock() > until_s:
            break
        left_s = max(0, until_s - rig.clock()) + later_s
        rig.tell(SearchStatus(f"{_doing(arrangement)}: probe {len(runs) + 1} of {len(planned)}", left_s))
        run = _run_probe(rig, arrangement, probe, number)
        if run.summary.busy_machine and rig.clock() < until_s:  # The other program may soon be done.
            again = _run_probe(rig, arrangement, probe, number)
            run = min(run, again, key=lambda either: either.summary.other_load or 0)
        runs.append(run)
    return runs


def _seconds_to_probe(arrangements: Sequence[Arrangement], start_s: float) -> float:
    return sum(_PROBING_S + len(arrangement.plan.engines) * start_s for arrangement in arrangements)


def _time_start(rig: Rig, arrangement: Arrangement, probe: Probe) -> float:
    """Starts the engines, warms each with one request, and returns how long one of them took to start."""
    engines = len(arrangement.plan.engines)
    began_s = rig.clock()
    warm_up = _run_probe(rig, arrangement, probe._replace(at_once=engines, requests=engines), 0).summary
    return max(0, rig.clock() - began_s - warm_up.duration_s) / engines


def _run_probe(rig: Rig, arrangement: Arrangement, probe: Probe, round_number: int) -> ProbeRun:
    """Returns the run of one probe. Raises EdgeTunerError unless all of its requests completed."""
    loaded = probe.on(arrangement)
    measured = rig.measure(loaded)
    summary = measured.summary
    if not (summary and 0 < summary.requests.total == len(measured.records)):
        cause = measured.error or next(iter(summary.warnings if summary else ()), "")
        raise EdgeTunerError(f"The calibration failed. {cause}")
    records = measured.traffic.records[ONLY_SERVICE] if measured.traffic else measured.records
    workload = rig.workload(loaded.project.workload)
    return ProbeRun(probe, round_number, loaded.project, loaded.plan, workload, summary, records)


def _other_load(runs: Sequence[ProbeRun]) -> float | None:
    """Returns the mean over the probes' time, or None where the engines' own use could not be told apart."""
    known = [run.summary for run in runs if run.summary.other_load is not None]
    whole_s = sum(summary.duration_s for summary in known)
    return (
        sum((summary.other_load or 0) * summary.duration_s for summary in known) / whole_s
        if whole_s
        else None
    )
