"""Searches the settings in simulation."""

from collections.abc import Collection, Sequence

from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.run.trials import Candidate, Changes, Figures
from edge_tuner.search.goals import Goal
from edge_tuner.search.prediction.figures import predict_figures
from edge_tuner.search.prediction.prefix_keys import may_share_prefixes
from edge_tuner.search.rig import Arrangement, Rig, SpeedsByService, key_of
from edge_tuner.search.tuner.space import (
    changes_to_try,
    engine_counts,
    held_keys,
    is_held,
    searched_keys,
    shorter_context,
)

_MOST_SWEEPS = 3  # over all searched settings, from one starting point

Behaviour = tuple[tuple[bytes, ...], tuple[Routing, ...]]


def behaviour_of(arrangement: Arrangement) -> Behaviour:
    """Returns its engines and their routing. Arrangements that are equal in those would run alike."""
    routings = (service.routing for service in service_projects(arrangement.project).values())
    return arrangement.identity, tuple(routings)


class Explorer:
    """Searches the settings in simulation, under one load and at one set of speeds.

    The predictor makes it. From each starting point it changes one setting at a time, and keeps a change that
    is notably better. It predicts the same engines with the same routing only once.
    """

    def __init__(
        self, rig: Rig, current: Arrangement, goal: Goal, speeds: SpeedsByService, load: Load
    ) -> None:
        self._rig = rig
        self._current = current
        self._goal = goal
        self._speeds = speeds
        self._load = load
        self._workload = rig.workload(load)
        self._candidates: dict[Behaviour, Candidate] = {}

    def explore(self, until_s: float) -> list[Candidate]:
        """Returns every candidate that it has predicted by `until_s`, the current settings first."""
        self.predict(self._current)
        keys = self.searched_keys()
        starting_points = self._starting_points(self._held_keys())
        for done, starting_point in enumerate(starting_points):
            now = self._rig.clock()
            time_share_s = (until_s - now) / (len(starting_points) - done)
            self._descend(starting_point, keys, now + time_share_s)
        return list(self._candidates.values())

    def explore_again(self, known: Sequence[Arrangement], until_s: float) -> list[Candidate]:
        """Does what `explore` does, but quickly: it makes one sweep from the best that is already known."""
        best = min((self._current, *known), key=lambda start: self._goal.rank(self.predict(start)))
        self._descend(best, self.searched_keys(), until_s, sweeps=1)
        return list(self._candidates.values())

    def figures_for(self, candidate: Candidate) -> Figures | None:
        """Returns a candidate's figures at this explorer's speeds, or None if it cannot be planned."""
        arrangement = self._rig.arrange(candidate.changes)
        return self.predict(arrangement) if arrangement else None

    def searched_keys(self) -> list[str]:
        return searched_keys(self._current, self._held_keys())

    def _held_keys(self) -> set[str]:
        """Returns the settings that the user holds, and those that it would be useless to search."""
        project = self._current.project
        held = held_keys(project.search.hold)
        for name, service in service_projects(project).items():
            cache_can_help = may_share_prefixes(self._workload, self._current.plans[name].model.task)
            if not cache_can_help and not service.tuning.prefix_cache_bytes:
                held.add(key_of(name, "prefix_cache_bytes"))
            if service.tuning.cpus:
                held.add(key_of(name, "max_cpus"))
        return held

    def _starting_points(self, held: Collection[str]) -> list[Arrangement]:
        """Returns an arrangement for every engine count and context that is searched and that fits."""
        current = self._current
        # The class rules leave out most of what is searched.
        on_class_rules = [
            key_of(name, "rules") for name, plan in current.plans.items() if plan.rules != "fit"
        ]
        rules: Changes = {key: "fit" for key in on_class_rules if not is_held(key, held)}
        if current.project.services:
            return [self._rig.arrange(rules) or current]
        shorter = shorter_context(current, self._rig.workload(current.project.workload), held)
        contexts: list[Changes] = [{}, shorter] if shorter else [{}]
        counts = [current.engine_count] if "engines" in held else engine_counts(current.plan)
        arrangements = (
            self._rig.arrange({**rules, **context, "engines": count})
            for count in counts
            for context in contexts
        )
        return [arrangement for arrangement in arrangements if arrangement]

    def _descend(
        self, best: Arrangement, keys: Sequence[str], until_s: float, sweeps: int = _MOST_SWEEPS
    ) -> None:
        """Improves an arrangement setting by setting, until a sweep changes nothing or the time is up."""
        for _ in range(sweeps):
            best_before_sweep = best
            for key in keys:
                best = self._with_best_value(best, key)
                if self._rig.clock() > until_s:
                    return
            if best is best_before_sweep:
                return

    def _with_best_value(self, arrangement: Arrangement, key: str) -> Arrangement:
        best = arrangement
        self.predict(best)  # first, or a neighbour whose change has no effect would be listed in its place
        for changes in changes_to_try(arrangement, key):
            neighbour = self._rig.arrange(changes)
            if neighbour and self._goal.beats(self.predict(neighbour), self.predict(best)):
                best = neighbour
        return best

    def predict(self, arrangement: Arrangement) -> Figures | None:
        """Returns an arrangement's figures under this explorer's load, and makes a candidate of it."""
        key = behaviour_of(arrangement)
        if key not in self._candidates:
            under_load = arrangement.with_load(self._load)
            self._candidates[key] = Candidate(
                changes=arrangement.changes,
                engines=arrangement.engine_count,
                predicted=predict_figures(self._rig, under_load, self._speeds, self._workload),
            )
        return self._candidates[key].predicted
