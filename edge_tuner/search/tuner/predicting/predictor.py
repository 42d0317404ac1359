"""Searches in simulation, at speeds that every real trial improves."""

from collections.abc import Mapping, Sequence

from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.run.trials import CURRENT, Candidate, Figures, Finding, Relief
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.search.calibration.refitting import refit
from edge_tuner.search.goals import Goal
from edge_tuner.search.rig import Arrangement, Measurement, SpeedsByService
from edge_tuner.search.tuner.predicting.exploring import Explorer
from edge_tuner.search.tuner.predicting.finalists import (
    MOST_FINALISTS,
    SLOWER_DEVICE_FACTOR,
    finalists_among,
    without_idle_engines,
)
from edge_tuner.search.tuner.predicting.loads import SimulatedSearch, search_most_load, trial_load
from edge_tuner.search.tuner.predicting.neighbours import next_neighbour
from edge_tuner.search.tuner.predicting.relief import find_relief
from edge_tuner.search.tuner.progress import Progress
from edge_tuner.search.tuner.scores import runs_of
from edge_tuner.search.tuner.standings import chosen_by, misses_targets

# Shares of the time that is left.
_FIRST_SEARCH_SHARE = 0.15
_LATER_SEARCH_SHARE = 0.03
# What a whole tuning usually takes, for dividing its budget.
_USUAL_TRIALS = 16
_USUAL_STARTS = 10
_NOTABLE_SHIFT = 0.05  # a fit that moves no prediction this far would lead a search to the same end


