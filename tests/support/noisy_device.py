"""A made-up device with a queue and noise, on which the rule of `verify` is tried. Its noise is assumed."""

import random
from typing import NamedTuple

from edge_tuner.results.verifying.rule import contrast
from edge_tuner.schema.run.records import RequestRecord

RUN_SPREAD = 0.05  # the log-normal deviation of a whole run's speed
REQUEST_SPREAD = 0.15  # and that of each prefill and each reply
HICCUP_SHARE = 0.03  # of prefills, which take three times as long

_PREFILL_S = 0.2
_TOKEN_S = 0.02
_TOKENS = 24


class Traffic(NamedTuple):
    requests: int
    utilisation: float  # the share of the time in which the device works, at its usual speed


TRAFFICS = {
    "12 requests, light": Traffic(12, 0.2),
    "30 requests, light": Traffic(30, 0.2),
    "30 requests, 70% busy": Traffic(30, 0.7),
    "200 requests, 70% busy": Traffic(200, 0.7),
}


def replay(traffic, seed, noise, slowdown=1.0):
    """Returns the records of one run. `seed` makes the workload, which is served one request at a time."""
    workload = random.Random(seed)
    speed = slowdown * noise.lognormvariate(0, RUN_SPREAD)
    records = []
    arrival_s = free_s = 0.0
    for index in range(traffic.requests):
        arrival_s += workload.expovariate(traffic.utilisation / (_PREFILL_S + _TOKENS * _TOKEN_S))
        prefill_s = _PREFILL_S * workload.uniform(0.5, 1.5) * (3 if noise.random() < HICCUP_SHARE else 1)
        first_s = max(arrival_s, free_s) + speed * prefill_s * noise.lognormvariate(0, REQUEST_SPREAD)
        free_s = first_s + speed * _TOKENS * _TOKEN_S * noise.lognormvariate(0, REQUEST_SPREAD)
        times = {
            "arrival_s": arrival_s,
            "first_output_s": first_s,
            "last_output_s": free_s,
            "ended_s": free_s,
        }
        sizes = {"input_tokens": 128, "asked_tokens": _TOKENS, "output_tokens": _TOKENS}
        records.append(RequestRecord(id=index, state="completed", **times, **sizes))
    return records


def share_failed(traffic, slowdown, seeds):
    """Returns how often a device that is so many times slower fails against one measured run."""

    def fails(seed):
        noise = random.Random(f"noise {seed}")
        measured = replay(traffic, seed, noise)
        records = replay(traffic, seed, noise, slowdown)
        return any(contrast(timing, measured, records).falls_short for timing in ("ttfb_ms", "tpot_ms"))

    return sum(map(fails, seeds)) / len(seeds)
