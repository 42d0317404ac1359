"""The few costs that a fit looks for. The time of any work is linear in them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from edge_tuner.scheduling.job import Stride
from edge_tuner.schema.plan.speeds import KNOTS, WIDE_TOKENS, StepCost


class Terms(NamedTuple):
    """Either what each of these costs, in seconds, or how often some work paid for each."""

    narrow_pass: float = 0.0  # reading the weights
    narrow_token: float = 0.0
    wide_pass: float = 0.0  # reading them, and unpacking or uploading them
    wide_token: float = 0.0
    prefill_pair: float = 0.0
    decode_pair: float = 0.0
    sequence: float = 0.0
    request: float = 0.0

    def as_cost(self, tile_tokens: int) -> StepCost:
        def pass_s(tokens: int) -> float:
            if tokens < WIDE_TOKENS:
                return self.narrow_pass + self.narrow_token * tokens
            return self.wide_pass + self.wide_token * tokens

        return StepCost(
            step_s=tuple(map(pass_s, KNOTS)),
            prefill_pair_s=self.prefill_pair,
            decode_pair_s=self.decode_pair,
            sequence_s=self.sequence,
            request_s=self.request,
            tile_tokens=tile_tokens,
            jumps_when_wide=True,
        )


def paid_by(stride: Stride, tile_tokens: int) -> Terms:
    """Returns how often one step pays each term. It is timed as a prediction times it, at unit costs."""
    units = _unit_costs(tile_tokens)
    return Terms(*(Stride.of(stride.step, unit, passes=stride.passes).first_s for unit in units))


def added(first: Sequence[float], second: Sequence[float]) -> Terms:
    return Terms(*(one + other for one, other in zip(first, second, strict=True)))


@cache
def _unit_costs(tile_tokens: int) -> list[StepCost]:
    return [Terms(**{name: 1.0}).as_cost(tile_tokens) for name in Terms._fields if name != "request"]
