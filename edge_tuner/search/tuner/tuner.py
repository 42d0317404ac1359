"""The automatic tuner: searches in simulation, screens the finalists for real, and confirms the winner.

Each step follows from the record so far, so a tuning that was stopped goes on from its record.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import fmean

from msgspec.structs import replace

from edge_tuner.results.comparisons.noise import LEAST_PAIRS
from edge_tuner.schema.errors import DoesNotFitError, EdgeTunerError
from edge_tuner.schema.run.trials import CURRENT, Candidate, Figures, Trial, TuningRecord
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.search.cooling import Cooling
from edge_tuner.search.goals import NOTABLE_GAIN, Goal, figures_of
from edge_tuner.search.rig import Arrangement, Rig, SpeedsByService
from edge_tuner.search.tuner import findings
from edge_tuner.search.tuner.chunks import propose_chunks
from edge_tuner.search.tuner.exploring import Explorer
from edge_tuner.search.tuner.finalists import SLOWER_DEVICE_FACTOR, finalists_among, without_idle_engines
from edge_tuner.search.tuner.findings import mean_score, runs_of, title_of
from edge_tuner.search.tuner.loads import SimulatedSearch, search_most_load, trial_load
from edge_tuner.search.tuner.timing import seconds_for
from edge_tuner.search.tuner.variants import NO_TRANSCRIPTS, cannot_check_words, joined_changes, variants_of

_SEARCH_SHARE = 0.15  # of the budget
# What a whole tuning usually takes, for dividing its budget.
_USUAL_TRIALS = 12
_USUAL_STARTS = 10
_USUAL_NOISE = 0.1  # between two runs, until repeats have shown it
_CLEAR_LEAD = 3  # a lead of this many times the noise needs only the fewest pairs
_MOST_SCREENINGS = 3  # of one candidate
_MOST_PAIRS = 6


class Tuner:
    """Carries one tuning as far as its budget allows. The worker makes it, with a new or a stored record.

    Screening runs the current settings and each finalist, and the best finalist becomes the challenger.
    Confirming runs the challenger and the current settings in fresh pairs. A candidate is named by its index
    in the record.
    """

    def __init__(
        self,
        rig: Rig,
        record: TuningRecord,
        speeds: SpeedsByService,
        keep: Callable[[TuningRecord], object],
        *,
        start_s: float,
        until_s: float,
    ) -> None:
        """`keep` gets the record whenever it changes. One engine takes `start_s` to start.

        The budget ends at `until_s`, on the rig's clock.
        """
        self._rig = rig
        self._record = record
        self._speeds = speeds
        self._keep = keep
        self._start_s = start_s
        self._until_s = until_s
        self._updated_s = rig.clock()
        self._cooling = Cooling(rig)
        self._arrangements: dict[int, Arrangement] = {}  # of the current settings and the finalists
        self._running: Arrangement | None = None  # the one whose engines are up

    @property
    def _goal(self) -> Goal:
        return findings.goal_of(self._record)

    def tune(self) -> TuningRecord:
        """Returns the final record. It has no finding if the budget ran out first."""
        if not (current := self._rig.arrange({})):
            raise DoesNotFitError("The current settings do not fit, so there is nothing to compare with.")
        if not self._record.load:
            self._update(task=current.task)
            self._search(current)
        assert self._record.load
        for index in (CURRENT, *self._record.finalists):
            if arrangement := self._rig.arrange(self._record.candidates[index].changes):
                self._arrangements[index] = arrangement.with_load(self._record.load)
        with suppress(_OutOfTimeError):
            while not self._record.finding:
                self._judge_next_challenger()
        return self._record

    def _judge_next_challenger(self) -> None:
        """Records a finding, unless the challenger fails while it is confirmed: then the next gets a turn."""
        if self._record.challenger not in self._arrangements:
            self._screen()
        challenger = self._record.challenger
        if challenger is None:
            self._update(finding=findings.without_challenger(self._record))
            return
        self._confirm(challenger)
        if self._failed_confirming(challenger):
            self._update(challenger=None)
        else:
            self._update(finding=findings.from_pairs(self._record))

    def _update(self, **fields: object) -> None:
        """Changes the record, adds the time since its last change, and hands it to `keep`."""
        now = self._rig.clock()
        spent_s = self._record.spent_s + now - self._updated_s
        self._updated_s = now
        self._record = replace(self._record, spent_s=spent_s, **fields)
        self._keep(self._record)

    # Searching in simulation

    def _search(self, current: Arrangement) -> None:
        """Records the trials' load, the simulated candidates and the finalists among them."""
        self._rig.tell(SearchStatus("Searching in simulation", max(0.0, self._left_s)))
        load, candidates, remark = self._simulate(current)
        slower_speeds = {name: speeds.scaled(SLOWER_DEVICE_FACTOR) for name, speeds in self._speeds.items()}
        predict_slower = Explorer(self._rig, current, self._goal, slower_speeds, load).figures_for
        finalists = finalists_among(candidates, self._goal, self._record.calibration_error, predict_slower)
        if current.project.services:
            finalists = without_idle_engines(candidates, finalists, self._goal)
        remarks = (remark,) if remark else ()
        self._update(load=load, candidates=tuple(candidates), finalists=tuple(finalists), remarks=remarks)
        if not self._rig.simulated:
            self._add_variants(
                min((CURRENT, *finalists), key=lambda index: self._goal.rank(candidates[index].predicted))
            )

    def _add_variants(self, base_index: int) -> None:
        """Adds, as finalists, the changes to the best simulated candidate that cannot be predicted."""
        record = self._record
        base = self._rig.arrange(record.candidates[base_index].changes)
        assert base
        listed = [
            self._rig.arrange(record.candidates[index].changes) for index in (CURRENT, *record.finalists)
        ]
        variants = list(variants_of(base, self._rig, {known.identity for known in listed if known}))
        remarks = (NO_TRANSCRIPTS,) if cannot_check_words(base, self._rig) else ()
        self._add_finalists(variants, base=base_index, remarks=(*record.remarks, *remarks))

    def _add_finalists(self, candidates: Sequence[Candidate], **fields: object) -> None:
        record = self._record
        indexes = range(len(record.candidates), len(record.candidates) + len(candidates))
        self._update(
            candidates=(*record.candidates, *candidates), finalists=(*record.finalists, *indexes), **fields
        )

    def _simulate(self, current: Arrangement) -> SimulatedSearch:
        until_s = self._rig.clock() + _SEARCH_SHARE * self._left_s
        trial_s = (self._left_s - _USUAL_STARTS * self._start_s) / _USUAL_TRIALS
        load = trial_load(self._rig, current, self._speeds, trial_s)
        if self._goal.higher_is_better:
            return search_most_load(self._rig, current, self._speeds, load, until_s)
        explorer = Explorer(self._rig, current, self._goal, self._speeds, load)
        return SimulatedSearch(load, explorer.explore(until_s))

    # Screening

    def _screen(self) -> None:
        """Runs the current settings and the finalists, and records the challenger if there is one.

        Raises _OutOfTimeError if not even the current settings can be run.
        """
        # The runs that confirmed an earlier challenger are no longer fresh, but they still screen.
        trials = tuple(replace(trial, confirming=False) for trial in self._record.trials)
        self._update(trials=trials, challenger=None)
        finalists = [index for index in self._record.finalists if index in self._arrangements]
        self._screen_current(finalists)
        self._screen_finalists(finalists)
        self._screen_joined_variants()
        while (index := self._leader_to_repeat()) is not None:
            self._run_trial(index, later=self._likely_confirmation(index))
        if not any(trial.figures for trial in self._record.trials):
            error = self._record.trials[0].error
            self._update(trials=())  # so that it can be resumed once that is mended
            raise EdgeTunerError(f"No set-up could be run. {error}")
        self._choose_challenger(finalists)

    def _screen_current(self, finalists: Sequence[int]) -> None:
        if self._runs(CURRENT):
            return
        if not self._has_time([CURRENT]):
            raise _OutOfTimeError
        later = [*finalists, *_interleaved(finalists[0], LEAST_PAIRS)] if finalists else []
        self._run_trial(CURRENT, later=later)

    def _screen_finalists(self, finalists: Sequence[int]) -> None:
        """Runs each finalist once. After one has completed a run, time is saved for the confirmation."""
        for position, index in enumerate(finalists):
            if self._runs(index):
                continue
            confirmation = self._likely_confirmation(index)
            one_has_completed = any(any(self._runs(finalist)) for finalist in finalists)
            needed = [index, *confirmation] if one_has_completed else [index]
            if self._has_time(needed):
                still_to_screen = self._predicted_among(finalists[position + 1 :])
                self._run_trial(index, later=[*still_to_screen, *confirmation])

    def _screen_joined_variants(self) -> None:
        """Where several variants have each gained, it runs one more finalist that has all their changes."""
        changes = joined_changes(self._record)
        if changes is None or not (joined := self._rig.arrange(changes)):
            return
        assert self._record.load
        index = len(self._record.candidates)
        self._arrangements[index] = joined.with_load(self._record.load)
        self._add_finalists([Candidate(changes=joined.changes, engines=joined.engine_count, predicted=None)])
        self._screen_finalists([index])

    def _predicted_among(self, indexes: Sequence[int]) -> list[int]:
        return [index for index in indexes if self._record.candidates[index].predicted]

    def _likely_confirmation(self, index: int) -> list[int]:
        """Returns the runs that would confirm the leader, or this finalist if the current settings lead."""
        leader = self._ranking()[0]
        return _interleaved(index if leader == CURRENT else leader, LEAST_PAIRS)

    def _runs(self, index: int) -> list[Figures | None]:
        return runs_of(self._record, index)

    def _score(self, index: int) -> float:
        return mean_score(self._goal, self._runs(index))

    def _ranking(self) -> list[int]:
        """Returns the current settings and the finalists by their measured scores, best first."""
        return sorted(self._arrangements, key=self._score)

    def _noise(self) -> float:
        """Returns the mean spread between repeated runs, as the logarithm of a ratio of scores."""
        spreads = []
        for index in self._arrangements:
            scores = [self._goal.score(run) for run in self._runs(index)]
            if len(scores) > 1 and max(scores) < math.inf:
                spreads.append(math.log(max(scores) / min(scores)))
        return fmean(spreads) if spreads else _USUAL_NOISE

    def _leader_to_repeat(self) -> int | None:
        """Returns one of the two leaders while noise hides their order and there is time, or else None."""
        leaders = self._ranking()[:2]
        if len(leaders) < 2:
            return None
        first, second = leaders
        if self._score(second) >= self._score(first) * math.exp(self._noise()):
            return None

        def cost_of_repeat(index: int) -> tuple[int, int]:
            return len(self._runs(index)), self._arrangements[index].engines_to_start(self._running)

        repeated = min(leaders, key=cost_of_repeat)
        if len(self._runs(repeated)) >= _MOST_SCREENINGS:
            return None
        a_finalist = max(leaders)  # the current settings have the lowest index
        return repeated if self._has_time([repeated, *_interleaved(a_finalist, LEAST_PAIRS)]) else None

    def _choose_challenger(self, finalists: Sequence[int]) -> None:
        best = self._ranking()[0]
        if self._score(best) < self._score(CURRENT) * (1 - NOTABLE_GAIN):
            self._update(challenger=best, pairs=self._pairs_to_confirm(best))
            return
        had_time_to_screen = any(self._runs(index) for index in self._record.finalists)
        if not had_time_to_screen and (predicted := self._predicted_among(finalists)):
            self._update(challenger=predicted[0], pairs=LEAST_PAIRS)

    def _pairs_to_confirm(self, challenger: int) -> int:
        """Returns the fewest pairs for a clear lead, and otherwise as many as there is time for."""
        if self._score(challenger) < self._score(CURRENT) * math.exp(-_CLEAR_LEAD * self._noise()):
            return LEAST_PAIRS
        counts = range(LEAST_PAIRS, _MOST_PAIRS + 1)
        affordable = [pairs for pairs in counts if self._has_time(_interleaved(challenger, pairs))]
        return max(affordable, default=LEAST_PAIRS)

    # Confirming

    def _confirm(self, challenger: int) -> None:
        """Runs the missing pairs, and stops early if the challenger fails. Raises _OutOfTimeError."""
        trials = self._record.trials
        order = _interleaved(challenger, self._record.pairs)
        done = len([trial for trial in trials if trial.confirming])
        if done % 2:  # half a pair from before a stop is no longer fresh
            self._update(trials=(*trials[:-1], replace(trials[-1], confirming=False)))
            done -= 1
        for first in range(done, len(order), 2):
            if self._failed_confirming(challenger):
                return
            if not self._has_time(order[first : first + 2]):
                raise _OutOfTimeError
            for position in (first, first + 1):
                self._run_trial(order[position], later=order[position + 1 :], confirming=True)

    def _failed_confirming(self, challenger: int) -> bool:
        runs = runs_of(self._record, challenger, confirming=True)
        return any(math.isinf(self._goal.score(run)) for run in runs)

    # Trials and their time

    @property
    def _left_s(self) -> float:
        return self._until_s - self._rig.clock()

    def _seconds_for(self, order: Sequence[int]) -> float:
        return seconds_for(
            self._record,
            self._arrangements,
            order,
            running=self._running,
            start_s=self._start_s,
        )

    def _has_time(self, order: Sequence[int]) -> bool:
        return self._seconds_for(order) <= self._left_s

    def _run_trial(self, index: int, *, later: Sequence[int], confirming: bool = False) -> None:
        """Measures a candidate and records the trial. `later` are the trials that are expected to follow."""
        arrangement = self._arrangements[index]
        self._cooling.wait(self._left_s)
        self._announce(index, later, confirming=confirming)
        started_engines = arrangement.engines_to_start(self._running)
        began_s = self._rig.clock()
        measured = self._rig.measure(arrangement)
        summary = measured.summary
        self._running = arrangement if summary else None
        starting_s = self._rig.clock() - began_s - summary.duration_s if summary and started_engines else 0
        trial = Trial(
            candidate=index,
            confirming=confirming,
            figures=figures_of(summary, arrangement, real=not self._rig.simulated) if summary else None,
            folder=measured.folder,
            start_s=max(0, starting_s) / max(1, started_engines),
            error=measured.error,
        )
        self._update(trials=(*self._record.trials, trial))
        passes_chunks_between_stages = (
            not arrangement.project.services and len(arrangement.plan.model.stages) > 1
        )
        if passes_chunks_between_stages and index == self._ranking()[0]:
            self._update(chunks=propose_chunks(measured.records, arrangement.plan.chunking.min_frames))

    def _announce(self, index: int, later: Sequence[int], *, confirming: bool) -> None:
        runs = 2 * self._record.pairs
        doing = f"Confirming, run {runs - len(later)} of {runs}" if confirming else "Trying"
        expected_s = min(self._left_s, self._seconds_for([index, *later]))
        left_s = max(self._seconds_for([index]), expected_s)
        self._rig.tell(SearchStatus(f"{doing}: {title_of(self._record.candidates[index])}", left_s))


class _OutOfTimeError(Exception):
    """The budget has no room for the next trial that the tuning cannot do without."""


def _interleaved(challenger: int, pairs: int) -> list[int]:
    """Returns the order of confirming runs.

    Each pair is the one before it reversed, which cancels a steady drift and halves the engine starts.
    """
    order: list[int] = []
    for pair in range(pairs):
        order += (CURRENT, challenger) if pair % 2 else (challenger, CURRENT)
    return order
