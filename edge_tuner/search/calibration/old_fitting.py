"""Fits a step's cost to timings. Each timing is a sum of steps, and so is linear in what is fitted."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from edge_tuner.scheduling.engine import BATCH_TOKENS
from edge_tuner.schema.plan.speeds import KNOTS, StepCost, is_tiled
from edge_tuner.search.calibration.least_squares import best_nonnegative_fit

_LEAST_STEP_S = 1e-5


class Timing(NamedTuple):
    """One equation of the fit: how often each unknown cost was paid, and the time that this took.

    The terms count, in order: steps, tokens between each two knots, prefill pairs, decode pairs, requests.
    """

    terms: tuple[float, ...]
    seconds: float


def _step_terms(tokens: int) -> list[float]:
    """Returns the terms for a step and for its tokens. The last stretch goes on beyond the last knot."""
    between_knots = [max(0, min(tokens, high) - low) for low, high in pairwise(KNOTS[:-1])]
    return [1, *between_knots, max(0, tokens - KNOTS[-2])]


def prefill_timing(tokens: int, cached_tokens: int, tile_tokens: int, seconds: float) -> Timing:
    """Returns the timing of a prompt that had the engine to itself. `tokens` are those that it computed."""
    steps = []
    for start in range(0, tokens, BATCH_TOKENS):
        size = min(BATCH_TOKENS, tokens - start)
        pairs = size * (cached_tokens + start + size / 2)
        pair_terms = (pairs, 0) if is_tiled(size, tile_tokens) else (0, pairs)
        steps.append([*_step_terms(size), *pair_terms])
    totals = [sum(column) for column in zip(*steps, strict=True)]
    return Timing((*totals, 1), seconds)


def decode_timing(sequences: int, context_tokens: float, seconds: float) -> Timing:
    """Returns the timing of one step in which every sequence generates a token."""
    return Timing((*_step_terms(sequences), 0, sequences * context_tokens, 0), seconds)


def fit_cost(timings: Sequence[Timing], tile_tokens: int) -> StepCost:
    """Returns the cost with the least squared relative error, among those with no term below zero."""
    columns = list(
        zip(*([term / timing.seconds for term in timing.terms] for timing in timings), strict=True)
    )
    values = best_nonnegative_fit(columns)
    step_s, *slopes, prefill_pair_s, decode_pair_s, request_s = values
    rises = (slope * (high - low) for slope, (low, high) in zip(slopes, pairwise(KNOTS), strict=True))
    return StepCost(
        step_s=tuple(accumulate(rises, initial=max(_LEAST_STEP_S, step_s))),
        prefill_pair_s=prefill_pair_s,
        decode_pair_s=decode_pair_s,
        request_s=request_s,
        tile_tokens=tile_tokens,
    )
