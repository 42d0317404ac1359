"""How long trials will take, from the ones so far."""

from collections.abc import Iterable, Mapping
from statistics import median

from edge_tuner.schema.run.trials import CURRENT, TuningRecord
from edge_tuner.search.rig import Arrangement
from edge_tuner.search.tuner.scores import mean_of, runs_of

_RUN_OVERHEAD_S = 2  # for a run's warm-up and its files
_COMPILE_S = 240  # what the class rules allow for compiling a model


def seconds_for(
    record: TuningRecord,
    arrangements: Mapping[int, Arrangement],
    order: Iterable[int],
    *,
    running: Arrangement | None,
    start_s: float,
) -> float:
    """Returns how long trials of the candidates in `order` will take, with the engine starts between them.

    `running` has the engines that are up. `start_s` is used until a trial has timed a start.
    """
    timed_starts_s = [trial.start_s for trial in record.trials if trial.start_s]
    usual_start_s = median(timed_starts_s) if timed_starts_s else start_s
    total_s = 0.0
    for index in order:
        arrangement = arrangements[index]
        total_s += _replay_s(record, index)
        total_s += _RUN_OVERHEAD_S
        total_s += arrangement.engines_to_start(running) * _engine_start_s(
            record, index, arrangement, usual_start_s
        )
        running = arrangement
    return total_s


def _replay_s(record: TuningRecord, index: int) -> float:
    """Returns a set-up's own mean time, or else its predicted one, stretched as the trials so far were."""
    if measured_s := mean_of(runs_of(record, index), "duration_s"):
        return measured_s
    stretches = [
        trial.figures.duration_s / predicted.duration_s
        for trial in record.trials
        if trial.figures
        and (predicted := record.candidates[trial.candidate].predicted)
        and predicted.duration_s
    ]
    predicted = record.candidates[index].predicted or record.candidates[record.base or CURRENT].predicted
    return mean_of([predicted], "duration_s") * median(stretches or [1])


def _engine_start_s(
    record: TuningRecord, index: int, arrangement: Arrangement, usual_start_s: float
) -> float:
    own_starts_s = [trial.start_s for trial in record.trials if trial.candidate == index and trial.start_s]
    if own_starts_s:
        return own_starts_s[-1]
    # The calibration timed the start of every candidate that can be predicted, compiling included.
    compiles = not all(plan.first_stage.enforce_eager for plan in arrangement.plans.values())
    if record.candidates[index].predicted or not compiles:
        return usual_start_s
    return usual_start_s + _COMPILE_S
