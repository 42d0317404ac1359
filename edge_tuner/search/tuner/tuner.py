"""The tuner's loop. Each step follows from the record so far, so a stopped tuning goes on from its record.

1. Search in simulation, for the trials' load and the first finalists (`predicting/predictor.py`).
2. Screen: run the trial that is worth most (`measuring/screening.py`), fit again, and search again.
3. Confirm the leader beside the current settings, in fresh pairs of runs (`measuring/confirming.py`).
4. Give the finding (`findings.py`), and what would meet the targets if it does not (`predicting/relief.py`).
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.run.trials import CURRENT, Finding, TuningRecord
from edge_tuner.search.rig import Rig
from edge_tuner.search.tuner import findings
from edge_tuner.search.tuner.measuring.confirming import Confirmation
from edge_tuner.search.tuner.measuring.runner import TrialRunner
from edge_tuner.search.tuner.measuring.screening import Screening
from edge_tuner.search.tuner.predicting.predictor import Predictor
from edge_tuner.search.tuner.progress import OutOfTimeError, Progress
from edge_tuner.search.tuner.standings import Standings


class Tuner:
    """Carries one tuning as far as its budget allows. The worker makes it, with a new or a stored record."""

    def __init__(
        self,
        rig: Rig,
        record: TuningRecord,
        evidence: Mapping[str, Evidence],
        keep: Callable[[TuningRecord], object],
        *,
        start_s: float,
        until_s: float,
    ) -> None:
        """`keep` gets the record whenever it changes. One engine takes `start_s` to start.

        `evidence` has each service's calibrated speeds. The budget ends at `until_s`, on the rig's clock.
        """
        self._start_s = start_s
        self._progress = Progress(rig, record, keep, until_s)
        self._predictor = Predictor(self._progress, evidence)
        self._runner = TrialRunner(self._progress, self._predictor, start_s)
        self._screening = Screening(self._progress, self._predictor, self._runner)
        self._confirmation = Confirmation(self._progress, self._runner)

    def tune(self) -> TuningRecord:
        """Returns the final record. It has no finding if the budget ran out first."""
        progress = self._progress
        if not progress.record.load:
            self._predictor.search_first(self._start_s)
        with suppress(OutOfTimeError):
            while not progress.record.finding:
                if finding := self._screen_and_confirm():
                    relief = self._predictor.relief_for(finding)
                    progress.update(finding=finding, relief=relief)
        return progress.record

    def _screen_and_confirm(self) -> Finding | None:
        """Returns None where the confirmation settled nothing, and so the screening must go on."""
        record = self._progress.record
        if record.challenger not in record.finalists:
            leader = self._screen()
            if leader == CURRENT:
                return findings.without_challenger(self._progress.record)
            self._confirmation.begin(leader)
        return self._confirmation.finish()

    def _screen(self) -> int:
        """Measures until no trial is worth its time, and returns the leader."""
        progress = self._progress
        # The runs that confirmed an earlier challenger are no longer fresh, but they still screen.
        trials = tuple(replace(trial, confirming=False) for trial in progress.record.trials)
        progress.update(trials=trials, challenger=None)
        while (index := self._screening.next_trial()) is not None:
            self._runner.run(index, later=self._screening.expected_after(index))
            self._predictor.search_again()
        if not any(trial.figures for trial in progress.record.trials):
            error = progress.record.trials[0].error
            progress.update(trials=())  # so that it can be resumed once that is mended
            raise EdgeTunerError(f"No set-up could be run. {error}")
        return Standings(progress.record).leader
