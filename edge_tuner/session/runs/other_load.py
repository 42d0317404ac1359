"""Measures how much of the CPU other programs use during a run."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from edge_tuner.hardware.sensors import cpu_times_s
from edge_tuner.schema.run.running import Running
from edge_tuner.session.runs.service_run import ServiceRun

_SHORTEST_S = 0.3  # Systems count CPU time in ticks of 10 ms or more.


class CpuUse(NamedTuple):
    """The seconds of CPU time that have been counted so far, on all cores together."""

    total_s: float
    idle_s: float
    by_engine_s: tuple[float, ...]
    by_app_s: float

    @classmethod
    def read(cls, services: Sequence[ServiceRun]) -> "CpuUse | None":
        """Returns None unless every engine is real and a child, as one in a container is not."""
        if any(own.order.running is not Running.STARTED or own.order.plan.image for own in services):
            return None
        by_engine_s = tuple(engine.cpu_s() or 0 for own in services for engine in own.session.engines)
        return cls(*cpu_times_s(), by_engine_s, time.process_time() + _client_cpu_s())

    def share_of_others(self, before: "CpuUse") -> float | None:
        """Returns None if too little time has passed, or if an engine's count began again meanwhile."""
        total_s = self.total_s - before.total_s
        engines_s = [now - then for now, then in zip(self.by_engine_s, before.by_engine_s, strict=False)]
        if total_s < _SHORTEST_S * (psutil.cpu_count() or 1) or min(engines_s, default=-1) < 0:
            return None
        accounted_s = self.idle_s - before.idle_s + sum(engines_s) + self.by_app_s - before.by_app_s
        return round(min(1, max(0, 1 - accounted_s / total_s)), 3)


def _client_cpu_s() -> float:
    """Returns the time of the window or the command that started this worker, which is no other program."""
    with suppress(psutil.Error):
        if parent := psutil.Process().parent():
            return float(sum(parent.cpu_times()[:2]))
    return 0.0
