"""How far a rough prediction may be from what a run would measure."""

from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.rates import Spread as Spread
from edge_tuner.simulation.rough.steps import stage_processors
from edge_tuner.storage.chips import fitted_rates

# These two are assumed, since no published row shows them.
_GUESSED_FIGURES = 1.5  # how much wider the range is where a device's figures are a guess
_WITHOUT_PUBLISHED_SPEEDS = Spread(prompt=3, decoding=2.5)  # for speech, and engines new to a back end


def rough_spread(plan: Plan) -> Spread:
    """Returns factors that held nine in ten published speeds, in fits that had left those speeds out."""
    if not plan.engines:
        return _WITHOUT_PUBLISHED_SPEEDS
    rates = fitted_rates()
    processor, _ = stage_processors(plan, plan.engines[0], 0)
    *_, engine_level, chip_level = processor.levels(plan.kind)
    if plan.model.task != CHAT or engine_level not in rates.levels:
        spread = _WITHOUT_PUBLISHED_SPEEDS
    elif chip_level in rates.levels:
        spread = rates.fitted_chip_spread
    else:
        spread = rates.other_chip_spread
    widening = _GUESSED_FIGURES if processor.is_guessed else 1
    return Spread(prompt=spread.prompt * widening, decoding=spread.decoding * widening)


def rests_on_published_speeds(spread: Spread) -> bool:
    """Returns whether a rough prediction with this spread is one that was scored, and assumes no figure."""
    return spread.decoding <= fitted_rates().other_chip_spread.decoding


def range_around(value: float, factor: float) -> tuple[float, float]:
    """Returns the low and the high end for a predicted time or rate."""
    return value / factor, value * factor
