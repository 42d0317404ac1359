"""Serves a deployment: its engines behind the gateway, in one process, until a signal ends it."""

import time
from collections.abc import Callable, Sequence

from edge_tuner.gateway.http.listener import Listeners
from edge_tuner.gateway.reporter import ServedFolder
from edge_tuner.gateway.served_service import ServedService
from edge_tuner.gateway.server import Gateway
from edge_tuner.gateway.systemd import Systemd
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.worker_messages import EngineStatus, Event, ServiceToServe, with_service_name
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.loop import on_stop_signal
from edge_tuner.session.observer import Unobserved
from edge_tuner.session.stoppable import Stoppable, run_until_one_ends
from edge_tuner.session.traffic import Traffic

DRAIN_S = 30


class _PrintingObserver(Unobserved):
    """Tells the user how the start of one service's engines goes. It keeps no records or samples."""

    def __init__(
        self, service: str, tell: Callable[[str], object], tell_log: Callable[[str], object] | None
    ) -> None:
        self._service = service
        self._tell = tell
        self._tell_log = tell_log

    def announce(self, event: Event) -> None:
        if isinstance(event, EngineStatus) and event.state in ("starting", "serving"):
            self._tell(with_service_name(self._service, f"Engine {event.engine}: {event.phase}"))

    def add_log_line(self, engine: int, line: str) -> None:
        if self._tell_log:
            self._tell_log(with_service_name(self._service, f"Engine {engine} | {line}"))


class DeploymentServer(Stoppable[None]):
    """Starts the engines and the gateway, and stops them on a signal. `edge-tuner serve` runs it."""

    def __init__(
        self,
        services: Sequence[ServiceToServe],
        exposure: Exposure,
        listeners: Listeners,
        tell: Callable[[str], object],
        *,
        with_logs: bool,
        folder: ServedFolder | None,
    ) -> None:
        super().__init__()
        self._services = services
        self._listeners = listeners
        self._tell = tell
        self._systemd = Systemd()
        tell_log = tell if with_logs else None
        self._sessions = Sessions(lambda service: _PrintingObserver(service, self._report, tell_log))
        self._gateway = Gateway(exposure, drain_s=DRAIN_S, folder=folder)

    async def execute(self) -> None:
        on_stop_signal(self._on_stop_signal)
        try:
            _, failure = await self._run_stoppably(self._serve())
        finally:
            await self._sessions.stop()
        if failure:
            raise failure

    def _on_stop_signal(self) -> None:
        self._systemd.tell_stopping()
        if self._stop_asked:
            self._gateway.drain_s = 0
        elif self._gateway.gate.services:
            self._report(f"Stopping. Open requests have {DRAIN_S} s to end; a second signal ends them now.")
        self.stop()

    async def _serve(self) -> None:
        await run_until_one_ends(
            self._gateway.serve(self._listeners), self._keep_engines(), self._systemd.beat_forever()
        )

    async def _keep_engines(self) -> None:
        origin_s = time.perf_counter()
        await self._sessions.ensure([service.order for service in self._services])
        served = [self._served(service, lambda: time.perf_counter() - origin_s) for service in self._services]
        self._gateway.gate.services = served
        for service, url in self._listeners.wyoming_urls.items():
            self._report(with_service_name(service, f"Wyoming at {url}"))
        self._report(f"Serving at {self._listeners.url}")
        self._systemd.tell_ready()
        await run_until_one_ends(*(service.health.watch() for service in served))

    def _served(self, service: ServiceToServe, clock: Callable[[], float]) -> ServedService:
        order = service.order
        traffic = Traffic(order.size, service.routing, clock, lambda _: None)
        return ServedService(
            LiveService(order, self._sessions[order.service], traffic),
            service.stall_s,
            lambda _, text: self._report(with_service_name(order.service, text)),
        )

    def _report(self, text: str) -> None:
        self._tell(text)
        self._systemd.tell_status(text)
