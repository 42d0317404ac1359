"""The running engines of a plan. They stay warm for as long as their settings are unchanged."""

import asyncio
import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from edge_tuner.hardware.probe import probe
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.models.content import fingerprint, weights_files
from edge_tuner.schema.errors import DoesNotFitError, LostLogError, PortTakenError
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import format_bytes
from edge_tuner.schema.worker_messages import SessionOrder
from edge_tuner.session.engines.engine import Engine
from edge_tuner.session.engines.launch import real_launch, simulated_launch
from edge_tuner.session.engines.machine_lock import MachineLock
from edge_tuner.session.engines.weights import fetch_weights
from edge_tuner.session.observer import Observer
from edge_tuner.sizing.pool import missing_now

_log = logging.getLogger(__name__)

_START_TRIES = 3


class Session:
    """The engines of one service. `Sessions` makes it, with the lock that all its services share."""

    def __init__(self, observer: Observer, lock: MachineLock | None = None) -> None:
        self.engines: list[Engine] = []
        self.before_start = Reading()
        self.weights_fingerprint = ""  # of the model of the engines that are up, if its files are here
        self.weights_bytes: int | None = None  # of the same files
        self._observer = observer
        self._lock = lock or MachineLock()
        self._order: SessionOrder | None = None
        self._held = ExitStack()
        self._weights = Path()
        self._restarting = asyncio.Lock()
        self._stopping: asyncio.Task[None] | None = None

    def serves(self, order: SessionOrder) -> bool:
        """Returns whether its engines can stay for this order. Attached ones are always met afresh."""
        running = self._order
        if (
            not running
            or order.endpoints
            or (running.identity, running.speeds) != (order.identity, order.speeds)
        ):
            return False
        return all(engine.status.state == "serving" for engine in self.engines)

    async def ensure(self, order: SessionOrder) -> None:
        """When this returns, the order's engines are serving. If it raises, none is left running."""
        if self.serves(order):
            for engine in self.engines:
                self._observer.announce(engine.status)
                for line in engine.log.lines:
                    self._observer.add_log_line(engine.index, line)
            return
        await self.stop()
        _log.info("Starting a session of %d × %s.", order.size, order.engine_name)
        self.engines = [Engine(index, order, self._observer) for index in range(order.size)]
        for engine in self.engines:
            self._observer.announce(engine.status)
        try:
            await self._start(order)
        except BaseException:
            await self.stop()
            raise
        self._order = order

    async def stop(self) -> None:
        """Goes on to its end even if the caller is cancelled, or the lock would stay held."""
        self._order = None
        if self._stopping is None or self._stopping.done():
            self._stopping = asyncio.create_task(self._stop_engines())
        await asyncio.shield(self._stopping)

    async def _stop_engines(self) -> None:
        await asyncio.gather(*(engine.stop() for engine in self.engines))
        if self.engines:
            _log.info("The session has stopped.")
        self.engines = []
        self.weights_fingerprint = ""
        self.weights_bytes = None
        self._held.close()

    async def _start(self, order: SessionOrder) -> None:
        if order.running is Running.ATTACHED:
            for engine, endpoint in zip(self.engines, order.endpoints, strict=True):
                await (engine.join(endpoint) if order.endpoints_run_plan else engine.attach(endpoint))
            return
        if order.running is Running.STARTED:
            self._held.enter_context(self._lock.hold())
            self._weights = await fetch_weights(order.plan.model, self._observer.announce)
            if not order.force:
                await asyncio.to_thread(_check_free_memory, order)
            self.before_start = await asyncio.to_thread(Sensors().read)
        await asyncio.to_thread(self._note_weights, order)
        for index in range(order.size):  # in turn: engines that start together mis-size their caches
            await self._launch(order, index)

    def _note_weights(self, order: SessionOrder) -> None:
        files = weights_files(order.plan.model)
        self.weights_fingerprint = fingerprint(files)
        with suppress(OSError):
            self.weights_bytes = sum(path.stat().st_size for path in files) or None

    async def restart(self, index: int) -> None:
        """Replaces an engine that has died, and returns once the new one is serving."""
        _log.info("Restarting engine %d.", index)
        assert self._order
        async with self._restarting:
            await self._replace(self._order, index)
            try:
                await self._launch(self._order, index)
            except BaseException:
                await self.engines[index].stop()
                raise

    async def _replace(self, order: SessionOrder, index: int) -> None:
        await self.engines[index].stop()
        self.engines[index] = Engine(index, order, self._observer)

    async def _launch(self, order: SessionOrder, index: int) -> None:
        """Tries again if another program got to the port first, or if the cause of a failure was lost."""
        for tries_left in reversed(range(_START_TRIES)):
            if order.running is Running.SIMULATED:
                launch = simulated_launch(order, index)
            else:
                launch = await asyncio.to_thread(real_launch, order, index, self._weights)
            try:
                return await self.engines[index].start(launch)
            except (PortTakenError, LostLogError):
                if not tries_left:
                    raise
            await self._replace(order, index)
        return None


def _check_free_memory(order: SessionOrder) -> None:
    """The plan rests on an earlier probe. This session's old engines have gone, so they do not count."""
    if missing := missing_now(order.plan, probe(), order.memory_floor_bytes):
        raise DoesNotFitError(
            f"The engines need {format_bytes(missing)} more memory than is free now. "
            "Close other programs, or probe again on the Device page."
        )
