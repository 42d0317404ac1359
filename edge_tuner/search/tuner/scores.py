"""Reads a set-up's runs, and their means, out of a tuning's record."""

import math
from collections.abc import Sequence
from statistics import fmean

from edge_tuner.schema.run.trials import CURRENT, Figures, TuningRecord
from edge_tuner.search.goals import GOALS, Goal, hears_worse, latency_name

Runs = Sequence[Figures | None]  # None stands for a run that crashed


def goal_of(record: TuningRecord) -> Goal:
    """Returns the project's goal. It also rules out a run that hears clearly worse than the current ones."""
    goal = GOALS[record.project.search.goal]
    if goal is GOALS["ttfb"]:
        goal = goal._replace(figure=latency_name(record.task))
    if (usual_wer := current_wer(record)) is None:
        return goal
    admits = goal.admits
    return goal._replace(admits=lambda figures: admits(figures) and not hears_worse(figures, usual_wer))


def current_wer(record: TuningRecord) -> float | None:
    """Returns the highest word error rate that the current settings have shown, if any was measured."""
    rates = [run.wer for run in runs_of(record, CURRENT) if run and run.wer is not None]
    return max(rates, default=None)


def runs_of(record: TuningRecord, candidate: int, *, confirming: bool | None = None) -> list[Figures | None]:
    """Returns the figures of a candidate's trials, with None for one that crashed.

    With `confirming`, it returns only the confirming trials, or only the others.
    """
    return [
        trial.figures
        for trial in record.trials
        if trial.candidate == candidate and confirming in (None, trial.confirming)
    ]


def mean_score(goal: Goal, runs: Runs) -> float:
    """Returns the geometric mean of the scores. It is infinite with no runs, or if one is ruled out."""
    return math.exp(fmean(math.log(goal.score(run)) for run in runs)) if runs else math.inf


def mean_of(runs: Runs, name: str) -> float:
    """Returns the mean of one figure over the runs that did not crash, or 0 if there are none."""
    values = [getattr(run, name) or 0 for run in runs if run]
    return fmean(values) if values else 0.0
