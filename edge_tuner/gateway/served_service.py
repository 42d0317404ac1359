"""One service's engines behind the gateway."""

import logging
from collections.abc import Callable
from typing import Any

from aiohttp import web

from edge_tuner.gateway.audio.offers import offer_of
from edge_tuner.gateway.http.responses import error_response, json_response
from edge_tuner.gateway.metrics import GatewayMetrics
from edge_tuner.gateway.relaying.apis import Api
from edge_tuner.gateway.relaying.client_request import parse_request
from edge_tuner.gateway.relaying.relay import Relay
from edge_tuner.gateway.relaying.upstream import UNSTREAMED_STALL_FACTOR, Upstream
from edge_tuner.routing.router import NO_ENGINE
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import Message
from edge_tuner.session.engines.health import Health
from edge_tuner.session.live_service import LiveService

_log = logging.getLogger(__name__)


def _plain(model_name: str) -> str:
    """Makes a bundled model's title, such as Whisper tiny, the name that a project has for it."""
    return model_name.lower().replace(" ", "-")


class ServedService:
    """The gateway's owner makes one once the engines serve, and then runs `health.watch()`."""

    def __init__(
        self,
        live: LiveService,
        stall_s: float,
        on_health_event: Callable[[int, str], object],
        on_generated: Callable[[RequestRecord, tuple[Message, ...]], object] = lambda *_: None,
    ) -> None:
        """`on_generated` is told of the end of each request for text, speech or a transcript."""
        self.name = live.name
        self.task = live.task.name
        self.order = live.order
        self.session = session = live.session
        self.traffic = traffic = live.traffic
        self.stall_s = stall_s
        self.health = Health(
            session, traffic, on_health_event, serving=True, longest_wait_s=stall_s * UNSTREAMED_STALL_FACTOR
        )
        self.metrics = GatewayMetrics(session, traffic, self.health)
        self.upstream = Upstream(session, live.order, traffic.clock, stall_s)
        self.offer = offer_of(live.order, live.clients[0], self.upstream.public_model)
        self._on_generated = on_generated
        planned = (self.order.plan.model.name,) if self.order.follows_plan else ()
        self._model_names = {_plain(name) for name in (self.upstream.public_model, *planned) if name}

    def has_model(self, name: object) -> bool:
        return isinstance(name, str) and _plain(name) in self._model_names

    def note_end(self, record: RequestRecord, messages: tuple[Message, ...]) -> None:
        self.metrics.add_record(record)
        self._on_generated(record, messages)

    async def relay(self, http_request: web.Request, fields: dict[str, Any], api: Api) -> web.StreamResponse:
        request = parse_request(api, fields)

        def on_end(record: RequestRecord) -> None:
            self.metrics.add_record(record)
            if api.generates:
                self._on_generated(record, request.messages)

        return await Relay(http_request, request, self.upstream, self.traffic, on_end).respond()

    async def tokenize(self, fields: dict[str, Any]) -> web.Response:
        failure = error_response(503, NO_ENGINE)
        for engine in self.traffic.router.rotation():
            try:
                return json_response(await self.upstream.tokenize(engine, fields))
            except BadInputError as error:
                failure = error_response(400, str(error))
            except EdgeTunerError as error:
                _log.warning("Engine %d failed to tokenize a prompt.", engine)
                failure = error_response(502, str(error))
        return failure
