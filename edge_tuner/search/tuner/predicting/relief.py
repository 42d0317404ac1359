"""What would let a set-up that misses its targets meet them: less load, or a quicker model."""

import math
from collections.abc import Callable

from edge_tuner.schema.run.trials import Figures, Relief
from edge_tuner.search.goals import holds
from edge_tuner.search.prediction.figures import predict_figures
from edge_tuner.search.rig import Arrangement, Rig, SpeedsByService
from edge_tuner.search.tuner.predicting.loads import LOWEST_LEVEL, at_level, highest_level_held, load_ratio
from edge_tuner.search.tuner.scores import Runs, mean_of

_WIDEST_FACTOR = 20  # by which a step's time is varied, either way
_PRECISION = 1.03


def find_relief(rig: Rig, arrangement: Arrangement, speeds: SpeedsByService, runs: Runs) -> Relief | None:
    """Returns None if the simulation does not show the miss, and so cannot say what would end it.

    The speeds are first scaled until the simulation gives the measured wait, so it starts from the truth.
    """
    load = arrangement.project.workload
    workload = rig.workload(load)

    def scaled(factor: float) -> SpeedsByService:
        return {name: own.scaled(factor) for name, own in speeds.items()}

    def predicted(factor: float) -> Figures:
        return predict_figures(rig, arrangement, scaled(factor), workload)

    measured_ms = mean_of(runs, "ttfb_p95_ms")
    matching = _largest_factor(lambda factor: (predicted(factor).ttfb_p95_ms or math.inf) <= measured_ms)
    if matching is None or holds(predicted(matching * _PRECISION)):
        return None
    matching *= _PRECISION  # the slow side of the match
    level = highest_level_held(rig, arrangement, scaled(matching), load, most=-1)
    quick_enough = _largest_factor(lambda factor: factor < 1 and holds(predicted(matching * factor)))
    return Relief(
        load_share=round(load_ratio(at_level(load, level), load), 3) if level >= LOWEST_LEVEL else None,
        step_time_share=None if quick_enough is None else round(quick_enough, 3),
    )


def _largest_factor(is_small_enough: Callable[[float], bool]) -> float | None:
    """Bisects the factors on a step's time. It returns None if not even the smallest is small enough."""
    low = 1 / _WIDEST_FACTOR
    high = float(_WIDEST_FACTOR)
    if not is_small_enough(low):
        return None
    while high / low > _PRECISION:
        middle = math.sqrt(low * high)
        if is_small_enough(middle):
            low = middle
        else:
            high = middle
    return low
