"""Fits the costs of steps to timings. It needs no numpy, which the worker would have to keep in memory."""

from collections.abc import Iterator, Sequence
from operator import mul

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.scheduling.job import Job, Stride
from edge_tuner.schema.plan.evidence import TERMS, Timing
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import CoreCost, Speeds, StepCost
from edge_tuner.search.calibration.terms import Terms, paid_by
from edge_tuner.simulation.cost import cost_at_cores

_LEAST_PASS_S = 1e-5
_ROUNDS = 10
_MOST_SWEEPS = 400
_USUAL_MISS = 0.1  # a timing that is off by more counts for less, so that one hiccup moves little
_CONTENTION_INERTIA = 0.02
# The work on which earlier costs are consulted: the tokens of a prompt, or of each of several replies so far.
_TYPICAL_PROMPTS = (4, 24, 48, 128, 256, 512)
_TYPICAL_BATCHES = ((64,), (512,), (64,) * 4, (256,) * 8)


def _expected_timings(cost: StepCost, cores: int, tile_tokens: int, weight: float) -> Iterator[Timing]:
    """Gives typical work as a cost would time it. These settle whatever real timings leave open."""
    steps = [{Job(tokens, 1): tokens} for tokens in _TYPICAL_PROMPTS]
    steps += [{Job(tokens, 1, computed=tokens): 1 for tokens in batch} for batch in _TYPICAL_BATCHES]
    for number, step in enumerate(steps):
        stride = Stride.of(step, cost)
        requests = 1 if number < len(_TYPICAL_PROMPTS) else 0
        paid = paid_by(stride, tile_tokens)._replace(request=requests)
        yield Timing(cores, tuple(paid), stride.first_s + requests * cost.request_s, weight=weight)


def fitted_speeds(earlier: Speeds, real: Sequence[Timing], plan: Plan, inertia: float) -> Speeds:
    """Returns the speeds with new costs for each count of cores that was timed, and a new contention.

    `inertia` is the weight of the earlier costs, where a real timing has about 1. The costs and the
    contention are fitted in turn, each time with less weight on the timings that are far off.
    """
    tile_tokens = KINDS[plan.kind].tile_tokens(plan.device)
    timings = list(real)
    for cores in {timing.cores for timing in real}:
        timings += _expected_timings(cost_at_cores(earlier.by_cores, cores), cores, tile_tokens, inertia)
    contention = earlier.contention or 0.0
    trust = [timing.weight for timing in timings]
    costs = dict.fromkeys((timing.cores for timing in timings), Terms())
    for _ in range(_ROUNDS):
        for cores, start in costs.items():
            own = [pair for pair in zip(timings, trust, strict=True) if pair[0].cores == cores]
            costs[cores] = _least_squares(own, contention, start)
        ratios = [
            timing.seconds / max(_LEAST_PASS_S, _dot(costs[timing.cores], timing.terms)) for timing in timings
        ]
        contention = _contention(timings, ratios, trust, contention)
        misses = [
            abs((1 + contention * timing.neighbours) / ratio - 1)
            for timing, ratio in zip(timings, ratios, strict=True)
        ]
        trust = [
            timing.weight * _USUAL_MISS / max(_USUAL_MISS, miss)
            for timing, miss in zip(timings, misses, strict=True)
        ]
    by_cores = {point.cores: point.cost for point in earlier.by_cores}
    by_cores |= {cores: _above_zero(terms).as_cost(tile_tokens) for cores, terms in costs.items()}
    had_neighbours = any(timing.neighbours > 0.5 for timing in timings)
    return replace(
        earlier,
        by_cores=tuple(
            CoreCost(cores=cores, cost=by_cores[cores]) for cores in sorted(by_cores, reverse=True)
        ),
        contention=contention if had_neighbours else earlier.contention,
    )


def _least_squares(trusted: Sequence[tuple[Timing, float]], contention: float, start: Terms) -> Terms:
    """Returns the costs with the least squared relative error and none below zero, by coordinate descent."""
    roots = [trust**0.5 for _, trust in trusted]
    scales = [
        root * (1 + contention * timing.neighbours) / timing.seconds
        for (timing, _), root in zip(trusted, roots, strict=True)
    ]
    columns = [
        [timing.terms[term] * scale for (timing, _), scale in zip(trusted, scales, strict=True)]
        for term in range(TERMS)
    ]
    products = [[_dot(one, other) for other in columns] for one in columns]
    wanted = [_dot(column, roots) for column in columns]
    costs = list(start)
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for term, row in enumerate(products):
            if row[term]:
                change = max(-costs[term], (wanted[term] - _dot(row, costs)) / row[term])
                costs[term] += change
                gain += change**2 * row[term]
        if gain < 1e-10:
            break
    return Terms(*costs)


def _contention(
    timings: Sequence[Timing], ratios: Sequence[float], trust: Sequence[float], earlier: float
) -> float:
    """Returns the slowdown for each neighbour that best explains the ratios of real to lone times."""
    excess = _CONTENTION_INERTIA * earlier
    exposure = _CONTENTION_INERTIA
    for timing, ratio, weight in zip(timings, ratios, trust, strict=True):
        excess += weight * timing.neighbours * (ratio - 1) / ratio**2
        exposure += weight * (timing.neighbours / ratio) ** 2
    return min(100, max(0, excess / exposure))


def _above_zero(terms: Terms) -> Terms:
    return terms._replace(
        narrow_pass=max(_LEAST_PASS_S, terms.narrow_pass), wide_pass=max(_LEAST_PASS_S, terms.wide_pass)
    )


def _dot(one: Sequence[float], other: Sequence[float]) -> float:
    return sum(map(mul, one, other), 0.0)
