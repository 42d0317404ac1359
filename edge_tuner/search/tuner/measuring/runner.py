"""Runs one trial at a time, and says how long trials will take."""

from collections.abc import Sequence

from edge_tuner.schema.run.trials import Trial
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.search.cooling import Cooling
from edge_tuner.search.goals import figures_of
from edge_tuner.search.rig import Arrangement
from edge_tuner.search.tuner.chunks import propose_chunks
from edge_tuner.search.tuner.findings import title_of
from edge_tuner.search.tuner.measuring.timing import seconds_for
from edge_tuner.search.tuner.predicting.predictor import Predictor
from edge_tuner.search.tuner.progress import Progress
from edge_tuner.search.tuner.standings import Standings

BUSY_TRIALS = (
    "Other programs were busy during at least one trial, which can change which set-up is best. "
    "Tune again on a quiet device."
)

_TIME_MARGIN = 1.15


class TrialRunner:
    """Measures the candidates that screening and confirming ask for. Each trial teaches the predictor."""

    def __init__(self, progress: Progress, predictor: Predictor, start_s: float) -> None:
        self._progress = progress
        self._predictor = predictor
        self._start_s = start_s
        self._cooling = Cooling(progress.rig)
        self._running: Arrangement | None = None  # the one whose engines are up

    def has_time(self, order: Sequence[int]) -> bool:
        return self._seconds_for(order) <= self._progress.left_s

    def has_ample_time(self, order: Sequence[int]) -> bool:
        """Leaves a margin, so that an optional trial cannot cost a confirmation its last pair."""
        return _TIME_MARGIN * self._seconds_for(order) <= self._progress.left_s

    def engines_to_start(self, index: int) -> int:
        return self._progress.arrangement(index).engines_to_start(self._running)

    def run(self, index: int, *, later: Sequence[int], confirming: bool = False) -> None:
        """Measures a candidate and records the trial. `later` are the trials that are expected to follow."""
        progress = self._progress
        rig = progress.rig
        arrangement = progress.arrangement(index)
        predicted = self._predictor.figures_for(index)
        self._cooling.wait(progress.left_s)
        self._announce(index, later, confirming=confirming)
        started_engines = self.engines_to_start(index)
        began_s = rig.clock()
        measured = rig.measure(arrangement)
        summary = measured.summary
        self._running = arrangement if summary else None
        starting_s = rig.clock() - began_s - summary.duration_s if summary and started_engines else 0
        trial = Trial(
            candidate=index,
            confirming=confirming,
            figures=figures_of(summary, arrangement, real=not rig.simulated) if summary else None,
            predicted=predicted,
            folder=measured.folder,
            start_s=max(0, starting_s) / max(1, started_engines),
            error=measured.error,
        )
        progress.update(trials=(*progress.record.trials, trial))
        if summary and summary.busy_machine and BUSY_TRIALS not in progress.record.remarks:
            progress.update(remarks=(*progress.record.remarks, BUSY_TRIALS))
        if predicted:
            self._predictor.learn(arrangement, measured)
        if _passes_chunks_between_stages(arrangement) and index == Standings(progress.record).best:
            progress.update(chunks=propose_chunks(measured.records, arrangement.plan.chunking.min_frames))

    def _seconds_for(self, order: Sequence[int]) -> float:
        progress = self._progress
        return seconds_for(
            progress.record, progress.listed(), order, running=self._running, start_s=self._start_s
        )

    def _announce(self, index: int, later: Sequence[int], *, confirming: bool) -> None:
        record = self._progress.record
        runs = 2 * record.pairs
        doing = "Trying again" if any(trial.candidate == index for trial in record.trials) else "Trying"
        if confirming:
            doing = f"Confirming, run {runs - len(later)} of {runs}"
        expected_s = min(self._progress.left_s, self._seconds_for([index, *later]))
        left_s = max(self._seconds_for([index]), expected_s)
        self._progress.rig.tell(SearchStatus(f"{doing}: {title_of(record.candidates[index])}", left_s))


def _passes_chunks_between_stages(arrangement: Arrangement) -> bool:
    return not arrangement.project.services and len(arrangement.plan.model.stages) > 1
