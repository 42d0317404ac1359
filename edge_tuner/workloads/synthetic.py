"""Synthetic load: requests of one size, arriving evenly or at random."""

import random
from itertools import accumulate

from edge_tuner.schema.workload import Load, Request, Workload


def arrival_times(count: int, rate: float, load: Load) -> list[float]:
    if load.arrival == "constant":
        return [index / rate for index in range(count)]
    generator = random.Random(load.seed)
    return list(accumulate((generator.expovariate(rate) for _ in range(count - 1)), initial=0.0))


def generate(load: Load) -> Workload:
    times = arrival_times(load.requests, load.rate, load)
    return Workload(requests=tuple(Request(time, load.input_tokens, load.output_tokens) for time in times))
