"""Synthetic load: requests of one size, arriving evenly or at random."""

import random
from itertools import accumulate

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.workload import Load, Request, Workload

_MOST_REQUESTS = 1_000_000
_MOST_PER_S = 1000  # more than concurrency mode gets out of any engine on a small device


def arrival_times(count: int, rate: float, load: Load) -> list[float]:
    if load.arrival == "constant":
        return [index / rate for index in range(count)]
    generator = random.Random(load.seed)
    return list(accumulate((generator.expovariate(rate) for _ in range(count - 1)), initial=0.0))


def generate(load: Load) -> Workload:
    times = arrival_times(load.requests or _enough(load), load.rate, load)
    if not load.requests and load.duration_s and load.mode == "trace":
        times = [time for time in times if time / load.speed < load.duration_s]
    return Workload(requests=tuple(Request(time, load.input_tokens, load.output_tokens) for time in times))


def _enough(load: Load) -> int:
    if not (load.duration_s or load.max_requests):
        raise BadInputError("Synthetic load needs a number of requests or a duration.")
    rate = 1.5 * load.rate * load.speed if load.mode == "trace" else _MOST_PER_S
    return min(load.max_requests or int(rate * load.duration_s) + 50, _MOST_REQUESTS)
