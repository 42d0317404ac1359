"""Runs the screening's leader and the current settings in fresh pairs, on which alone a gain is claimed."""

import math

from msgspec.structs import replace

from edge_tuner.results.comparisons.noise import LEAST_PAIRS
from edge_tuner.schema.run.trials import CURRENT, Finding
from edge_tuner.schema.statistics import student_t
from edge_tuner.search.tuner import findings
from edge_tuner.search.tuner.measuring.runner import TrialRunner
from edge_tuner.search.tuner.progress import OutOfTimeError, Progress
from edge_tuner.search.tuner.scores import runs_of
from edge_tuner.search.tuner.standings import Standings

_MOST_PAIRS = 10
_TRUSTED_SHARE = 2 / 3  # of the screening's lead, which flatters the set-up that it chose
_MOST_CONFIRMATIONS = 2  # every further try gives noise one more chance to pass for a gain


def interleaved(challenger: int, pairs: int) -> list[int]:
    """Returns the order of confirming runs.

    Each pair is the one before it reversed, which cancels a steady drift and halves the engine starts.
    """
    order: list[int] = []
    for pair in range(pairs):
        order += (CURRENT, challenger) if pair % 2 else (challenger, CURRENT)
    return order


class Confirmation:
    """The tuner begins one when the screening has a leader, and finishes it then or after a resume."""

    def __init__(self, progress: Progress, runner: TrialRunner) -> None:
        self._progress = progress
        self._runner = runner

    def begin(self, challenger: int) -> None:
        """Fixes the count of pairs beforehand: stopping once the interval looks good would flatter it."""
        standings = Standings(self._progress.record)
        lead = _TRUSTED_SHARE * math.log(standings.score(CURRENT) / standings.score(challenger))
        pairs = LEAST_PAIRS
        while (
            pairs < _MOST_PAIRS
            and student_t(pairs - 1) * standings.noise * math.sqrt(2 / pairs) > lead
            and self._runner.has_ample_time(interleaved(challenger, pairs + 1))
        ):
            pairs += 1
        self._progress.update(challenger=challenger, pairs=pairs)

    def finish(self) -> Finding | None:
        """Returns the finding, or None if the screening must go on. Raises OutOfTimeError."""
        progress = self._progress
        challenger = progress.record.challenger
        assert challenger is not None
        self._run_missing_pairs(challenger)
        if self._has_failed(challenger):
            progress.update(challenger=None)
            return None
        finding = findings.from_pairs(progress.record)
        confirmations = progress.record.confirmations + 1
        may_try_again = confirmations < _MOST_CONFIRMATIONS and self._runner.has_ample_time(
            interleaved(challenger, LEAST_PAIRS + 1)
        )
        if finding.outcome == "keep" and may_try_again:
            progress.update(challenger=None, confirmations=confirmations)
            return None
        return finding

    def _run_missing_pairs(self, challenger: int) -> None:
        trials = self._progress.record.trials
        order = interleaved(challenger, self._progress.record.pairs)
        done = len([trial for trial in trials if trial.confirming])
        if done % 2:  # half a pair from before a stop is no longer fresh
            self._progress.update(trials=(*trials[:-1], replace(trials[-1], confirming=False)))
            done -= 1
        for first in range(done, len(order), 2):
            if self._has_failed(challenger):
                return
            if not self._runner.has_time(order[first : first + 2]):
                raise OutOfTimeError
            for position in (first, first + 1):
                self._runner.run(order[position], later=order[position + 1 :], confirming=True)

    def _has_failed(self, challenger: int) -> bool:
        goal = self._progress.goal
        runs = runs_of(self._progress.record, challenger, confirming=True)
        return any(math.isinf(goal.score(run)) for run in runs)
