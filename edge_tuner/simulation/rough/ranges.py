"""How far a rough prediction may be from what a run would measure."""

from typing import NamedTuple

from edge_tuner.schema.plan.plan import Plan
from edge_tuner.storage.chips import discrete_gpu_of, processor_of


class Spread(NamedTuple):
    """The factors by which a rough prediction may be off, either way. Both are above 1."""

    prompt: float  # for the time to the first output
    decoding: float  # for the pace of the output after that


def rough_spread(plan: Plan) -> Spread:
    is_known = discrete_gpu_of(plan.device) or processor_of(plan.device)
    return Spread(prompt=3, decoding=2) if is_known else Spread(prompt=4, decoding=3)


def range_around(value: float, factor: float) -> tuple[float, float]:
    """Returns the low and the high end for a predicted time or rate."""
    return value / factor, value * factor
