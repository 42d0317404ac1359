"""The sessions of a project's services, which share one machine."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.worker_messages import SessionOrder, with_service_name
from edge_tuner.session.engines.machine_lock import MachineLock
from edge_tuner.session.engines.session import Session
from edge_tuner.session.observer import Observer


class Sessions:
    """Holds a `Session` for each service, by its name. The worker and a served deployment each own one.

    A project with one model has one service, whose name is empty.
    """

    def __init__(self, observer_of: Callable[[str], Observer]) -> None:
        self.before_start = Reading()  # of the device, before any of the engines that are up was started
        self._observer_of = observer_of
        self._lock = MachineLock()
        self._sessions: dict[str, Session] = {}

    def __getitem__(self, service: str) -> Session:
        """Returns a service's session, which has no engines until an order names it."""
        if service not in self._sessions:
            self._sessions[service] = Session(self._observer_of(service), self._lock)
        return self._sessions[service]

    def aside(self, observer: Observer) -> Session:
        """Returns a session for an engine that belongs to no service. Its caller must stop it."""
        return Session(observer, self._lock)

    def hold_machine(self) -> AbstractContextManager[object]:
        """Keeps other copies of Edge Tuner from starting engines. It raises if one has some running."""
        return self._lock.hold()

    async def ensure(self, orders: Sequence[SessionOrder]) -> None:
        """When this returns, these engines are serving and no others. If it raises, none is left running.

        A service whose order is unchanged stays warm. All that must go is stopped before anything starts,
        so that its memory is free.
        """
        warm = {order.service for order in orders if self[order.service].serves(order)}
        try:
            await self._stop([session for name, session in self._sessions.items() if name not in warm])
            for order in orders:
                await self._ensure_one(order)
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._stop(list(self._sessions.values()))

    async def _stop(self, sessions: Sequence[Session]) -> None:
        """Goes on to its end even if the caller is cancelled."""
        await asyncio.shield(asyncio.gather(*(session.stop() for session in sessions)))

    async def _ensure_one(self, order: SessionOrder) -> None:
        session = self[order.service]
        is_first = not self._lock.is_held
        try:
            await session.ensure(order)
        except EdgeTunerError as error:
            error.args = (with_service_name(order.service, str(error)),)
            raise
        if is_first:
            self.before_start = session.before_start
