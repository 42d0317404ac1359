"""Chooses the next trial of the screening."""

from collections.abc import Iterator

from edge_tuner.results.comparisons.noise import LEAST_PAIRS
from edge_tuner.schema.run.trials import CURRENT, Candidate
from edge_tuner.search.tuner.measuring.confirming import interleaved
from edge_tuner.search.tuner.measuring.runner import TrialRunner
from edge_tuner.search.tuner.model_files import file_changes
from edge_tuner.search.tuner.predicting.predictor import Predictor
from edge_tuner.search.tuner.progress import OutOfTimeError, Progress
from edge_tuner.search.tuner.standings import Standings, disagreements
from edge_tuner.search.tuner.variants import NO_TRANSCRIPTS, cannot_check_words, joined_changes, variants_of

# How often a set-up is run while noise hides its place.
_FIRST_RUNS = 2
_MOST_RUNS_AMONG_GAINS = 4
_MOST_RUNS_BEFORE_KEEP = 10


class Screening:
    """Says which trial is worth most. The tuner asks it before each one."""

    def __init__(self, progress: Progress, predictor: Predictor, runner: TrialRunner) -> None:
        self._progress = progress
        self._predictor = predictor
        self._runner = runner

    def next_trial(self) -> int | None:
        """Returns None when no trial could change the answer, or none would leave time to confirm it.

        Raises OutOfTimeError if the budget ends before anything can be compared.
        """
        standings = Standings(self._progress.record)
        if not standings.run_count(CURRENT):
            if not self._runner.has_time([CURRENT]):
                raise OutOfTimeError
            return CURRENT
        reserved = [] if standings.leader == CURRENT else interleaved(standings.leader, LEAST_PAIRS)
        for index in self._wanted_trials(standings):
            if self._runner.has_ample_time([index, *reserved]):
                return index
        finalists = self._progress.record.finalists
        if self._unmeasured() and not any(map(standings.run_count, finalists)):
            raise OutOfTimeError
        return None

    def expected_after(self, index: int) -> list[int]:
        """Returns the trials that will probably follow this one, for telling the time that is left."""
        waiting = [other for other in self._unmeasured() if other != index]
        likely = (Standings(self._progress.record).leader, index, *waiting)
        challenger = next((other for other in likely if other != CURRENT), None)
        return [] if challenger is None else [*waiting, *interleaved(challenger, LEAST_PAIRS)]

    def _wanted_trials(self, standings: Standings) -> Iterator[int]:
        """Gives the trials that could change the answer, the most valuable first.

        It adds a finalist to the record only when that one's turn has come.
        """
        yield from self._unmeasured()
        self._add_variants(standings.best)
        yield from self._unmeasured()
        self._add_joined_variants()
        yield from self._unmeasured()
        yield from self._repeats(standings, _FIRST_RUNS)
        if disagreements(self._progress.record) and not self._unmeasured():
            self._predictor.add_neighbour(standings.best)
            yield from self._unmeasured()
        would_keep = standings.leader == CURRENT
        yield from self._repeats(standings, _MOST_RUNS_BEFORE_KEEP if would_keep else _MOST_RUNS_AMONG_GAINS)

    def _unmeasured(self) -> list[int]:
        measured = {trial.candidate for trial in self._progress.record.trials}
        return [index for index in self._progress.listed() if index not in measured]

    def _repeats(self, standings: Standings, most_runs: int) -> list[int]:
        """Returns the leader and its open rivals, while they have fewer runs than this.

        Before "Keep", the current settings and the best other set-up run twice in any case: until some
        set-up has been repeated, the size of the noise is only a guess.
        """
        leader = standings.leader
        rivals = standings.open_rivals()
        wanted = [leader, *rivals] if rivals else []
        if leader == CURRENT and most_runs == _FIRST_RUNS:
            wanted += standings.with_scores()[:2]
        due = [index for index in wanted if standings.run_count(index) < most_runs]
        return sorted(
            due, key=lambda index: (standings.run_count(index), self._runner.engines_to_start(index))
        )

    def _add_variants(self, base_index: int) -> None:
        """Adds, once, the changes to the best measured set-up that cannot be predicted."""
        progress = self._progress
        rig = progress.rig
        listed = progress.listed()
        if rig.simulated or progress.record.base is not None:
            return
        base = rig.arrange(listed[base_index].changes)  # under the project's whole load
        assert base
        variants = variants_of(
            base, rig, {known.identity for known in listed.values()}, file_changes(progress.record)
        )
        remarks = (NO_TRANSCRIPTS,) if cannot_check_words(base, rig) else ()
        progress.add_finalists(variants, base=base_index, remarks=(*progress.record.remarks, *remarks))

    def _add_joined_variants(self) -> None:
        """Where several variants have each gained, it adds one that has all their changes."""
        changes = joined_changes(self._progress.record)
        if changes is not None and (joined := self._progress.rig.arrange(changes)):
            candidate = Candidate(changes=joined.changes, engines=joined.engine_count, predicted=None)
            self._progress.add_finalists([candidate])
