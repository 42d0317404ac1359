"""Runs simulated engines side by side on one device. It has no clock: it is told the time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, Stride
from edge_tuner.scheduling.scheduler import Scheduler
from edge_tuner.simulation.contention import StagePlacement, slowdown
from edge_tuner.simulation.what_ifs.table import scheduler_for


@dataclass(eq=False, slots=True)
class _Lane:
    """One line of work of a scheduler, with the stride that it is working on."""

    scheduler: Scheduler
    index: int
    placement: StagePlacement
    stride: Stride | None = None
    ends_s: float = math.inf
    slowdown: float = 1.0  # by which `ends_s` was reckoned
    due_slowdown: float = 1.0  # among the lanes that are busy now


class SimulatedDevice:
    """Times the strides of its engines' schedulers, which slow each other while they are busy.

    A prediction makes one for all engines of a plan, and the simulated server makes one for its own. Both
    call `advance` when the time reaches `wake_s`.
    """

    def __init__(self, engines: Sequence[SimulatedEngine], *, jump: bool) -> None:
        """With `jump`, it wakes only when a batch changes, and not for every token."""
        self.schedulers = [scheduler_for(engine, jump=jump) for engine in engines]
        self._lanes = [
            _Lane(scheduler, index, StagePlacement.of(engine, stage))
            for engine, scheduler in zip(engines, self.schedulers, strict=True)
            for index, stage in enumerate(scheduler.lane_stages)
        ]
        self._slowdowns: dict[tuple[_Lane, ...], list[float]] = {}  # for each set of busy lanes
        self._busy: list[_Lane] = []
        self._outsiders: tuple[StagePlacement, ...] = ()
        self.wake_s = math.inf

    @property
    def busy_stages(self) -> list[StagePlacement]:
        return [lane.placement for lane in self._lanes if lane.stride]

    def note_outsiders(self, busy: tuple[StagePlacement, ...], now: float) -> None:
        """Takes the stages of other processes that are busy from now on. Call `advance(now)` first."""
        if busy != self._outsiders:
            self._outsiders = busy
            self._slowdowns.clear()
            self._note_busy(self._busy)
            self._begin_strides(now)

    def add(self, engine: int, job: Job, now: float) -> None:
        """Gives an engine a job. Call `advance(now)` first. Raises ValueError if it could never run."""
        self.schedulers[engine].add(job, now)
        self._interrupt(self.schedulers[engine], now)

    def abort(self, engine: int, job: Job, now: float) -> None:
        self.schedulers[engine].abort(job)
        self._interrupt(self.schedulers[engine], now)

    def advance(self, now: float) -> list[Job]:
        """Ends every stride that is due by `now`, and returns the jobs that have delivered more."""
        delivered = []
        while (moment := self.wake_s) <= now:
            for lane in self._lanes:
                if lane.stride and lane.ends_s <= moment:
                    delivered += lane.scheduler.end(lane.index, lane.stride, moment)
                    lane.stride = None
                    lane.ends_s = math.inf
                    if len(lane.scheduler.lane_stages) > 1:  # it may have handed work to another lane
                        self._cut_strides(lane.scheduler, moment)
            self._begin_strides(moment)
        return delivered

    def _interrupt(self, scheduler: Scheduler, now: float) -> None:
        self._cut_strides(scheduler, now)
        self._begin_strides(now)

    def _cut_strides(self, scheduler: Scheduler, now: float) -> None:
        """Makes a scheduler's repeated strides end with their present step, so that it can plan again."""
        for lane in self._lanes:
            if lane.scheduler is scheduler and lane.stride and lane.stride.repeats > 1:
                unslowed_left_s = (lane.ends_s - now) / lane.slowdown
                lane.ends_s = now + lane.slowdown * lane.stride.cut(unslowed_left_s)

    def _begin_strides(self, now: float) -> None:
        """Gives idle lanes their next strides, and moves the ends of those whose slowdown has changed."""
        busy = []
        wake_s = math.inf
        for lane in self._lanes:
            if not lane.stride and (stride := lane.scheduler.begin(lane.index, now)):
                lane.stride = stride
                lane.ends_s = now + stride.time_s(stride.repeats)
                lane.slowdown = 1
            if lane.stride:
                busy.append(lane)
        if busy != self._busy:
            self._note_busy(busy)
        for lane in self._lanes:
            if lane.stride and lane.due_slowdown != lane.slowdown:
                lane.ends_s = now + (lane.ends_s - now) * lane.due_slowdown / lane.slowdown
                lane.slowdown = lane.due_slowdown
            lane_wake_s = lane.ends_s if lane.stride else lane.scheduler.wake_s
            if lane_wake_s < wake_s:
                wake_s = lane_wake_s
        self.wake_s = wake_s

    def _note_busy(self, busy: list[_Lane]) -> None:
        """Gives each of these lanes the slowdown that the others, and the outsiders, cause it."""
        self._busy = busy
        key = tuple(busy)
        if key not in self._slowdowns:
            self._slowdowns[key] = [
                slowdown(
                    lane.placement,
                    [*(other.placement for other in busy if other is not lane), *self._outsiders],
                )
                for lane in busy
            ]
        for lane, factor in zip(busy, self._slowdowns[key], strict=True):
            lane.due_slowdown = factor
