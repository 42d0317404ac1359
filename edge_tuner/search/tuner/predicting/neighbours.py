"""Set-ups to measure once the predictions have proved wrong: the best so far, with one setting changed.

The simulation no longer picks them. It only keeps out those that it finds hopeless.
"""

from collections.abc import Collection, Sequence

from edge_tuner.schema.run.trials import Candidate
from edge_tuner.search.goals import Goal
from edge_tuner.search.rig import Arrangement
from edge_tuner.search.tuner.predicting.exploring import Behaviour, Explorer, behaviour_of
from edge_tuner.search.tuner.progress import Progress
from edge_tuner.search.tuner.scores import mean_score, runs_of
from edge_tuner.search.tuner.space import changes_to_try, held_keys

_MOST_VALUES = 4  # of one setting, over all finalists
_HOPELESS_FACTOR = 2  # times the score of the set-up that is varied


def next_neighbour(progress: Progress, explorer: Explorer, goal: Goal, index: int) -> Candidate | None:
    """Varies the setting of which the fewest values have been tried, to the value farthest from those."""
    listed = progress.listed()
    centre = listed[index]
    known = {behaviour_of(arrangement) for arrangement in listed.values()}
    scores = goal.score(explorer.predict(centre)), mean_score(goal, runs_of(progress.record, index))
    hopeless_score = _HOPELESS_FACTOR * max(scores)
    keys = explorer.searched_keys()
    if not centre.project.services and "engines" not in held_keys(centre.project.search.hold):
        keys.insert(0, "engines")
    tried = {key: {arrangement.changes.get(key) for arrangement in listed.values()} for key in keys}
    for key in sorted(keys, key=lambda key: len(tried[key])):
        if len(tried[key]) >= _MOST_VALUES:
            break
        choices = [progress.rig.arrange(changes) for changes in changes_to_try(centre, key)]
        for neighbour in _farthest_first(choices, key, tried[key], known):
            predicted = explorer.predict(neighbour)
            if goal.score(predicted) <= hopeless_score:
                # What cannot be predicted of the centre cannot be predicted of its neighbour.
                kept = predicted if progress.record.candidates[index].predicted else None
                return Candidate(changes=neighbour.changes, engines=neighbour.engine_count, predicted=kept)
    return None


def _farthest_first(
    choices: Sequence[Arrangement | None], key: str, values: Collection[object], known: Collection[Behaviour]
) -> list[Arrangement]:
    """Returns the choices that fit and are new, by their distance in the list from those that were tried."""
    fitting = [choice for choice in choices if choice]
    tried_places = [
        place
        for place, choice in enumerate(fitting)
        if behaviour_of(choice) in known or choice.changes.get(key) in values
    ]
    distances = {
        place: min((abs(place - other) for other in tried_places), default=0)
        for place, choice in enumerate(fitting)
        if behaviour_of(choice) not in known
    }
    return [fitting[place] for place in sorted(distances, key=lambda place: -distances[place])]
