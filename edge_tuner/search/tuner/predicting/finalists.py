"""Picks the few simulated candidates that are worth a real trial."""

from collections.abc import Callable, Collection, Sequence

from edge_tuner.schema.run.trials import CURRENT, Candidate, Figures
from edge_tuner.search.goals import NOTABLE_GAIN, Goal

MOST_FINALISTS = 3
_LEAST_ERROR = 0.25  # a p95 under load is predicted less well than a calibration's probes
SLOWER_DEVICE_FACTOR = 1 + _LEAST_ERROR  # how much longer than calibrated a step may turn out to take

PredictSlower = Callable[[Candidate], Figures | None]


def finalists_among(
    candidates: Sequence[Candidate],
    goal: Goal,
    calibration_error: float | None,
    predict_slower: PredictSlower,
    measured: Collection[int],
) -> list[int]:
    """Returns the indexes of the finalists, best first.

    A finalist could win if the prediction is off, and ties with neither a `measured` candidate nor another
    finalist. Engine counts that have no finalist yet are preferred.
    """

    def rank(index: int) -> tuple[float, ...]:
        return goal.rank(candidates[index].predicted)

    remaining = {
        index
        for index in _contenders(candidates, goal, calibration_error)
        if not any(_are_tied(goal, candidates[index], candidates[other]) for other in measured)
    }
    finalists: list[int] = []
    while remaining and len(finalists) < MOST_FINALISTS:
        counts_taken = {candidates[index].engines for index in (*finalists, *measured) if index != CURRENT}
        of_other_counts = [index for index in remaining if candidates[index].engines not in counts_taken]
        # The first is the best of all, whatever its count.
        best = min(
            (of_other_counts if finalists else None) or remaining, key=lambda index: (rank(index), index)
        )
        tied = {index for index in remaining if _are_tied(goal, candidates[index], candidates[best])}
        finalists.append(_break_tie(candidates, tied, goal, predict_slower))
        remaining -= tied
    hopeful = {
        index for index in finalists if not _is_worse_form(goal, candidates[index], candidates[CURRENT])
    }
    return sorted(hopeful, key=rank)


def without_idle_engines(
    candidates: Sequence[Candidate], finalists: Sequence[int], goal: Goal, measured: Collection[int]
) -> list[int]:
    """Leaves out a finalist that is predicted to do no better than one with fewer engines.

    A pipeline's trials are long, and it has such a finalist for each of its services.
    """

    def has_idle_engines(candidate: Candidate) -> bool:
        rivals = (candidates[index] for index in (*measured, *finalists))
        leaner = [rival for rival in rivals if rival.engines < candidate.engines]
        return not all(goal.beats(candidate.predicted, rival.predicted) for rival in leaner)

    return [index for index in finalists if not has_idle_engines(candidates[index])]


def _contenders(candidates: Sequence[Candidate], goal: Goal, calibration_error: float | None) -> set[int]:
    """Returns those within the prediction's error of the best."""
    scores = [goal.score(candidate.predicted) for candidate in candidates]
    error = max(_LEAST_ERROR, 2 * (calibration_error or 0))
    highest_score = min(scores) * (1 + error)
    return {index for index, score in enumerate(scores) if score <= highest_score}


def _are_tied(goal: Goal, one: Candidate, other: Candidate) -> bool:
    """Returns whether two candidates have equally many engines, and neither is notably better."""
    if one.engines != other.engines:
        return False
    return not (goal.beats(one.predicted, other.predicted) or goal.beats(other.predicted, one.predicted))


def _break_tie(
    candidates: Sequence[Candidate], tied: Collection[int], goal: Goal, predict_slower: PredictSlower
) -> int:
    """Returns the index of the one tied candidate that is measured.

    Ties are broken in two steps. The tuner simulates each candidate on a device that is 25% slower. Among
    the best of those, it takes the one that changes the fewest settings.
    """

    def simplicity(index: int) -> tuple[int, float, int]:
        return len(candidates[index].changes), goal.score(candidates[index].predicted), index

    when_slower = {index: predict_slower(candidates[index]) for index in tied}
    best_when_slower = min(when_slower.values(), key=goal.rank)
    unbeaten = [index for index in tied if not goal.beats(best_when_slower, when_slower[index])]
    return min(unbeaten, key=simplicity)


def _is_worse_form(goal: Goal, candidate: Candidate, current: Candidate) -> bool:
    """Returns whether a candidate has the current engine count and a notably worse score, so cannot win."""
    if candidate.engines != current.engines:
        return False
    return goal.score(candidate.predicted) > goal.score(current.predicted) * (1 + NOTABLE_GAIN)
