"""Tells a device that is slower from one that was unlucky. docs/shipping.md states the rule.

Two kinds of noise are allowed for. A tolerance covers what all requests of one run share, such as its heat.
A binomial test covers the luck of single requests, so that a few late ones fail no device.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.results.summaries.percentiles import percentile
from edge_tuner.results.summaries.tally import meets
from edge_tuner.schema.project.project import WITHIN_TARGETS, Targets
from edge_tuner.schema.run.records import RequestRecord

MOST_NETWORK_MS = 150  # A longer round trip may be the device's own fault, so no more is taken off.

_CHANCE = 0.05  # A count is beyond chance if luck alone gives it no more often than this.
_STRAGGLER_FACTOR = 2.0  # of the measured 95th percentile
_STRAGGLER_SHARE = 0.1


class Tolerance(NamedTuple):
    factor: float
    slack: float  # in the timing's own unit, for the gateway, which the measured run did not pass through

    def limit(self, measured: float) -> float:
        return self.factor * measured + self.slack


# A wait has the wider factor, since a queue magnifies a small difference in speed.
TOLERANCES = {"ttfb_ms": Tolerance(1.4, 10), "tpot_ms": Tolerance(1.25, 0.2), "rtf": Tolerance(1.3, 0.01)}


class Contrast(NamedTuple):
    """One timing of a device beside the measured run's, over the requests that both completed."""

    timing: str
    requests: int
    measured: float  # the median
    value: float
    ratio: float  # the median of each request's own
    is_slower: bool  # in most of its requests
    stragglers: int  # how many were far slower than the slow ones of the run, if too many were

    @property
    def falls_short(self) -> bool:
        return self.is_slower or bool(self.stragglers)

    @property
    def looks_slower(self) -> bool:
        """Whether the ratio is over the tolerance, though that may be the luck of a few requests."""
        return self.ratio > TOLERANCES[self.timing].factor


class TargetCheck(NamedTuple):
    missed: int
    total: int

    @property
    def is_below_share(self) -> bool:
        return self.total - self.missed < round(WITHIN_TARGETS * self.total, 6)

    @property
    def falls_short(self) -> bool:
        return is_beyond_chance(self.missed, self.total, 1 - WITHIN_TARGETS)


class WorkCheck(NamedTuple):
    """Counts the completed requests of which an engine skipped much, and so looked faster than it is."""

    skimped: int
    only_here: int  # of those, how many the measured run did in full
    total: int

    @property
    def falls_short(self) -> bool:
        return is_beyond_chance(self.only_here, self.total, 0.5)


def is_beyond_chance(count: int, total: int, share: float) -> bool:
    """Returns whether so many of the total are too many for a true share. All of them always are."""
    if count == total or count <= share * total:
        return 0 < count == total

    def chance_of(hits: int) -> float:
        ways = math.lgamma(total + 1) - math.lgamma(hits + 1) - math.lgamma(total - hits + 1)
        return math.exp(ways + hits * math.log(share) + (total - hits) * math.log(1 - share))

    return sum(map(chance_of, range(count, total + 1))) <= _CHANCE


def without_network(records: Iterable[RequestRecord], network_ms: float) -> list[RequestRecord]:
    """Returns the requests as if they had been sent on time, and from the device itself."""

    def as_on_device(record: RequestRecord) -> RequestRecord:
        arrival_s = record.arrival_s + record.late_s + network_ms / 1000
        return replace(record, arrival_s=min(arrival_s, record.first_output_s or record.arrival_s), late_s=0)

    return list(map(as_on_device, records))


def check_targets(records: Sequence[RequestRecord], targets: Targets) -> TargetCheck:
    return TargetCheck(sum(not meets(record, targets) for record in records), len(records))


def check_work(records: Iterable[RequestRecord], measured: Iterable[RequestRecord]) -> WorkCheck:
    completed = [record for record in records if record.state == "completed"]
    skimped = {record.id for record in completed if _is_skimped(record)}
    in_full = {record.id for record in measured if record.state == "completed" and not _is_skimped(record)}
    return WorkCheck(len(skimped), len(skimped & in_full), len(completed))


def _is_skimped(record: RequestRecord) -> bool:
    return record.prompt_cut or record.output_tokens < record.asked_tokens / 2


def count_lost(records: Iterable[RequestRecord]) -> int:
    return sum(record.state != "completed" for record in records)


def loses_too_many(records: Sequence[RequestRecord], measured: Sequence[RequestRecord]) -> bool:
    """One lost request is too many, unless the measured run lost some too, as under an overload."""
    lost = count_lost(records)
    usually_lost = count_lost(measured)
    if not 0 < usually_lost < len(measured):
        return lost > 0
    return is_beyond_chance(lost, len(records), min(0.99, 1.5 * usually_lost / len(measured)))


def contrast(
    timing: str, measured: Iterable[RequestRecord], records: Iterable[RequestRecord]
) -> Contrast | None:
    """Compares each request with the same request of the run. It returns None if they have none in common."""
    before = _values(timing, measured)
    now = _values(timing, records)
    pairs = [(before[key], now[key]) for key in now if before.get(key)]
    if not pairs:
        return None
    tolerance = TOLERANCES[timing]
    slower = sum(value > tolerance.limit(usual) for usual, value in pairs)
    straggling = _STRAGGLER_FACTOR * percentile(sorted(usual for usual, _ in pairs), 95) + tolerance.slack
    stragglers = sum(value > straggling for _, value in pairs)
    return Contrast(
        timing,
        requests=len(pairs),
        measured=median(usual for usual, _ in pairs),
        value=median(value for _, value in pairs),
        ratio=median(value / usual for usual, value in pairs),
        is_slower=is_beyond_chance(slower, len(pairs), 0.5),
        stragglers=stragglers if is_beyond_chance(stragglers, len(pairs), _STRAGGLER_SHARE) else 0,
    )


def _values(timing: str, records: Iterable[RequestRecord]) -> dict[int, float]:
    """Returns the timings by request. In a pipeline, a service's first request stands for its turn."""
    values: dict[int, float] = {}
    for record in sorted(records, key=lambda record: record.id):
        if record.state == "completed" and (value := getattr(record, timing)) is not None:
            values.setdefault(record.id if record.turn is None else record.turn, value)
    return values
