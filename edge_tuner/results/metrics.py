"""Sums up a run's records. docs/replay.md defines each figure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from edge_tuner.schema.project import Targets
from edge_tuner.schema.records import Counts, EngineSummary, Percentiles, RequestRecord, Sample, Summary
from edge_tuner.schema.units import count_of, format_ms

_SHORTEST = "None can be shorter than its chat template."
# Lateness matters when it is above this, and above this share of the median TTFB.
_NOTABLE_LATENESS_MS = 5
_NOTABLE_LATENESS_SHARE = 0.05


def percentile(ordered: Sequence[float], percent: float) -> float:
    """numpy's linear percentile, without numpy's import time and memory in the worker."""
    rank = (len(ordered) - 1) * percent / 100
    below, above = ordered[int(rank)], ordered[min(int(rank) + 1, len(ordered) - 1)]
    return below + (above - below) * (rank - int(rank))


def percentiles(values: Iterable[float | None]) -> Percentiles:
    ordered = sorted(value for value in values if value is not None)
    return (
        Percentiles(*(round(percentile(ordered, percent), 3) for percent in (50, 95, 99)))
        if ordered
        else Percentiles()
    )


def meets(record: RequestRecord, targets: Targets) -> bool:
    """A reply of one token has no TPOT, and passes that target."""
    pairs = (
        (record.ttfb_ms, targets.ttfb_ms),
        (record.tpot_ms, targets.tpot_ms),
        (record.e2e_ms, targets.e2e_ms),
    )
    return record.state == "completed" and all(not limit or (value or 0) <= limit for value, limit in pairs)


def peak_inflight(records: Iterable[RequestRecord]) -> int:
    changes = []
    for record in records:
        if record.dispatched_s is not None:
            changes += [
                (record.dispatched_s, 1),
                (float("inf") if record.ended_s is None else record.ended_s, -1),
            ]
    # At one instant an end sorts first, as the slot that it frees is the one that is taken.
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def summarize(
    records: Iterable[RequestRecord], samples: Sequence[Sample], engines: int, targets: Targets
) -> Summary:
    """Of the requests that have ended, warm-up requests left out."""
    ended = [record for record in records if not record.warmup and record.ended_s is not None]
    completed = [record for record in ended if record.state == "completed"]
    states = Counter(record.state for record in ended)
    first_s = min((record.arrival_s for record in ended), default=0)
    duration_s = max((record.ended_s or 0 for record in ended), default=0) - first_s
    per_second = 1 / duration_s if duration_s > 0 else 0
    output_tokens = sum(record.output_tokens for record in completed)
    good = sum(meets(record, targets) for record in completed)
    ttfb = percentiles(record.ttfb_ms for record in completed)
    lateness = percentiles(record.late_s * 1000 for record in ended)
    return Summary(
        requests=Counts(total=len(ended), **{str(state): count for state, count in states.items()}),
        duration_s=duration_s,
        longest_input_tokens=max((record.input_tokens for record in completed), default=0),
        output_tokens=output_tokens,
        output_tokens_per_s=output_tokens * per_second,
        requests_per_s=len(completed) * per_second,
        goodput_per_s=good * per_second,
        attainment=good / len(ended) if ended else None,
        ttfb_ms=ttfb,
        e2e_ms=percentiles(record.e2e_ms for record in completed),
        tpot_ms=percentiles(record.tpot_ms for record in completed),
        queued_ms=percentiles(record.queued_ms for record in completed),
        late_ms=lateness,
        peak_memory_bytes=max(filter(None, (sample.pool_used_bytes for sample in samples)), default=None),
        engines=tuple(
            EngineSummary(
                completed=sum(record.engine == engine for record in completed),
                peak_inflight=peak_inflight(record for record in ended if record.engine == engine),
                peak_memory_bytes=max(
                    filter(None, (sample.engine_memory_bytes[engine] for sample in samples)), default=None
                ),
            )
            for engine in range(engines)
        ),
        warnings=tuple(_warnings(ended, ttfb, lateness)),
    )


def _warnings(ended: Sequence[RequestRecord], ttfb: Percentiles, lateness: Percentiles) -> Iterator[str]:
    causes = Counter((record.state, record.error) for record in ended if record.state != "completed")
    for (state, cause), count in causes.most_common(3):
        yield f"{count_of(count, 'request')} {state}: {cause}"
    completed = [record for record in ended if record.state == "completed"]
    if differing := sum(record.asked_tokens not in (0, record.output_tokens) for record in completed):
        yield f"For {count_of(differing, 'request')}, the engine's reply was not of the length asked for."
    if differing := sum(
        record.engine_input_tokens not in (None, record.input_tokens) for record in completed
    ):
        yield (
            f"For {count_of(differing, 'request')}, the prompt was not of the length asked for. " + _SHORTEST
        )
    if (lateness.p99 or 0) > max(_NOTABLE_LATENESS_MS, _NOTABLE_LATENESS_SHARE * (ttfb.p50 or 0)):
        yield f"The replayer sent 1% of requests {format_ms(lateness.p99)} or more late. TTFB includes that."
