"""Every route of the gateway, and its answer."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from aiohttp import web

from edge_tuner.gateway.audio.speech_route import answer_speech
from edge_tuner.gateway.audio.transcription_route import answer_transcription
from edge_tuner.gateway.choice import choose_service
from edge_tuner.gateway.http.bodies import HeldBody
from edge_tuner.gateway.http.forms import form_text, parse_form
from edge_tuner.gateway.http.responses import RefusedError, error_response, json_response
from edge_tuner.gateway.metrics import for_prometheus
from edge_tuner.gateway.relaying import apis
from edge_tuner.gateway.relaying.client_request import parse_fields
from edge_tuner.gateway.reporter import Reporter
from edge_tuner.gateway.served_service import ServedService
from edge_tuner.routing.router import NO_ENGINE
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE
from edge_tuner.schema.run.serving_report import SERVING_ROUTE
from edge_tuner.schema.worker_messages import with_service_name

_PROMETHEUS_TEXT = "text/plain; version=0.0.4"

Services = Sequence[ServedService]


class Route(NamedTuple):
    """A GET route has `show` or `report`, and a POST route `answer`. With none, it always says ok."""

    path: str
    show: Callable[[Services], web.Response] | None = None
    answer: Callable[[Services, web.Request, HeldBody], Awaitable[web.StreamResponse]] | None = None
    report: Callable[[Reporter], Awaitable[object]] | None = None
    needs_key: bool = True
    while_stopping: bool = False  # whether it still answers once the gateway has been told to stop

    @property
    def method(self) -> str:
        return "POST" if self.answer else "GET"

    @property
    def methods(self) -> tuple[str, ...]:
        return ("POST",) if self.answer else ("GET", "HEAD")


async def _read_fields(request: web.Request, body: HeldBody) -> dict[str, Any]:
    try:
        return parse_fields(await body.read_json())
    except BadInputError:
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise RefusedError(415, "The gateway takes no compressed bodies. Send plain JSON.") from None
        raise


async def _relay(
    api: apis.Api, services: Services, request: web.Request, body: HeldBody
) -> web.StreamResponse:
    fields = await _read_fields(request, body)
    return await choose_service(services, CHAT, fields.get("model")).relay(request, fields, api)


async def _speak(services: Services, request: web.Request, body: HeldBody) -> web.StreamResponse:
    fields = await _read_fields(request, body)
    service = choose_service(services, SPEAK, fields.get("model"))
    if service.upstream.speaks_openai:
        return await service.relay(request, fields, apis.SPEECH)
    return await answer_speech(service, request, fields)


async def _transcribe(services: Services, request: web.Request, body: HeldBody) -> web.StreamResponse:
    fields = parse_form(request.headers.get("Content-Type", ""), await body.read())
    service = choose_service(services, TRANSCRIBE, form_text(fields, "model"))
    return await answer_transcription(service, request, fields, body)


async def _tokenize(services: Services, request: web.Request, body: HeldBody) -> web.StreamResponse:
    fields = await _read_fields(request, body)
    return await choose_service(services, CHAT, fields.get("model")).tokenize(fields)


def _list_models(services: Services) -> web.Response:
    return json_response({"object": "list", "data": list(map(_model_entry, services))})


def _model_entry(service: ServedService) -> dict[str, object]:
    """Of several services, each is listed by its own name, since two may have the same model."""
    upstream = service.upstream
    entry: dict[str, object] = {
        "id": service.name or upstream.public_model,
        "object": "model",
        "created": 0,
        "owned_by": "edge-tuner",
    }
    if upstream.speaks_openai:
        entry["max_model_len"] = upstream.context_tokens
    if service.name:
        entry |= {"root": upstream.public_model, "task": service.task}
    return entry


def _check_health(services: Services) -> web.Response:
    if lost := [service.name for service in services if not service.traffic.router.rotation()]:
        return error_response(503, with_service_name(", ".join(lost), NO_ENGINE))
    return json_response({"status": "ok"})


def _show_metrics(services: Services) -> web.Response:
    body = for_prometheus({service.name: service.metrics for service in services})
    return web.Response(body=body, headers={"Content-Type": _PROMETHEUS_TEXT})


def _show_snapshot(services: Services) -> web.Response:
    snapshots = {service.name: service.metrics.snapshot() for service in services}
    return json_response(snapshots.get("") or {"services": snapshots})


ROUTES = (
    Route("/v1/chat/completions", answer=partial(_relay, apis.CHAT)),
    Route("/v1/completions", answer=partial(_relay, apis.COMPLETIONS)),
    Route("/v1/audio/speech", answer=_speak),
    Route("/v1/audio/transcriptions", answer=_transcribe),
    Route("/v1/responses", answer=partial(_relay, apis.RESPONSES)),
    Route("/v1/messages", answer=partial(_relay, apis.MESSAGES)),
    Route("/v1/embeddings", answer=partial(_relay, apis.EMBEDDINGS)),
    Route("/tokenize", answer=_tokenize),
    Route("/v1/models", _list_models, while_stopping=True),
    Route("/health", _check_health, needs_key=False),
    Route("/livez", needs_key=False, while_stopping=True),
    Route("/metrics", _show_metrics, while_stopping=True),
    Route("/snapshot", _show_snapshot, while_stopping=True),
    Route(SERVING_ROUTE, report=Reporter.report, while_stopping=True),
)
