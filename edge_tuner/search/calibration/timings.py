"""What one real run shows of the speed of each of its services."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.plan.evidence import Timing
from edge_tuner.schema.plan.model import SPEAK
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.speech import FRAME_S
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import Workload
from edge_tuner.search.calibration.steps import Stretch, stretches_of
from edge_tuner.search.calibration.terms import added
from edge_tuner.simulation.contention import StagePlacement, slowdown
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.simulation.device import SimulatedDevice

_MOST_TIMINGS = 16  # of one run
_FULL_WEIGHT_S = 1.0  # a shorter timing is noisier, and matters less to a queue


class ServicePart(NamedTuple):
    """The part that one service had in a real run."""

    plan: Plan
    records: Sequence[RequestRecord]  # however they ended, and with the warm-up
    templated: bool = True  # whether its prompts went through the chat template
    workload: Workload | None = None  # None in a pipeline


class _BusyEngine(NamedTuple):
    placement: StagePlacement
    periods: list[tuple[float, float]]

    def busy_share(self, began_s: float, ended_s: float) -> float:
        overlaps = (min(ended_s, end_s) - max(began_s, start_s) for start_s, end_s in self.periods)
        return sum(overlap for overlap in overlaps if overlap > 0) / (ended_s - began_s)


class RunTimings:
    """Times the engines of a run, with regard to which others were busy at each moment."""

    def __init__(
        self, parts: Mapping[str, ServicePart], speeds: Mapping[str, Speeds], until_s: float = math.inf
    ) -> None:
        """Requests that were sent after `until_s` may be missing from the records."""
        self._parts = parts
        self._speeds = speeds
        self._engines = {
            name: simulated_engines(own.plan, speeds=speeds.get(name)) for name, own in parts.items()
        }
        self._busy = {
            (name, index): _BusyEngine(
                StagePlacement.of(engine, 0), _busy_periods(self._sent_to(name, index))
            )
            for name, engines in self._engines.items()
            for index, engine in enumerate(engines)
        }
        self._known_until_s = until_s

    def of_steps(self, name: str) -> tuple[Timing, ...]:
        """Returns the timings of a language model's steps. Like stretches are added up, to keep them few."""
        sums: dict[tuple[int, ...], Timing] = {}
        with suppress(ValueError):  # The real engine served a request that the simulated one refuses.
            for index in range(len(self._engines[name])):
                for stretch in self._stretches(name, index):
                    timing = self._timing_of(stretch, name, index)
                    size = stretch.prompt_tokens.bit_length() or -stretch.width.bit_length()
                    likeness = timing.cores, size, round(timing.neighbours), round(stretch.paid.request)
                    sums[likeness] = _together(sums[likeness], timing) if likeness in sums else timing
        longest = sorted(sums.values(), key=lambda timing: -timing.seconds)[:_MOST_TIMINGS]
        return tuple(
            replace(timing, weight=min(2, math.sqrt(timing.seconds / _FULL_WEIGHT_S))) for timing in longest
        )

    def of_whole_requests(self, name: str) -> float | None:
        """Returns real over predicted time, for the requests that had their engine to themselves."""
        real_s = predicted_s = 0.0
        in_turn = KINDS[self._parts[name].plan.kind].request_work(self._parts[name].plan) is not None
        for index, engine in enumerate(self._engines[name]):
            for began_s, record in _served_alone(self._sent_to(name, index), in_turn=in_turn):
                if record.ended_s is None or record.ended_s > self._known_until_s:
                    continue
                turns, neighbours = self._company(name, index, began_s, record.ended_s)
                real_s += (record.ended_s - began_s) / (turns * (1 + engine.contention * neighbours))
                frames = (record.audio_s or 0) / (FRAME_S * self._speeds[name].speech_length)
                outputs = round(frames) if engine.task == SPEAK else record.output_tokens
                predicted_s += _time_alone_s(engine, Job(max(1, record.input_tokens), max(1, outputs)))
        return real_s / predicted_s if predicted_s else None

    def _sent_to(self, name: str, index: int) -> list[RequestRecord]:
        records = self._parts[name].records
        return [record for record in records if record.engine == index and record.dispatched_s is not None]

    def _stretches(self, name: str, index: int) -> Iterator[Stretch]:
        own = self._parts[name]
        engine = self._engines[name][index]
        tile_tokens = KINDS[own.plan.kind].tile_tokens(own.plan.device)
        stage = replace(engine.stages[0], cost=replace(engine.cost, tile_tokens=tile_tokens))
        records = self._sent_to(name, index)
        # Nothing tells what the engine did for a request that it did not complete.
        until_s = min(
            (record.dispatched_s or 0 for record in records if not _is_whole(record)), default=math.inf
        )
        whole = list(filter(_is_whole, records))
        knows_cache = all(record.cached_tokens is not None for record in whole) or not _shares_prefixes(own)
        template_tokens = self._speeds[name].template_tokens if own.templated else 0
        for stretch in stretches_of(
            replace(engine, stages=(stage,)), whole, template_tokens, min(until_s, self._known_until_s)
        ):
            if knows_cache or not stretch.prompt_tokens:
                yield stretch

    def _timing_of(self, stretch: Stretch, name: str, index: int) -> Timing:
        turns, neighbours = self._company(name, index, stretch.began_s, stretch.ended_s)
        cores = cores_that_count(self._parts[name].plan, index, self._speeds[name])
        return Timing(cores, tuple(stretch.paid), (stretch.ended_s - stretch.began_s) / turns, neighbours)

    def _company(self, name: str, index: int, began_s: float, ended_s: float) -> tuple[float, float]:
        """Returns the slowdown from taking turns on shared cores, and the mean count of busy neighbours."""
        own = self._busy[name, index]
        turns = 1.0
        neighbours = 0.0
        for other in self._busy.values():
            if other is not own and (share := other.busy_share(began_s, ended_s)):
                taking_turns = slowdown(own.placement._replace(contention=0), [other.placement])
                turns += share * (taking_turns - 1)
                if taking_turns == 1 and other.placement.gpu == own.placement.gpu:
                    neighbours += share
        return turns, neighbours


