"""What the trials so far say: who leads, who could still overtake, and where the predictions were wrong."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.project.project import WITHIN_TARGETS
from edge_tuner.schema.run.trials import CURRENT, Figures, Finding, TuningRecord
from edge_tuner.schema.statistics import student_t
from edge_tuner.search.calibration.refitting import run_noise
from edge_tuner.search.goals import NOTABLE_GAIN
from edge_tuner.search.tuner.scores import goal_of, mean_of, mean_score, runs_of

_NEGLIGIBLE_LEAD = 0.05  # no trial is spent on a rival that can be ahead by less than this
_NEAR_ATTAINMENT = 0.2  # a run that is short of the targets by less than this may have been unlucky
_DISAGREEING_FACTOR = 1.5
_LEAST_GAP_MS = 20


class Standings:
    """The measured set-ups of a record, compared with regard to the noise between runs."""

    def __init__(self, record: TuningRecord) -> None:
        self._record = record
        self._goal = goal_of(record)
        listed = {index: runs_of(record, index) for index in (CURRENT, *record.finalists)}
        self._runs = {index: runs for index, runs in listed.items() if runs}
        scores = [[self._goal.score(run) for run in self._admitted(index)] for index in self._runs]
        self.noise = run_noise(scores)  # as the logarithm of a ratio
        self._freedoms = 1 + sum(len(own) - 1 for own in scores if own)

    def run_count(self, index: int) -> int:
        return len(self._runs.get(index, ()))

    def score(self, index: int) -> float:
        """Returns the mean score, or infinity if it is ruled out. Two good runs make up for a near miss."""
        admitted = self._admitted(index)
        is_clean = len(admitted) == self.run_count(index)
        is_forgiven = self._near_miss(index) is not None and len(admitted) >= 2
        return mean_score(self._goal, admitted) if is_clean or is_forgiven else math.inf

    @property
    def best(self) -> int:
        """The set-up with the best score. Where all are ruled out, it is the one that came nearest.

        An unpredicted change may cost something that no trial shows, so it must lead its base by more
        than the noise.
        """

        def rank(index: int) -> tuple[float, ...]:
            worst_run = max(map(self._goal.rank, self._runs[index]))
            return self.score(index), *worst_run[1:]

        best = min(self._runs, key=rank, default=CURRENT)
        base = self._record.base
        if self._record.candidates[best].predicted or not base or base not in self._runs:
            return best  # Where the base is the current settings, the confirmation judges that lead.
        margin = max(NOTABLE_GAIN, self._standard_error(best, base))
        return best if self.score(best) * math.exp(margin) <= self.score(base) else base

    @property
    def leader(self) -> int:
        """The best set-up if it is notably better than the current settings, and otherwise those."""
        best = self.best
        return best if self.score(best) < self.score(CURRENT) * (1 - NOTABLE_GAIN) else CURRENT

    def with_scores(self) -> list[int]:
        """Returns the set-ups that are not ruled out, best first."""
        return sorted((index for index in self._runs if self.score(index) < math.inf), key=self.score)

    def open_rivals(self) -> list[int]:
        """Returns the set-ups that only noise may have put behind the leader, the most promising first."""
        leader = self.leader
        leads = {index: self._possible_lead(index, leader) for index in self._runs if index != leader}
        rivals = [index for index, lead in leads.items() if lead > _NEGLIGIBLE_LEAD]
        return sorted(rivals, key=lambda index: -leads[index])

    def _possible_lead(self, rival: int, leader: int) -> float:
        """Returns the top of the 95% interval of the rival's lead, as the logarithm of a ratio."""
        score = self.score(rival)
        if math.isinf(score):
            score = self._goal.score(self._near_miss(rival))
        if math.isinf(score):
            return -math.inf
        reach = student_t(self._freedoms) * self._standard_error(rival, leader)
        return math.log(self.score(leader) / score) + reach

    def _standard_error(self, one: int, other: int) -> float:
        return self.noise * math.sqrt(1 / self.run_count(one) + 1 / self.run_count(other))

    def _admitted(self, index: int) -> list[Figures | None]:
        return [run for run in self._runs.get(index, ()) if self._goal.score(run) < math.inf]

    def _near_miss(self, index: int) -> Figures | None:
        """Returns the only run that was ruled out, as it would be with a little luck, if that admits it."""
        missed = [run for run in self._runs.get(index, ()) if math.isinf(self._goal.score(run))]
        if len(missed) != 1 or not (run := missed[0]):
            return None
        lucky = replace(run, lost=max(0, run.lost - 1))
        if not self._goal.admits(lucky):
            lucky = replace(lucky, attainment=lucky.attainment + _NEAR_ATTAINMENT)
        return lucky if self._goal.score(lucky) < math.inf else None


class Disagreement(NamedTuple):
    """A set-up whose p95 wait was far from what had been predicted before its first trial."""

    candidate: int
    predicted_ms: float
    measured_ms: float

    @property
    def factor(self) -> float:
        return max(self.predicted_ms / self.measured_ms, self.measured_ms / self.predicted_ms)


def prediction_for(record: TuningRecord, index: int) -> Figures | None:
    """Returns the last prediction that was made without a run of the candidate itself."""
    first_trial = next((trial for trial in record.trials if trial.candidate == index), None)
    return (first_trial.predicted if first_trial else None) or record.candidates[index].predicted


def disagreements(record: TuningRecord) -> list[Disagreement]:
    """Returns the widest first. The simulated engine has none: its runs are no measurements."""
    if record.simulated or not record.trials:
        return []
    found = []
    for index in (CURRENT, *record.finalists):
        predicted_ms = mean_of([prediction_for(record, index)], "ttfb_p95_ms")
        measured_ms = mean_of(runs_of(record, index), "ttfb_p95_ms")
        if predicted_ms and measured_ms and abs(measured_ms - predicted_ms) > _LEAST_GAP_MS:
            found.append(Disagreement(index, predicted_ms, measured_ms))
    wide = [gap for gap in found if gap.factor > _DISAGREEING_FACTOR]
    return sorted(wide, key=lambda gap: -gap.factor)


def chosen_by(record: TuningRecord, finding: Finding) -> int:
    """Returns the set-up that a finding advises, or the one that came nearest if none held the load."""
    return Standings(record).best if finding.outcome == "none" else finding.winner


def misses_targets(record: TuningRecord, index: int) -> bool:
    """Returns whether, over all of a set-up's runs, too few requests were within the targets."""
    runs = runs_of(record, index)
    return any(runs) and round(mean_of(runs, "attainment"), 6) < WITHIN_TARGETS
