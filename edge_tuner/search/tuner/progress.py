"""How far a tuning has come: its record, its candidates' plans and the time that is left."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from edge_tuner.schema.errors import DoesNotFitError
from edge_tuner.schema.run.trials import CURRENT, Candidate, TuningRecord
from edge_tuner.search.goals import Goal
from edge_tuner.search.rig import Arrangement, Rig
from edge_tuner.search.tuner.scores import goal_of


class OutOfTimeError(Exception):
    """The budget has no room for a trial that the tuning cannot do without."""


class Progress:
    """What the tuner's parts share. The tuner makes it. A candidate is named by its index in the record."""

    def __init__(
        self, rig: Rig, record: TuningRecord, keep: Callable[[TuningRecord], object], until_s: float
    ) -> None:
        if not (current := rig.arrange({})):
            raise DoesNotFitError("The current settings do not fit, so there is nothing to compare with.")
        self.rig = rig
        # A stored finalist may have ceased to fit, where less memory is free now.
        fitting = (index for index in record.finalists if rig.arrange(record.candidates[index].changes))
        self.record = replace(record, finalists=tuple(fitting))
        self.current = current  # under the project's own load
        self._keep = keep
        self._until_s = until_s
        self._updated_s = rig.clock()
        self._arrangements: dict[int, Arrangement] = {}

    @property
    def goal(self) -> Goal:
        return goal_of(self.record)

    @property
    def left_s(self) -> float:
        return self._until_s - self.rig.clock()

    def update(self, **fields: object) -> None:
        """Changes the record, adds the time since its last change, and has it kept."""
        now = self.rig.clock()
        spent_s = self.record.spent_s + now - self._updated_s
        self._updated_s = now
        self.record = replace(self.record, spent_s=spent_s, **fields)
        self._keep(self.record)

    def arrangement(self, index: int) -> Arrangement:
        """Returns the current settings or a finalist, under the trials' load."""
        if index not in self._arrangements:
            arrangement = self.rig.arrange(self.record.candidates[index].changes)
            assert arrangement
            assert self.record.load
            self._arrangements[index] = arrangement.with_load(self.record.load)
        return self._arrangements[index]

    def listed(self) -> dict[int, Arrangement]:
        """Returns the current settings and the finalists."""
        return {index: self.arrangement(index) for index in (CURRENT, *self.record.finalists)}

    def add_finalists(
        self, added: Iterable[Candidate], *, dropping: Iterable[int] = (), **fields: object
    ) -> None:
        """Makes finalists of candidates. One that the record already has keeps its index."""
        candidates = list(self.record.candidates)
        dropped = set(dropping)
        finalists = [index for index in self.record.finalists if index not in dropped]
        for candidate in added:
            same = (index for index, known in enumerate(candidates) if _are_same(known, candidate))
            index = next(same, len(candidates))
            if index == len(candidates):
                candidates.append(candidate)
            if index not in (CURRENT, *finalists):
                finalists.append(index)
        self.update(candidates=tuple(candidates), finalists=tuple(finalists), **fields)


def _are_same(one: Candidate, other: Candidate) -> bool:
    return one.changes == other.changes and (one.predicted is None) == (other.predicted is None)
