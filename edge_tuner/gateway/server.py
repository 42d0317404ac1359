"""The gateway's server: how it starts, hands each request to its route, and stops."""

import asyncio
import logging
import time
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from edge_tuner.gateway.choice import NoSuchServiceError
from edge_tuner.gateway.gate import STOPPING, Gate
from edge_tuner.gateway.http.bodies import ARRIVAL_TIMEOUT_S, BodyRoom, HeldBody, postpone_continue
from edge_tuner.gateway.http.cors import allow_origins
from edge_tuner.gateway.http.guard import MAX_HEADER_BYTES, guard
from edge_tuner.gateway.http.listener import BACKLOG, Listeners
from edge_tuner.gateway.http.responses import error_response, json_response
from edge_tuner.gateway.http.tls import server_context
from edge_tuner.gateway.reporter import Reporter, ServedFolder
from edge_tuner.gateway.routes import ROUTES, Route
from edge_tuner.gateway.wyoming.server import WyomingServer
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.units import KIB

_DRAIN_POLL_S = 0.05
_LAST_WRITE_S = 0.25  # for the errors of the requests that a stop cancels
_READ_AHEAD_BYTES = 64 * KIB  # of a body that has not been given room


def _hide_malformed_request(entry: logging.LogRecord) -> bool:
    """Rewrites aiohttp's entry for a request that it cannot parse, which may quote a key or a prompt."""
    error = entry.exc_info[1] if entry.exc_info else None
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        entry.msg = "Refused a request that is not valid HTTP (%s)."
        entry.args = (type(error).__name__,)
        entry.exc_info = None
    return True


_log = logging.getLogger(__name__)
_log.addFilter(_hide_malformed_request)


class Gateway:
    """Serves engines over HTTP and Wyoming. It refuses requests until its `gate` is given their services.

    `DeploymentServer` makes one for `edge-tuner serve`, and `ServingRun` makes one for the window.
    They may lower `drain_s` while it drains, to end the wait.
    """

    def __init__(self, exposure: Exposure, *, drain_s: float, folder: ServedFolder | None = None) -> None:
        self.gate = Gate()
        self._reporter = Reporter(self.gate, folder)
        self.drain_s = drain_s
        self._exposure = exposure
        self._tls = server_context(exposure)
        self._body_room = BodyRoom()

    async def serve(self, listeners: Listeners) -> None:
        """Serves until it is cancelled. It then refuses new requests, and gives the open ones time to end."""
        runner = web.AppRunner(
            self._application(),
            handler_cancellation=True,  # which is how a relay learns that its client has left
            access_log=None,
            logger=_log,
            auto_decompress=False,
            read_bufsize=_READ_AHEAD_BYTES,
            keepalive_timeout=ARRIVAL_TIMEOUT_S,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            shutdown_timeout=_LAST_WRITE_S,
        )
        _log.info("Listening at %s", ", ".join((listeners.url, *listeners.wyoming_urls.values())))
        wyoming = WyomingServer(self.gate, self._exposure.stall_s)
        await runner.setup()
        try:
            await web.SockSite(runner, listeners.http, backlog=BACKLOG, ssl_context=self._tls).start()
            await wyoming.open(listeners.wyoming)
            await self._drain_when_cancelled()
        finally:
            for service in self.gate.services:
                await service.traffic.cancel_all(STOPPING)
            await wyoming.close(_LAST_WRITE_S)
            await runner.cleanup()

    async def _drain_when_cancelled(self) -> None:
        """Keeps listening while it drains, so that new requests get 503 and not a refused connection."""
        try:
            await asyncio.Event().wait()
        finally:
            self.gate.is_draining = True
            _log.info("Draining. Open requests: %d. They have %g s.", self.gate.open_requests, self.drain_s)
            began_s = time.monotonic()
            while self.gate.open_requests and time.monotonic() - began_s < self.drain_s:
                await asyncio.sleep(_DRAIN_POLL_S)
            _log.info("Stopped. Requests cut short: %d.", self.gate.open_requests)

    def _application(self) -> web.Application:
        keyless_paths = {route.path for route in ROUTES if not route.needs_key}
        application = web.Application(middlewares=[guard(self._exposure, keyless_paths)])
        allow_origins(application, self._exposure.allowed_origins)
        add_route = partial(application.router.add_route, "*", expect_handler=postpone_continue)
        for route in ROUTES:
            add_route(route.path, partial(self._handle, route))
        add_route("/{path:.*}", _no_such_route)
        return application

    async def _handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        if request.method not in route.methods:
            return _wrong_method(route)
        if not (route.show or route.report or route.answer):
            return json_response({"status": "ok"})
        if why := self.gate.why_closed(even_while_stopping=route.while_stopping):
            return error_response(503, why)
        if route.show:
            return route.show(self.gate.services)
        if route.report:
            return json_response(await route.report(self._reporter))
        assert route.answer
        try:
            with self.gate, HeldBody(self._body_room, request) as body:
                return await route.answer(self.gate.services, request, body)
        except BadInputError as error:
            return error_response(404 if isinstance(error, NoSuchServiceError) else 400, str(error))


def _wrong_method(route: Route) -> web.Response:
    response = error_response(405, f"The method is wrong. Use {route.method} {route.path}.")
    response.headers["Allow"] = ", ".join(route.methods)
    return response


async def _no_such_route(_request: web.Request) -> web.Response:
    names = ", ".join(f"{route.method} {route.path}" for route in ROUTES)
    return error_response(404, f"There is no such route. The routes are {names}.")
