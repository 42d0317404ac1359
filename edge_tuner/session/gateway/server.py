"""The gateway's socket and routes."""

import asyncio
import errno
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from aiohttp import web
from msgspec.structs import replace

from edge_tuner.engines.client import ROUTES
from edge_tuner.engines.receivers import Watch
from edge_tuner.routing.prefixes import of_messages
from edge_tuner.routing.router import NO_ENGINE
from edge_tuner.schema.endpoints import Exposure
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.protocol import SessionOrder
from edge_tuner.schema.records import RequestRecord
from edge_tuner.schema.units import MIB, format_bytes
from edge_tuner.schema.workload import Message
from edge_tuner.session.gateway.figures import Figures
from edge_tuner.session.gateway.guard import error_response, refusal
from edge_tuner.session.gateway.question import read_fields, read_question
from edge_tuner.session.gateway.relay import Relay
from edge_tuner.session.health import Health
from edge_tuner.session.session import Session
from edge_tuner.session.traffic import Traffic

MOST_BODY_BYTES = 16 * MIB

T = TypeVar("T")

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def listen(exposure: Exposure, *, or_another_port: bool = False) -> socket.socket:
    """Bound, but refusing connections until the gateway serves on it."""
    bound = socket.socket(socket.AF_INET6 if ":" in exposure.host else socket.AF_INET)
    try:
        if sys.platform != "win32":  # where it would let two programs have one port
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((exposure.host, exposure.port))
    except (OSError, TypeError) as error:
        bound.close()
        is_taken = getattr(error, "errno", 0) == errno.EADDRINUSE
        if is_taken and or_another_port and exposure.port:
            return listen(replace(exposure, port=0))
        reason = "another program has that port" if is_taken else getattr(error, "strerror", error)
        raise EdgeTunerError(f"Cannot listen on {exposure.host}, port {exposure.port}: {reason}.") from None
    return bound


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"


class Gateway:
    def __init__(
        self,
        session: Session,
        order: SessionOrder,
        traffic: Traffic,
        health: Health,
        exposure: Exposure,
        *,
        drain_s: float,
        on_request: Callable[[RequestRecord, tuple[Message, ...]], object] = lambda *_: None,
    ) -> None:
        self._session, self._traffic, self._exposure, self._on_request = (
            session,
            traffic,
            exposure,
            on_request,
        )
        model = order.plan.model
        self._model = session.engines[0].client.model if order.endpoints else model.hub_id or model.name
        self._context_tokens = (
            session.engines[0].client.context_tokens or order.plan.first_stage.max_model_len
        )
        self._figures = Figures(session, traffic, health)
        self.drain_s = drain_s
        self._draining = False
        self._answering = 0
        self._routes: dict[tuple[str, str], _Handler] = {
            **{("POST", route): partial(self._relay, api) for api, route in ROUTES.items()},
            ("POST", "/tokenize"): self._tokenize,
            ("GET", "/v1/models"): self._models,
            ("GET", "/health"): self._health,
            ("GET", "/metrics"): self._metrics,
            ("GET", "/snapshot"): self._snapshot,
        }

    async def serve(self, listener: socket.socket, on_listening: Callable[[str], object]) -> None:
        """Until it is cancelled. It then takes no new request, and gives the open ones time to end."""
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, auto_decompress=False)
        loop = asyncio.get_running_loop()
        try:
            url, listening = url_of(listener), await loop.create_server(server, sock=listener, backlog=1024)
        except OSError as error:
            raise EdgeTunerError(f"Cannot listen on port {self._exposure.port}: {error.strerror}.") from None
        try:
            on_listening(url)
            await loop.create_future()
        finally:
            self._draining, began = True, time.monotonic()
            try:
                while self._answering and time.monotonic() - began < self.drain_s:
                    await asyncio.sleep(0.05)
            finally:
                listening.close()
                await self._traffic.cancel_all("The gateway stopped.")
                server.pre_shutdown()
                await server.shutdown(0.5)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (refused := refusal(request, self._exposure.api_key)) is not None:
            return refused
        if not (handler := self._routes.get((request.method, request.path))):
            known = ", ".join(" ".join(route) for route in self._routes)
            return error_response(404, f"There is no such route. The routes are {known}.")
        if self._draining and request.method == "POST":
            return error_response(503, "The gateway is stopping.", Retry_After="5")
        self._answering += 1
        try:
            return await handler(request)
        except _BadBodyError as error:
            return error_response(*error.args)
        finally:
            self._answering -= 1

    async def _relay(self, api: str, request: web.BaseRequest) -> web.StreamResponse:
        question, traffic = await _read(request, partial(read_question, api)), self._traffic
        watch = Watch(traffic.clock, self._exposure.stall_s)
        relay = Relay(question, self._model, lambda index: self._session.engines[index].client, watch)

        def on_end(ended: RequestRecord) -> None:
            relay.on_end(ended)
            self._figures.add_record(ended)
            self._on_request(ended, question.messages)

        record, reason = traffic.new_record(question.prompt_tokens), "The client left."
        traffic.submit(record, relay.exchange, on_end, of_messages(question.messages))
        try:
            return await relay.respond(request)
        except (asyncio.TimeoutError, ConnectionError) as error:
            if isinstance(error, asyncio.TimeoutError):
                reason = "The client stopped reading."
            if request.transport:
                request.transport.abort()
            return error_response(499, reason)
        finally:
            if not relay.is_whole:
                traffic.cancel(record.id, reason)

    async def _tokenize(self, request: web.BaseRequest) -> web.Response:
        fields, problem = await _read(request, read_fields), ""
        for index in self._traffic.router.rotation():
            try:
                return web.json_response(await self._session.engines[index].client.tokenize(fields))
            except BadInputError as error:
                return error_response(400, str(error))
            except EdgeTunerError as error:
                problem = str(error)
        return error_response(502, problem) if problem else error_response(503, NO_ENGINE, Retry_After="1")

    async def _models(self, _: web.BaseRequest) -> web.Response:
        model = {"id": self._model, "object": "model", "created": 0, "owned_by": "edge-tuner"}
        return web.json_response(
            {"object": "list", "data": [model | {"max_model_len": self._context_tokens}]}
        )

    async def _health(self, _: web.BaseRequest) -> web.Response:
        if self._draining or not self._traffic.router.rotation():
            return error_response(
                503, "The gateway is stopping." if self._draining else NO_ENGINE, Retry_After="1"
            )
        return web.json_response({"status": "ok"})

    async def _metrics(self, _: web.BaseRequest) -> web.Response:
        return web.Response(
            body=self._figures.for_prometheus(), headers={"Content-Type": "text/plain; version=0.0.4"}
        )

    async def _snapshot(self, _: web.BaseRequest) -> web.Response:
        return web.Response(body=self._figures.snapshot(), content_type="application/json")


class _BadBodyError(Exception):
    """A status and a message."""


async def _read(request: web.BaseRequest, parse: Callable[[bytes], T]) -> T:
    too_large = 413, f"The body is larger than {format_bytes(MOST_BODY_BYTES)}."
    if (request.content_length or 0) > MOST_BODY_BYTES:
        raise _BadBodyError(*too_large)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    while piece := await request.content.readany():
        body += piece
        if len(body) > MOST_BODY_BYTES:
            raise _BadBodyError(*too_large)
    try:
        return parse(bytes(body))
    except ValueError as error:
        raise _BadBodyError(400, str(error)) from None
