"""What a run's samples say of the device, the engines and the replayer."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from edge_tuner.schema.plan.disturbance import is_busy_machine
from edge_tuner.schema.run.records import Sample
from edge_tuner.schema.units import MIB, count_of, format_bytes

_LITTLE_MEMORY_BYTES = 300 * MIB
_MUCH_SWAPPING_BYTES = 32 * MIB
_FULL_LOAD = 0.9


def energy_j(samples: Sequence[Sample], start_s: float, end_s: float) -> float | None:
    """Returns the mean of the power that was read in that time, multiplied by the whole time."""
    powers = [
        (sample.at_s, sample.sensors.power_w) for sample in samples if sample.sensors.power_w is not None
    ]
    joules = covered_s = 0.0
    for (earlier_s, earlier_w), (later_s, later_w) in pairwise(powers):
        span_s = max(0, min(later_s, end_s) - max(earlier_s, start_s))
        joules += span_s * (earlier_w + later_w) / 2
        covered_s += span_s
    return joules / covered_s * (end_s - start_s) if covered_s else None


def rise(samples: Sequence[Sample], counter: str, start_s: float) -> float | None:
    """Returns how far one of the engines' own counts rose after that moment, over all engines."""
    latest: dict[int, float] = {}
    total = None
    for sample in samples:
        for engine, reading in enumerate(sample.engines):
            if (value := getattr(reading, counter)) is not None:
                if sample.at_s > start_s and engine in latest:
                    total = (total or 0) + max(0, value - latest[engine])
                latest[engine] = value
    return total


def peak_bytes(samples: Sequence[Sample], engine: int) -> int | None:
    sizes = (size for sample in samples for size in sample.engine_memory_bytes[engine : engine + 1])
    return max(filter(None, sizes), default=None)


def throttle_warnings(samples: Sequence[Sample]) -> Iterator[str]:
    if throttled := sum(1 for sample in samples if sample.sensors.throttled):
        hottest = max(sample.sensors.temperature_c or 0 for sample in samples)
        heat = f", at up to {hottest:.0f} °C" if hottest else ""
        yield f"The device was throttled in {throttled:,} of {count_of(len(samples), 'reading')}{heat}."


def busy_warnings(other_load: float | None) -> Iterator[str]:
    if is_busy_machine(other_load):
        yield f"The machine was busy: other programs used {other_load:.0%} of the CPU, so times are too long."


def memory_warnings(samples: Sequence[Sample], preemptions: float | None) -> Iterator[str]:
    free = [size for sample in samples if (size := sample.sensors.ram_available_bytes) is not None]
    if free and min(free) < _LITTLE_MEMORY_BYTES:
        yield f"The device was short of memory: as little as {format_bytes(min(free))} was available."
    swapped = [size for sample in samples if (size := sample.sensors.swapped_bytes) is not None]
    if swapped and (read_back := swapped[-1] - swapped[0]) > _MUCH_SWAPPING_BYTES:
        yield f"The device was short of memory: it read {format_bytes(read_back)} back from swap."
    if preemptions:
        yield f"The KV cache was short of memory: it had {count_of(round(preemptions), 'preemption')}."


def replayer_warnings(samples: Sequence[Sample]) -> Iterator[str]:
    if full := sum(1 for sample in samples if (sample.replayer_load or 0) >= _FULL_LOAD):
        yield f"The replayer used a whole core for about {full:,} s, so it may be the limit, not the engines."