class Predictor:
    """Holds the speeds, and proposes the finalists that a simulation can find. The tuner makes it."""

    def __init__(self, progress: Progress, evidence: Mapping[str, Evidence]) -> None:
        self._progress = progress
        self._rig = progress.rig
        self._evidence = evidence
        self._latest_explorer: Explorer | None = None  # with what it has predicted at the latest speeds
        self._searched_with: Explorer | None = None  # the one that found the present finalists

    def learn(self, arrangement: Arrangement, measured: Measurement) -> None:
        """Fits the speeds again, to a trial and to all that came before it. Guessed tokens teach nothing."""
        if self._rig.simulated or any(plan.speculation_words for plan in arrangement.plans.values()):
            return
        evidence = refit(self._evidence, arrangement, measured, self._rig.workload(self._load))
        if evidence != self._evidence:
            self._evidence = evidence
            self._latest_explorer = None

    def figures_for(self, index: int) -> Figures | None:
        """Returns a candidate's prediction at the latest speeds, or None if it can only be measured."""
        arrangement = self._progress.arrangement(index)
        is_predictable = self._progress.record.candidates[index].predicted is not None
        return self._explorer.predict(arrangement) if is_predictable else None

    def search_first(self, start_s: float) -> None:
        """Records the trials' load, the simulated candidates and the finalists among them."""
        progress = self._progress
        progress.update(task=progress.current.task)
        self._rig.tell(SearchStatus("Searching in simulation", max(0.0, progress.left_s)))
        load, candidates, remark = self._simulate(start_s)
        progress.update(
            load=load,
            candidates=tuple(candidates),
            finalists=tuple(self._finalists_among(candidates, load, measured=(CURRENT,))),
            remarks=(remark,) if remark else (),
        )

    def search_again(self) -> None:
        """Replaces the predicted finalists that still wait for a trial with the best at the latest speeds."""
        progress = self._progress
        record = progress.record
        listed = {
            index: own for index, own in progress.listed().items() if record.candidates[index].predicted
        }
        measured = [index for index in listed if runs_of(record, index)]
        if not self._predictions_have_shifted(listed):
            return
        self._searched_with = self._explorer
        until_s = self._rig.clock() + _LATER_SEARCH_SHARE * progress.left_s
        candidates = self._explorer.explore_again([*listed.values(), *self._best_of_each_count()], until_s)
        measured_changes = [listed[index].changes for index in measured]
        places = [place for place, found in enumerate(candidates) if found.changes in measured_changes]
        finalists = [candidates[place] for place in self._finalists_among(candidates, self._load, places)]
        # Once the usual count has been measured, a further one must promise more than all of those.
        free_places = MOST_FINALISTS - len([index for index in measured if index != CURRENT])
        if free_places < 1:
            best_measured = min(map(self.figures_for, measured), key=self._goal.rank)
            finalists = [own for own in finalists[:1] if self._goal.beats(own.predicted, best_measured)]
        progress.add_finalists(finalists[: max(1, free_places)], dropping=listed.keys() - measured)

    def add_neighbour(self, index: int) -> None:
        """Adds a finalist that differs from a measured set-up in one setting, if one is left to try."""
        if neighbour := next_neighbour(self._progress, self._explorer, self._goal, index):
            self._progress.add_finalists([neighbour])

    def relief_for(self, finding: Finding) -> Relief | None:
        """Returns what would meet the targets, if the set-up that a finding ends with misses them."""
        record = self._progress.record
        index = chosen_by(record, finding)
        arrangement = self._progress.arrangement(index)
        if not misses_targets(record, index):
            return None
        return find_relief(self._rig, arrangement, self._speeds, runs_of(record, index))

    @property
    def _goal(self) -> Goal:
        return self._progress.goal

    @property
    def _load(self) -> Load:
        assert self._progress.record.load
        return self._progress.record.load

    @property
    def _speeds(self) -> SpeedsByService:
        return {name: evidence.speeds for name, evidence in self._evidence.items()}

    @property
    def _explorer(self) -> Explorer:
        if not self._latest_explorer:
            self._latest_explorer = self._explorer_for(self._speeds, self._load)
        return self._latest_explorer

    def _explorer_for(self, speeds: SpeedsByService, load: Load) -> Explorer:
        return Explorer(self._rig, self._progress.current, self._goal, speeds, load)

    def _simulate(self, start_s: float) -> SimulatedSearch:
        current = self._progress.current
        left_s = self._progress.left_s
        until_s = self._rig.clock() + _FIRST_SEARCH_SHARE * left_s
        trial_s = (left_s - _USUAL_STARTS * start_s) / _USUAL_TRIALS
        load = trial_load(self._rig, current, self._speeds, trial_s)
        if self._goal.higher_is_better:
            return search_most_load(self._rig, current, self._speeds, load, until_s)
        return SimulatedSearch(load, self._explorer_for(self._speeds, load).explore(until_s))

    def _finalists_among(
        self, candidates: Sequence[Candidate], load: Load, measured: Sequence[int]
    ) -> list[int]:
        slower_speeds = {name: speeds.scaled(SLOWER_DEVICE_FACTOR) for name, speeds in self._speeds.items()}
        predict_slower = self._explorer_for(slower_speeds, load).figures_for
        error = self._progress.record.calibration_error
        finalists = finalists_among(candidates, self._goal, error, predict_slower, measured)
        if self._progress.current.project.services:
            return without_idle_engines(candidates, finalists, self._goal, measured)
        return finalists

    def _best_of_each_count(self) -> list[Arrangement]:
        """Returns the best set-up that was found for each count of engines, listed or not."""
        simulated = [candidate for candidate in self._progress.record.candidates if candidate.predicted]
        worst_first = sorted(
            simulated, key=lambda candidate: self._goal.rank(candidate.predicted), reverse=True
        )
        best = {candidate.engines: candidate for candidate in worst_first}
        arrangements = (self._rig.arrange(candidate.changes) for candidate in best.values())
        return [arrangement for arrangement in arrangements if arrangement]

    def _predictions_have_shifted(self, listed: Mapping[int, Arrangement]) -> bool:
        """Returns whether the latest speeds give a listed set-up another wait than the last search did."""
        if self._rig.simulated:
            return False
        for index, arrangement in listed.items():
            recorded = self._progress.record.candidates[index].predicted
            before = self._searched_with.predict(arrangement) if self._searched_with else recorded
            now = self.figures_for(index)
            before_ms = before.ttfb_p95_ms if before else None
            now_ms = now.ttfb_p95_ms if now else None
            if before_ms and now_ms and abs(now_ms / before_ms - 1) > _NOTABLE_SHIFT:
                return True
        return False
