"""The load that a tuning's trials replay, and the search that goes with it."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.project.load import Load
from edge_tuner.schema.run.trials import Candidate
from edge_tuner.search.goals import GOALS, holds
from edge_tuner.search.prediction.figures import predict_figures
from edge_tuner.search.rig import Arrangement, Rig, SpeedsByService
from edge_tuner.search.tuner.predicting.exploring import Explorer

_FEWEST_REQUESTS = 20
_FEWEST_TURNS = 8  # A turn takes seconds, and gets the same answer in every trial.
_MOST_REQUESTS = 400
# A level is a load: level 0 is the user's own, and each level is this many times the one below.
_LEVEL_FACTOR = 2 ** (1 / 8)
LOWEST_LEVEL = -32
_HIGHEST_LEVEL = 56
_MOST_CLIMBS = 4
_KEPT_PER_CLIMB = 12
_RATED_PER_CLIMB = 3  # the best of the kept candidates, whose highest level is looked for


class SimulatedSearch(NamedTuple):
    """What the search in simulation gives the tuner: the load for its trials, and candidates under it."""

    load: Load
    candidates: list[Candidate]
    remark: str = ""


def trial_load(rig: Rig, current: Arrangement, speeds: SpeedsByService, trial_s: float) -> Load:
    """Returns the load that replays the start of the workload: as much of it as takes about `trial_s`."""
    load = current.project.workload
    most_requests = min(_MOST_REQUESTS, len(rig.workload(load).requests))
    fewest, least_warmup = (_FEWEST_TURNS, 1) if current.project.pipeline else (_FEWEST_REQUESTS, 2)
    load = replace(load, max_requests=most_requests, duration_s=0.0, warmup=max(least_warmup, load.warmup))
    duration_s = predict_figures(rig, current.with_load(load), speeds).duration_s
    fitting_requests = int(most_requests * trial_s / max(1e-3, duration_s))
    return replace(load, max_requests=min(most_requests, max(fewest, fitting_requests)))


def at_level(load: Load, level: int) -> Load:
    factor = _LEVEL_FACTOR**level
    if load.mode == "concurrency":
        users = min(load.max_requests, math.ceil(load.concurrency * factor))
        return replace(load, concurrency=max(1, users))
    return replace(load, speed=min(100_000, max(0.001, round(load.speed * factor, 3))))


def load_ratio(load: Load, other: Load) -> float:
    """Returns how many times as heavy as the other one a level of the same load is."""
    return load.speed * load.concurrency / (other.speed * other.concurrency)


def highest_level_held(
    rig: Rig, arrangement: Arrangement, speeds: SpeedsByService, load: Load, most: int = _HIGHEST_LEVEL
) -> int:
    """Returns the highest level that is predicted to meet the targets, or one below the lowest if none is."""
    held = LOWEST_LEVEL - 1
    missed = most + 1
    while missed - held > 1:
        middle = (held + missed) // 2
        if holds(predict_figures(rig, arrangement.with_load(at_level(load, middle)), speeds)):
            held = middle
        else:
            missed = middle
    return held


def search_most_load(
    rig: Rig, current: Arrangement, speeds: SpeedsByService, load: Load, until_s: float
) -> SimulatedSearch:
    """Raises the load past what the best set-up so far holds, and searches again, until none holds it.

    The candidates that it returns are predicted at the highest load that one of them holds.
    """
    kept: dict[str, Arrangement] = {}
    current_level = highest_level_held(rig, current, speeds, load)
    best_level = current_level
    for climbs_left in range(_MOST_CLIMBS, 0, -1):
        harder_load = at_level(load, best_level + 1 + (best_level - current_level) // 4)
        climb_until_s = rig.clock() + (until_s - rig.clock()) / climbs_left
        leaders = _leaders_under(rig, current, speeds, harder_load, climb_until_s)
        kept |= {str(leader.changes): leader for leader in leaders}
        level = max(highest_level_held(rig, leader, speeds, load) for leader in leaders[:_RATED_PER_CLIMB])
        if level <= best_level:
            break
        best_level = level
    top_load = at_level(load, best_level) if best_level >= LOWEST_LEVEL else load
    others = [arrangement for arrangement in kept.values() if arrangement.changes]
    candidates = [
        Candidate(
            changes=arrangement.changes,
            engines=arrangement.engine_count,
            predicted=predict_figures(rig, arrangement.with_load(top_load), speeds),
        )
        for arrangement in (current, *others)
    ]
    return SimulatedSearch(top_load, candidates, _remark(load, current_level, best_level))


def _leaders_under(
    rig: Rig, current: Arrangement, speeds: SpeedsByService, load: Load, until_s: float
) -> list[Arrangement]:
    """Searches under one load, and returns the arrangements that come nearest to holding it, best first."""
    goal = GOALS["load"]
    candidates = Explorer(rig, current, goal, speeds, load).explore(until_s)
    candidates.sort(key=lambda candidate: goal.rank(candidate.predicted))
    arrangements = (rig.arrange(candidate.changes) for candidate in candidates[:_KEPT_PER_CLIMB])
    return [arrangement for arrangement in arrangements if arrangement]


def _remark(load: Load, current_level: int, best_level: int) -> str:
    if best_level == _HIGHEST_LEVEL:
        return "A trial's requests can meet the targets even all at once, so the limit is not found."
    if not LOWEST_LEVEL <= current_level < best_level:
        return ""
    factor = load_ratio(at_level(load, best_level), at_level(load, current_level))
    return f"By simulation, the trials' load is {factor:.1f} times what the current settings hold."
