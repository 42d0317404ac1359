"""Talks to one engine over its OpenAI-compatible routes."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from edge_tuner.protocols.openai.audio import AudioReader
from edge_tuner.protocols.openai.http import ConnectionPool, HttpError, Origin
from edge_tuner.protocols.openai.readings import parse_readings
from edge_tuner.protocols.openai.replies import BAD_REQUEST, TextReader, TimedResponse, describe_refusal
from edge_tuner.protocols.openai.speech_forms import SpeechForm, may_need_another_form, other_forms
from edge_tuner.protocols.openai.transcription import FORM_TYPE, TranscriptReader, form_of
from edge_tuner.protocols.openai.untimed import fetch
from edge_tuner.protocols.protocol import EngineClient, LoadState, NoModelListError, ServedModel
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, KeyRefusedError, UnreachableError
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.schema.run.audio import RECORDING_FORMAT
from edge_tuner.schema.run.records import EngineReading
from edge_tuner.schema.run.serving_report import SERVING_ROUTE, ServingReport
from edge_tuner.schema.worker_messages import Endpoint
from edge_tuner.tasks.chat import ChatRequest
from edge_tuner.tasks.reply import Reply, Watch
from edge_tuner.tasks.speak import SpeakRequest
from edge_tuner.tasks.task import TaskRequest
from edge_tuner.tasks.transcribe import TranscribeRequest

ROUTES = {
    "chat": "/v1/chat/completions",
    "completions": "/v1/completions",
    "speech": "/v1/audio/speech",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "embeddings": "/v1/embeddings",
}
TRANSCRIPTION_ROUTE = "/v1/audio/transcriptions"  # which takes a form, and not JSON

_JSON = "application/json"
_ROUTES_OF_TASKS = {CHAT: ROUTES["chat"], SPEAK: ROUTES["speech"], TRANSCRIBE: TRANSCRIPTION_ROUTE}
# The routes require a model. A server that lists none takes OpenAI's own names, or ignores the field.
_OPENAI_SPEAKER = "tts-1"
_OPENAI_TRANSCRIBER = "whisper-1"

_QUESTION_TIMEOUT_S = 30
_OPTIONAL_QUESTION_TIMEOUT_S = 3
_READINGS_TIMEOUT_S = 2
_LOAD_STATE_TIMEOUT_S = 5
_MOST_QUESTIONS_AT_ONCE = 8  # since each takes a thread
_OPTIONAL_FIELDS = {"ignore_eos": True, "stream_options": {"include_usage": True}}
# What to leave out, in turn, for a server that refuses a request without saying why.
_LEFT_OUT = ((), ("ignore_eos",), ("stream_options",), ("ignore_eos", "stream_options"))

_Reader = TextReader | AudioReader | TranscriptReader


class _NoRouteError(EdgeTunerError):
    """The server is there, but has no such route."""


_ERRORS = {401: KeyRefusedError, 403: KeyRefusedError, **dict.fromkeys((404, 405, 501), _NoRouteError)}


class OpenAiClient(EngineClient):
    """`OpenAi.connect` makes it. The gateway also uses it directly, to pass on its clients' requests."""

    def __init__(self, endpoint: Endpoint, metrics: Mapping[str, str]) -> None:
        self._url = endpoint.url
        self._origin = Origin.of(endpoint.url, endpoint.api_key)
        self._streams = ConnectionPool(self._origin)
        self._metrics = metrics
        self._has_metrics = bool(metrics)
        self._refused_fields: tuple[str, ...] | None = None  # None until a request has been accepted
        self._speech_form: SpeechForm | None = None  # the same
        self._open: set[TimedResponse] = set()
        self._heard_at_s = 0.0
        self._question_places = asyncio.Semaphore(_MOST_QUESTIONS_AT_ONCE)

    def close(self) -> None:
        self._streams.close()

    async def list_models(self) -> Sequence[ServedModel]:
        try:
            listing = await self._ask("/v1/models")
        except _NoRouteError as error:
            raise NoModelListError(str(error)) from None
        with suppress(KeyError, TypeError, AttributeError):
            if models := [_served_model(entry) for entry in listing["data"]]:
                return models
        raise NoModelListError(f"{self._url}/v1/models lists no model.")

    async def tasks(self) -> Sequence[str]:
        """Servers that are built on FastAPI, as vLLM is, list their routes at /openapi.json."""
        try:
            routes = (await self._ask("/openapi.json", timeout_s=_OPTIONAL_QUESTION_TIMEOUT_S))["paths"]
            return [task for task, route in _ROUTES_OF_TASKS.items() if route in routes]
        except (EdgeTunerError, KeyError, TypeError):
            return ()

    async def load_state(self) -> LoadState | None:
        """Ollama, and servers that imitate it, list their loaded models at /api/ps."""
        try:
            for entry in (await self._ask("/api/ps", timeout_s=_LOAD_STATE_TIMEOUT_S))["models"]:
                if str(entry["name"]).casefold() == self.model.casefold():
                    return LoadState(is_loaded=True, context_tokens=_as_context(entry.get("context_length")))
        except (EdgeTunerError, KeyError, TypeError, AttributeError):
            return None
        return LoadState(is_loaded=False)

    async def count_tokens(self, request: TaskRequest) -> int | None:
        if isinstance(request, ChatRequest):
            with suppress(EdgeTunerError):
                return int((await self.tokenize(_prompt_fields(request)))["count"])
        return None

    async def tokenize(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the engine's tokens for a `prompt` or for `messages`, always with their `count`."""
        # `content` is llama.cpp's name for the prompt. It applies a chat template on another route.
        text = fields.get("prompt") or fields.get("content") or ""
        asked = {"add_special": True, "content": text, **({"prompt": text} if text else {}), **fields}
        try:
            answer = await self._ask("/tokenize", asked | {"model": self.model})
            if "count" not in answer and "messages" in fields:
                return await self.tokenize({"prompt": (await self._ask("/apply-template", fields))["prompt"]})
            return {**answer, "count": int(answer["count"] if "count" in answer else len(answer["tokens"]))}
        except (KeyError, TypeError, ValueError):
            raise EdgeTunerError(f"{self._url}/tokenize gave no tokens.") from None

    async def answers(self, within_s: float) -> bool:
        """Any status will do. A busy engine may be slow, so output on another request counts as well."""
        try:
            await fetch(self._origin, "/v1/models", None, within_s)
        except HttpError:
            return self.had_output_within(within_s)
        return True

    def had_output_within(self, seconds: float) -> bool:
        ended_one = time.monotonic() - self._heard_at_s < seconds
        return ended_one or any(receiver.had_output_within(seconds) for receiver in self._open)

    async def readings(self) -> EngineReading:
        """An engine that has no /metrics page is asked only once."""
        if self._has_metrics:
            with suppress(HttpError):
                response = await fetch(self._origin, "/metrics", None, _READINGS_TIMEOUT_S)
                if response.status == 200:
                    return parse_readings(response.body, self._metrics)
                self._has_metrics = response.status in (500, 503)
        return EngineReading()

    async def serving_report(self, within_s: float) -> ServingReport | None:
        try:
            response = await fetch(self._origin, SERVING_ROUTE, None, within_s)
        except HttpError as error:
            raise UnreachableError(f"It does not answer. {error}") from None
        if response.status == 401:
            has_key = "Authorization" in self._origin.headers
            raise KeyRefusedError(
                "It refused the key." if has_key else "It asks for a key, and was given none."
            )
        if response.status in (403, 503):
            refusal = describe_refusal(response.status, response.body)
            raise _ERRORS.get(response.status, EdgeTunerError)(f"It answered {refusal}")
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode(response.body, type=ServingReport)
        return None

    def warnings(self) -> Sequence[str]:
        if not self._refused_fields:
            return list(self._speech_form.warnings()) if self._speech_form else ()
        return [f"An engine refused {' and '.join(self._refused_fields)}, so its requests went without."]

    async def send(self, request: TaskRequest, watch: Watch) -> Reply:
        if isinstance(request, ChatRequest):
            return await self._chat(request, watch)
        if isinstance(request, SpeakRequest):
            return await self._speak(request, watch)
        if isinstance(request, TranscribeRequest):
            return await self._transcribe(request, watch)
        return Reply(error="This kind of request cannot be sent over OpenAI's API.", refused=True)

    async def stream(self, api: str, fields: Mapping[str, object], receiver: TimedResponse) -> Reply:
        """Posts the fields for the chosen model to one of `ROUTES`, for the receiver to read."""
        body = msgspec.json.encode({**fields, "model": self.model})
        return await self._post(ROUTES[api], body, _JSON, receiver)

    async def _post(self, route: str, body: bytes, content_type: str, receiver: TimedResponse) -> Reply:
        self._open.add(receiver)
        try:
            await self._streams.request(route, body, receiver, content_type)
        except HttpError as error:
            return receiver.reply(str(error))
        finally:
            self._open.remove(receiver)
        self._heard_at_s = time.monotonic()
        return receiver.reply()

    async def _speak(self, request: SpeakRequest, watch: Watch) -> Reply:
        """Until the server has accepted a request, a refused one is tried again in other forms."""

        def make_reader(content_type: str) -> AudioReader:
            keep = watch.show is not None
            return AudioReader(request.voice.sample_rate, content_type, keep=keep, on_audio=watch.on_audio)

        async def send_as(form: SpeechForm) -> Reply:
            body = msgspec.json.encode({**form.fields(request), "model": self.model or _OPENAI_SPEAKER})
            reply = await self._post(ROUTES["speech"], body, _JSON, _receiver(make_reader, watch))
            if reply.output_times_s and self._speech_form is None:
                self._speech_form = form
            return reply

        if self._speech_form is not None:
            return await send_as(self._speech_form)
        first = await send_as(SpeechForm())
        if not may_need_another_form(first):
            return first
        voices = None
        with suppress(EdgeTunerError):
            voices = await self._ask("/v1/audio/voices", timeout_s=_OPTIONAL_QUESTION_TIMEOUT_S)
        for form in other_forms(request, voices):
            if (reply := await send_as(form)).output_times_s:
                return reply
        return first

    async def _transcribe(self, request: TranscribeRequest, watch: Watch) -> Reply:
        fields = {
            "model": self.model or _OPENAI_TRANSCRIBER,
            "language": request.language,
            "response_format": "json",
            "stream": "true",
        }
        body = form_of(fields, RECORDING_FORMAT.as_wav(request.recording.samples))
        receiver = _receiver(lambda content_type: TranscriptReader(content_type, watch.on_text), watch)
        return await self._post(TRANSCRIPTION_ROUTE, body, FORM_TYPE, receiver)

    async def _chat(self, request: ChatRequest, watch: Watch) -> Reply:
        """Until the server has accepted a request, a refused one is tried again without optional fields."""

        async def send_with(extra_fields: Mapping[str, object]) -> Reply:
            fields: dict[str, object] = {
                "max_tokens": request.output_tokens,
                **_prompt_fields(request),
                "stream": True,
            }
            if request.templated and not request.may_think:
                fields["chat_template_kwargs"] = {"enable_thinking": False}
            receiver = _receiver(lambda _: TextReader(request.output_tokens, on_text=watch.on_text), watch)
            api = "chat" if request.templated else "completions"
            return await self.stream(api, {**fields, **extra_fields}, receiver)

        if request.sampling:
            return await send_with(_sampling_fields(request.sampling))
        refusals = []
        for left_out in _LEFT_OUT if self._refused_fields is None else [self._refused_fields]:
            optional = {name: value for name, value in _OPTIONAL_FIELDS.items() if name not in left_out}
            reply = await send_with(optional)
            if reply.output_times_s and self._refused_fields is None:
                self._refused_fields = left_out
            # Some servers refuse a field with status 500, and only their words tell that from a failure.
            names_a_field = not reply.output_times_s and any(name in reply.error for name in optional)
            if not (reply.refused or names_a_field):
                return reply
            refusals.append(reply)
        return refusals[0]

    async def _ask(self, route: str, body: object = None, timeout_s: float = _QUESTION_TIMEOUT_S) -> Any:
        """Returns the JSON that the engine answers an untimed question with."""
        encoded = None if body is None else msgspec.json.encode(body)
        try:
            async with self._question_places:
                response = await fetch(self._origin, route, encoded, timeout_s)
            if response.status == 200:
                return msgspec.json.decode(response.body)
        except (HttpError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise EdgeTunerError(f"{self._url} does not answer as an engine. {error}") from None
        refusal = describe_refusal(response.status, response.body)
        if response.status in BAD_REQUEST and body is not None:
            raise BadInputError(refusal)
        raise _ERRORS.get(response.status, EdgeTunerError)(f"{self._url}{route} answered {refusal}")


def _receiver(make_reader: Callable[[str], _Reader], watch: Watch) -> TimedResponse:
    def make_and_show(content_type: str) -> _Reader:
        reader = make_reader(content_type)
        if watch.show:
            watch.show(reader)
        return reader

    return TimedResponse(make_and_show, watch)


def _served_model(entry: Mapping[str, Any]) -> ServedModel:
    """vLLM calls the context `max_model_len`, and llama.cpp calls it `n_ctx`."""
    context = entry.get("max_model_len") or (entry.get("meta") or {}).get("n_ctx")
    return ServedModel(str(entry["id"]), _as_context(context))


def _as_context(value: object) -> int | None:
    return value if isinstance(value, int) and value > 1 else None


def _prompt_fields(request: ChatRequest) -> dict[str, object]:
    if request.templated:
        return {"messages": request.messages}
    return {"prompt": "\n\n".join(message.content for message in request.messages)}


def _sampling_fields(sampling: Sampling) -> dict[str, object]:
    """Every field is sent, since engines' own defaults differ. `repeat_penalty` is llama.cpp's name."""
    extra = {"repeat_penalty": sampling.repetition_penalty, "stream_options": {"include_usage": True}}
    return msgspec.structs.asdict(sampling) | extra
