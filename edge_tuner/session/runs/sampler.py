"""Reads the device's sensors, and the engines' memory and own figures, onto a run's time axis."""

import asyncio
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from edge_tuner.hardware.sensors import Sensors
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.run.endpoints import is_on_this_machine
from edge_tuner.schema.run.records import EngineReading, Sample
from edge_tuner.schema.run.running import Running
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.runs.other_load import CpuUse
from edge_tuner.session.runs.run_log import RunLog
from edge_tuner.session.runs.service_run import ServiceRun
from edge_tuner.sizing.pool import has_own_gpu_memory

_EVERY_S = 1.0
_MEMORY_EVERY_S = 1.9  # reading an engine's PSS walks its page tables, on a core that the engine is using
_IDLE_PATIENCE_S = 5.0


class Sampler:
    """A `Run` makes one, which gives each of the run's logs a sample each second.

    The sensors are read once for all. Power is the whole device's, so only the whole run's log gets that.
    """

    def __init__(
        self, services: Sequence[ServiceRun], sessions: Sessions, whole: RunLog, clock: Callable[[], float]
    ) -> None:
        self._services = services
        self._sessions = sessions
        self._whole = whole
        self._clock = clock
        self._sensors = Sensors()
        # A simulated engine's memory and power say nothing about the engine that it stands in for.
        self._real = [service for service in services if service.order.running is Running.STARTED]
        self._sizes: dict[ServiceRun, tuple[int | None, ...]] = {
            service: (None,) * service.order.size for service in services
        }
        self._sized_at = -_MEMORY_EVERY_S
        self._wall_s = time.perf_counter()
        self._cpu_s = time.process_time()
        self._use_at_rest: CpuUse | None = None

    async def at_rest(self) -> dict[RunLog, Sample]:
        """Waits a few seconds at most for the engines to be idle, and returns each log's first sample."""
        deadline = time.monotonic() + _IDLE_PATIENCE_S
        while True:
            samples = await self._sample(last=False)
            readings = (reading for sample in samples.values() for reading in sample.engines)
            if time.monotonic() >= deadline or not any(map(is_busy, readings)):
                break
            await asyncio.sleep(0.2)
        self._use_at_rest = await asyncio.to_thread(CpuUse.read, self._services)
        self._load_since_last()
        return {log: replace(sample, replayer_load=None) for log, sample in samples.items()}

    async def forever(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_S)
            await self.record()

    async def record(self, *, last: bool = False) -> None:
        for log, sample in (await self._sample(last=last)).items():
            log.recorder.add_sample(sample)

    async def _sample(self, *, last: bool) -> dict[RunLog, Sample]:
        asking = asyncio.gather(*map(_readings_of, self._services))
        try:
            whole = await asyncio.to_thread(self._read_device, last)
            readings = await asking
        finally:
            asking.cancel()
        samples = {self._whole: whole}
        for service, engines in zip(self._services, readings, strict=True):
            samples[service.log] = replace(
                whole if service.log is self._whole else self._share_of(service, whole),
                engine_memory_bytes=self._sizes[service],
                engines=engines,
                queue=service.traffic.router.snapshot(self._clock()),
                marks=tuple(service.marks),
            )
            service.marks.clear()
        return samples

    def _share_of(self, service: ServiceRun, whole: Sample) -> Sample:
        """A rise in the device's memory cannot be put down to one service, so only PSS counts here."""
        sensors = _without_power(whole.sensors)
        used_bytes = pool_used_bytes(service.order.plan, Reading(), sensors, self._sizes[service])
        return replace(whole, sensors=sensors, pool_used_bytes=used_bytes)

    def _read_device(self, last: bool) -> Sample:
        other_load = self._other_load() if last else None
        if last or time.monotonic() - self._sized_at >= _MEMORY_EVERY_S:
            for service in self._real:
                self._sizes[service] = tuple(engine.memory_bytes() for engine in service.session.engines)
            self._sized_at = time.monotonic()
        orders = [service.order for service in self._services]
        here = any(all(is_on_this_machine(endpoint.url) for endpoint in order.endpoints) for order in orders)
        sensors = self._sensors.read() if here else Reading()
        if any(order.running is Running.SIMULATED for order in orders):
            sensors = _without_power(sensors)
        return Sample(
            at_s=self._clock(),
            sensors=sensors,
            pool_used_bytes=self._used_by_all(sensors),
            engine_memory_bytes=(),
            replayer_load=self._load_since_last(),
            other_load=other_load,
        )

    def _other_load(self) -> float | None:
        use = CpuUse.read(self._services)
        return use.share_of_others(self._use_at_rest) if use and self._use_at_rest else None

    def _used_by_all(self, sensors: Reading) -> int | None:
        """Where one service has a GPU or a container, its way of measuring is the one that sees them all."""
        if not self._real:
            return None
        plans = (service.order.plan for service in self._real)
        plan = max(plans, key=lambda plan: (plan.device.has_gpu, bool(plan.image)))
        sizes = [size for service in self._real for size in self._sizes[service]]
        return pool_used_bytes(plan, self._sessions.before_start, sensors, sizes)

    def _load_since_last(self) -> float | None:
        """Returns this process's share of a core since the last call, unless that was too recent to tell."""
        span_s = time.perf_counter() - self._wall_s
        used_s = time.process_time() - self._cpu_s
        self._wall_s += span_s
        self._cpu_s += used_s
        return round(used_s / span_s, 3) if span_s > _EVERY_S / 2 else None


async def _readings_of(service: ServiceRun) -> tuple[EngineReading, ...]:
    return tuple(await asyncio.gather(*(engine.readings() for engine in service.session.engines)))


def _without_power(sensors: Reading) -> Reading:
    return replace(sensors, power_w=None, power_source="")


def is_busy(reading: EngineReading) -> bool:
    return bool(reading.running or reading.waiting)


def pool_used_bytes(
    plan: Plan, before: Reading, now: Reading, tree_bytes: Sequence[int | None]
) -> int | None:
    """`before` is from just before the engines started, and `tree_bytes` is each engine's PSS."""
    if plan.device.has_gpu and not plan.device.cuda:
        # Only NVIDIA's GPU memory is read. Neither PSS nor the available RAM shows all of another GPU's.
        return None
    if has_own_gpu_memory(plan.device):
        return _rise(before.gpu_used_bytes, now.gpu_used_bytes)
    if plan.device.cuda or plan.image:  # PSS misses CUDA's allocations, and a container is not our child
        return _rise(now.ram_available_bytes, before.ram_available_bytes)
    return None if None in tree_bytes else sum(size or 0 for size in tree_bytes)


def _rise(start: int | None, end: int | None) -> int | None:
    return None if start is None or end is None else max(0, end - start)