def cores_that_count(plan: Plan, index: int, speeds: Speeds) -> int:
    """Returns the cores under which an engine's cost is kept. On a GPU, one cost serves for any number."""
    if plan.device.has_gpu and speeds.by_cores:
        return speeds.by_cores[0].cores
    return max(1, len(plan.engines[index].cpus))


def _is_whole(record: RequestRecord) -> bool:
    """Returns whether a request was served once, to its end, and with lengths that are known."""
    is_doubtful = record.moves or record.prompt_cut or record.tokens_estimated
    return record.state == "completed" and record.first_output_s is not None and not is_doubtful


def _shares_prefixes(part: ServicePart) -> bool:
    workload = part.workload
    return not workload or any(request.blocks or request.conversation for request in workload.requests)


def _busy_periods(records: Sequence[RequestRecord]) -> list[tuple[float, float]]:
    periods: list[tuple[float, float]] = []
    for start_s, end_s in sorted((record.dispatched_s or 0, record.ended_s or 0) for record in records):
        if periods and start_s <= periods[-1][1]:
            periods[-1] = periods[-1][0], max(end_s, periods[-1][1])
        else:
            periods.append((start_s, end_s))
    return periods


def _together(one: Timing, other: Timing) -> Timing:
    seconds = one.seconds + other.seconds
    neighbours = (one.neighbours * one.seconds + other.neighbours * other.seconds) / seconds
    return Timing(one.cores, tuple(added(one.terms, other.terms)), seconds, neighbours)


def _served_alone(
    records: Sequence[RequestRecord], *, in_turn: bool
) -> Iterator[tuple[float, RequestRecord]]:
    """Gives each completed request that shared the engine's work with no other, and when that work began."""
    for record in records:
        sent_s = record.dispatched_s or 0
        ended_s = record.ended_s or 0
        others = [other for other in records if other is not record and (other.dispatched_s or 0) < ended_s]
        ends = [end_s for other in others if (end_s := other.ended_s or 0) > sent_s]
        began_s = max([sent_s, *(end_s for end_s in ends if end_s < ended_s)])
        if record.state == "completed" and began_s < ended_s and (in_turn or not ends):
            yield began_s, record


def _time_alone_s(engine: SimulatedEngine, job: Job) -> float:
    device = SimulatedDevice([engine], jump=True)
    now = 0.0
    device.add(0, job, now)
    while device.wake_s < math.inf:
        now = device.wake_s
        device.advance(now)
    return engine.cost.request_s + now
