"""A run whose requests come from the user's own application, through the gateway."""

from functools import partial
from statistics import median_high
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edge_tuner.gateway.http.listener import listening
from edge_tuner.schema.project.load import LIVE_TRAFFIC, Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import Message, Request, Turn, Workload
from edge_tuner.schema.worker_messages import ReplayStarted, StartServing
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.runs.recorder import Recorders
from edge_tuner.session.runs.run import Run
from edge_tuner.workloads.conversations import in_order

if TYPE_CHECKING:
    from edge_tuner.gateway.server import Gateway

_DRAIN_S = 10


class ServingRun(Run):
    """Serves until it is stopped, and stores the requests as each service's workload. The worker makes it."""

    def __init__(self, order: StartServing, sessions: Sessions, recorders: Recorders) -> None:
        def as_live(project: Project) -> Project:
            return replace(project, workload=Load(source=LIVE_TRAFFIC))

        services = [replace(service, project=as_live(service.project)) for service in order.services]
        super().__init__(as_live(order.project), services, "", sessions, recorders)
        self._gateway: Gateway | None = None
        self._exposure = order.exposure
        self._requests: dict[str, list[Request]] = {name: [] for name in self.services}

    def abandon(self) -> None:
        if self._gateway:
            self._gateway.drain_s = 0
        self.stop()

    @property
    def is_open(self) -> bool:
        return self._gateway is not None and not (self._stop_asked or self.is_over)

    async def _go(self) -> None:
        # The imports are here so that a replay does not load aiohttp.
        from edge_tuner.gateway.served_service import ServedService
        from edge_tuner.gateway.server import Gateway

        exposure = self._exposure
        gateway = Gateway(exposure, drain_s=_DRAIN_S)
        served = gateway.gate.services = [
            ServedService(live, exposure.stall_s, live.mark, partial(self._add_to_workload, name))
            for name, live in self.services.items()
        ]
        with listening(exposure, or_another_port=True) as listeners:
            started = ReplayStarted(
                requests=0,
                duration_s=None,
                reshaping=(),
                url=listeners.url,
                wyoming_urls=listeners.wyoming_urls,
                forward=exposure.forward,
            )
            await self._start_clock(started)
            self._gateway = gateway
            await self._measure(gateway.serve(listeners), *(service.health.watch() for service in served))

    def _is_whole(self, *, stopped: bool) -> bool:
        """Stopping is the normal end of this run. Only one that was abandoned is partial."""
        return bool(self._gateway and self._gateway.drain_s)

    def _add_to_workload(self, service: str, record: RequestRecord, messages: tuple[Message, ...]) -> None:
        turn = None
        if self._exposure.record_text and any(message.content for message in messages):
            turn = Turn(record.input_tokens, messages, alone=True)
        output_tokens = record.output_tokens if record.state == "completed" else 0
        self._requests[service].append(
            Request(record.arrival_s, max(1, record.input_tokens), output_tokens, turn=turn)
        )

    def _finish(self) -> None:
        for service, requests in self._requests.items():
            if requests:
                log = self.services[service].log
                log.store_inputs(_as_workload(requests), {})
                log.describe(sent_digest=log.info.workload_digest)


def _as_workload(requests: list[Request]) -> Workload:
    """A request that did not complete was still made, so a replay gives it the median length."""
    lengths = [request.output_tokens for request in requests if request.output_tokens]
    median_length = median_high(lengths or [1])
    whole = [replace(request, output_tokens=request.output_tokens or median_length) for request in requests]
    return Workload(requests=in_order(whole, {}))
