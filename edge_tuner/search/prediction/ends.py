"""The speeds at the fast and at the slow end of what a device may turn out to do.

Each end is simulated in full, because a queue turns a step that is twice as slow into a far longer wait.
"""

from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import KNOTS, WIDE_TOKENS, Calibration, CoreCost, Speeds, StepCost
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.simulation.rough.ranges import Spread, rough_spread

# If errors are normal, 19 in 20 lie within three times their median.
_MEDIAN_ERRORS = 3
# Probes are made within minutes of each other, and so miss how a machine differs from one hour to the next.
_LEAST_MARGIN = 0.25


class Ends(NamedTuple):
    fast: Speeds
    slow: Speeds


def spread_of(plan: Plan, trusted: Calibration | None) -> Spread:
    """Returns how far a plan's step costs may be off, with a calibration that still applies or with none."""
    if not trusted:
        return rough_spread(plan)
    factor = 1 + max(_LEAST_MARGIN, _MEDIAN_ERRORS * trusted.error)
    return Spread(prompt=factor, decoding=factor)


def ends_of(plan: Plan, speeds: Speeds, spread: Spread) -> Ends:
    return Ends(
        fast=_taking_longer(plan, speeds, 1 / spread.prompt, 1 / spread.decoding),
        slow=_taking_longer(plan, speeds, spread.prompt, spread.decoding),
    )


def _taking_longer(plan: Plan, speeds: Speeds, prompt: float, decoding: float) -> Speeds:
    """Returns speeds at which prompts and generated tokens take these many times as long."""
    if len(plan.model.stages) > 1:  # Such a model's speed is one factor, and most of its work is decoding.
        return speeds.scaled(decoding)
    costs = {
        max(1, len(planned.stages[0].cpus)): _scaled_cost(simulated.cost, prompt, decoding)
        for planned, simulated in zip(plan.engines, simulated_engines(plan, speeds=speeds), strict=True)
    }
    return replace(speeds, by_cores=tuple(CoreCost(cores=cores, cost=cost) for cores, cost in costs.items()))


def _scaled_cost(cost: StepCost, prompt: float, decoding: float) -> StepCost:
    steps_s = [
        seconds * (decoding if tokens < WIDE_TOKENS else prompt)
        for tokens, seconds in zip(KNOTS, cost.step_s, strict=True)
    ]
    if prompt < decoding:  # A large step must not become cheaper than a small one.
        steps_s = list(accumulate(steps_s, max))
    return replace(
        cost.scaled(decoding),
        step_s=tuple(steps_s),
        prefill_pair_s=cost.prefill_pair_s * prompt,
        request_s=cost.request_s * prompt,
    )
