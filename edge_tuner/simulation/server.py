"""The simulated engine as an OpenAI-compatible server on loopback. A token is a word.

Usage: server.py PORT ENGINE_AS_JSON SPEEDS_AS_JSON FILE_AMONG_ITS_NEIGHBOURS
"""

import asyncio
import gc
import io
import math
import sys
import time
import wave
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from aiohttp import BodyPartReader, web

from edge_tuner.hardware.timers import sharpen_timers
from edge_tuner.kinds.table import ATTACHED_PROTOCOL
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.plan.model import SPEAK, TRANSCRIBE
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.speech import FRAMES_PER_TOKEN
from edge_tuner.schema.run.audio import spoken_tokens
from edge_tuner.schema.run.workload import Message, estimate_tokens
from edge_tuner.schema.units import MIB
from edge_tuner.simulation.answers import ANSWER_TOKENS, answer_text
from edge_tuner.simulation.device import SimulatedDevice
from edge_tuner.simulation.neighbours import Neighbours
from edge_tuner.simulation.prompts import served_job
from edge_tuner.simulation.sound import hum, wav_header

_WORD = " token"
_DEFAULT_REPLY_TOKENS = 16
_LOOK_AROUND_S = 0.004  # how often a busy engine checks on its neighbours
# For each field of a reading, the first name under which the client of a simulated engine looks for it.
_METRIC_NAMES = {field: name for name, field in reversed(list(ATTACHED_PROTOCOL.metrics.items()))}
_EVENT_STREAM_HEADERS = {"Content-Type": "text/event-stream"}

T = TypeVar("T")
_TextOf = Callable[[int, int], str]  # gives the text of a reply's tokens from one count up to another


class _ContentPart(msgspec.Struct):
    text: str = ""


class _ChatMessage(msgspec.Struct):
    role: str = "user"
    content: str | list[_ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return " ".join(part.text for part in self.content)
        return self.content or ""


class _CompletionBody(msgspec.Struct):
    prompt: str = ""
    messages: list[_ChatMessage] = []
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stream: bool = False
    ignore_eos: bool = False

    @property
    def wants_an_answer(self) -> bool:
        """Whether it is an assistant's prompt, whose reply has sentences and ends by itself."""
        return not self.ignore_eos and any(message.role == "system" for message in self.messages)

    @property
    def texts(self) -> list[Message]:
        return [Message(message.role, message.text) for message in self.messages] or [
            Message("user", self.prompt)
        ]

    @property
    def word_count(self) -> int:
        return sum(len(message.content.split()) for message in self.texts)


class _SpeechBody(msgspec.Struct):
    input: str
    response_format: Literal["pcm", "wav"] = "wav"
    stream_format: Literal["audio", "sse"] | None = None
    stream: bool = False


def _same_words(start: int, end: int) -> str:
    return _WORD * (end - start)


def _bad_request(message: str) -> web.HTTPBadRequest:
    return web.HTTPBadRequest(
        text=msgspec.json.encode({"error": {"message": message}}).decode(), content_type="application/json"
    )


async def _read_body(request: web.Request, body_type: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=body_type)
    except msgspec.DecodeError as error:
        raise _bad_request(str(error)) from None


async def _uploaded_file(request: web.Request) -> bytes:
    if request.content_type == "multipart/form-data":
        with suppress(ValueError):
            parts = await request.multipart()
            while part := await parts.next():
                if isinstance(part, BodyPartReader) and part.name == "file":
                    return bytes(await part.read())
    raise _bad_request("The request is not a form with a file.")


def _duration_s(wav: bytes) -> float:
    try:
        with wave.open(io.BytesIO(wav)) as reader:
            return float(reader.getnframes() / max(1, reader.getframerate()))
    except (wave.Error, EOFError):
        raise _bad_request("The simulated engine takes only WAV files.") from None


def _usage(prompt_tokens: int, job: Job) -> dict[str, int]:
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": job.generated,
        "total_tokens": prompt_tokens + job.generated,
    }


def _event(content: object) -> bytes:
    return b"data: " + msgspec.json.encode(content) + b"\n\n"


class SimulatedServer:
    """Serves one simulated engine on the real clock. `main` makes it, in a process that a session starts."""

    def __init__(self, engine: SimulatedEngine, speeds: Speeds, neighbours: Neighbours | None) -> None:
        self._engine = engine
        self._speeds = speeds
        self._neighbours = neighbours
        self._device = SimulatedDevice([engine], jump=False)
        self._progress: dict[Job, asyncio.Event] = {}
        self._timer: asyncio.TimerHandle | None = None

    def application(self) -> web.Application:
        application = web.Application(client_max_size=64 * MIB)
        application.add_routes(
            [
                web.get("/health", self._models),
                web.get("/v1/models", self._models),
                web.get("/metrics", self._metrics),
                web.post("/v1/audio/speech", self._speak),
                web.post("/v1/audio/transcriptions", self._transcribe),
                web.post("/tokenize", self._tokenize),
                web.post("/v1/completions", self._complete),
                web.post("/v1/chat/completions", self._complete),
            ]
        )
        return application

    def _catch_up(self) -> float:
        """Advances the device to the present, and returns that time. Late wakes do not add up."""
        loop = asyncio.get_running_loop()
        now = loop.time()
        for job in self._device.advance(now):
            if job in self._progress:
                self._progress[job].set()
        if self._timer:
            self._timer.cancel()
        wake_s = self._meet_neighbours(now)
        self._timer = loop.call_at(wake_s, self._catch_up) if wake_s < math.inf else None
        return now

    def _meet_neighbours(self, now: float) -> float:
        """Lets this engine and those beside it slow each other, and returns when to catch up next."""
        if not (self._neighbours and self._neighbours.exist):
            return self._device.wake_s
        busy = tuple(self._device.busy_stages)
        self._neighbours.post(busy, time.monotonic())
        self._device.note_outsiders(self._neighbours.busy_stages(time.monotonic()), now)
        return min(self._device.wake_s, now + _LOOK_AROUND_S if busy else math.inf)

    def _count(self, body: _CompletionBody) -> int:
        """Returns a prompt's tokens as the engine reports them. A calibration tells the template's length."""
        return body.word_count + (self._speeds.wrapping_tokens if body.messages else 0)

    async def _models(self, _: web.Request) -> web.Response:
        model = {
            "id": self._engine.model,
            "owned_by": "simulated",
            "max_model_len": self._engine.context_tokens,
        }
        return web.json_response({"object": "list", "data": [model]})

    async def _tokenize(self, request: web.Request) -> web.Response:
        body = await _read_body(request, _CompletionBody)
        return web.json_response({"count": self._count(body)})

    async def _metrics(self, _: web.Request) -> web.Response:
        values: dict[str, float] = msgspec.to_builtins(self._device.schedulers[0].reading())
        return web.Response(
            text="".join(f"{_METRIC_NAMES[field]} {value}\n" for field, value in values.items())
        )

    @asynccontextmanager
    async def _serving(
        self, job: Job, request: web.Request, response: web.StreamResponse
    ) -> AsyncIterator[None]:
        """Keeps a job in the engine while its response is written, and aborts it when the client leaves."""
        self._require_room(job.prompt_tokens + job.output_tokens)
        if self._neighbours:
            self._neighbours.look_for_new()
        if request_s := self._engine.cost.request_s:
            await asyncio.sleep(request_s)
        try:
            self._device.add(0, job, self._catch_up())
        except ValueError as error:
            raise _bad_request(str(error)) from None
        self._progress[job] = asyncio.Event()
        self._catch_up()
        try:
            await response.prepare(request)
            with suppress(ConnectionError):
                yield
        finally:
            self._device.abort(0, job, self._catch_up())
            self._catch_up()
            del self._progress[job]

    def _require_room(self, tokens: int) -> None:
        if tokens > self._engine.context_tokens:
            raise _bad_request(
                f"The request is longer than the context of {self._engine.context_tokens} tokens."
            )

    async def _wait_for_output(self, job: Job, tokens: int) -> None:
        while job.delivered < tokens:
            self._progress[job].clear()
            await self._progress[job].wait()

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await _read_body(request, _CompletionBody)
        tokens = body.max_completion_tokens or body.max_tokens or _DEFAULT_REPLY_TOKENS
        if not (body.word_count and tokens > 0):
            raise _bad_request("The simulated engine needs a prompt, and max_tokens above 0.")
        reply_tokens = min(tokens, ANSWER_TOKENS) if body.wants_an_answer else tokens
        text_of = answer_text if body.wants_an_answer else _same_words
        prompt_tokens = self._count(body)
        self._require_room(prompt_tokens + reply_tokens)
        job = served_job(self._engine, self._speeds, body.texts, reply_tokens, templated=bool(body.messages))
        chat = "chat" in request.path
        response = web.StreamResponse(
            headers=_EVENT_STREAM_HEADERS if body.stream else {"Content-Type": "application/json"}
        )
        async with self._serving(job, request, response):
            send = self._send_stream if body.stream else self._send_whole
            await send(job, response, text_of, prompt_tokens, chat=chat)
        return response

    async def _speak(self, request: web.Request) -> web.StreamResponse:
        body = await _read_body(request, _SpeechBody)
        if self._engine.task != SPEAK:
            raise _bad_request(f"{self._engine.model} is not a speech model.")
        if not body.input.strip():
            raise _bad_request("There is no text to say.")
        tokens = estimate_tokens(body.input)
        raw = body.stream_format == "audio" if body.stream_format else not body.stream
        job = Job(tokens, round(tokens * FRAMES_PER_TOKEN))
        response = web.StreamResponse(
            headers={"Content-Type": f"audio/{body.response_format}"} if raw else _EVENT_STREAM_HEADERS
        )

        async def send(audio: bytes) -> None:
            await response.write(audio if raw else _event({"type": "speech.audio.delta", "audio": audio}))

        async with self._serving(job, request, response):
            if body.response_format == "wav":
                await send(wav_header())
            sent = 0
            while sent < job.output_tokens:
                await self._wait_for_output(job, sent + 1)
                frames = job.delivered - sent
                sent = job.delivered
                await send(hum(frames))
            await response.write_eof(b"" if raw else _event({"type": "speech.audio.done"}))
        return response

    async def _transcribe(self, request: web.Request) -> web.StreamResponse:
        """Answers with as many words as the recording's length would hold, all at once."""
        if self._engine.task != TRANSCRIBE:
            raise _bad_request(f"{self._engine.model} is not a transcription model.")
        job = Job(1, spoken_tokens(_duration_s(await _uploaded_file(request))))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        async with self._serving(job, request, response):
            await self._wait_for_output(job, job.output_tokens)
            await response.write_eof(msgspec.json.encode({"text": _WORD * job.generated}))
        return response

    def _reply_body(
        self, object_type: str, choice: dict[str, object] | None, usage: dict[str, int] | None = None
    ) -> dict[str, object]:
        """Returns the JSON of a reply, or of one of its events."""
        body: dict[str, object] = {
            "id": "simulated",
            "object": object_type,
            "created": 0,
            "model": self._engine.model,
            "choices": [{"index": 0, **choice}] if choice else [],
        }
        if usage:
            body["usage"] = usage
        return body

    async def _send_whole(
        self, job: Job, response: web.StreamResponse, text_of: _TextOf, prompt_tokens: int, *, chat: bool
    ) -> None:
        await self._wait_for_output(job, job.output_tokens)
        text = text_of(0, job.generated)
        output = {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
        reply = self._reply_body(
            "chat.completion" if chat else "text_completion",
            {**output, "finish_reason": "length"},
            _usage(prompt_tokens, job),
        )
        await response.write_eof(msgspec.json.encode(reply))

    async def _send_stream(
        self, job: Job, response: web.StreamResponse, text_of: _TextOf, prompt_tokens: int, *, chat: bool
    ) -> None:
        object_type = "chat.completion.chunk" if chat else "text_completion"
        sent = 0
        if chat:
            await response.write(
                _event(self._reply_body(object_type, {"delta": {"role": "assistant", "content": ""}}))
            )
        while sent < job.output_tokens:
            await self._wait_for_output(job, sent + 1)
            text = text_of(sent, job.delivered)
            sent = job.delivered
            output = {"delta": {"content": text}} if chat else {"text": text}
            reason = "length" if sent == job.output_tokens else None
            await response.write(_event(self._reply_body(object_type, {**output, "finish_reason": reason})))
        await response.write_eof(
            _event(self._reply_body(object_type, None, _usage(prompt_tokens, job))) + b"data: [DONE]\n\n"
        )


def main(
    port: int, engine: SimulatedEngine, speeds: Speeds | None = None, neighbours: Neighbours | None = None
) -> None:
    speeds = speeds or Speeds()
    basis = "assumed" if speeds == Speeds() else "those of a calibration"
    print(f"Simulating {engine.model}. No model is loaded, and all speeds are {basis}.")
    print(f"A step takes {engine.cost.time_s(1) * 1000:.1f} ms for one token.")
    print(f"KV cache size: {engine.kv_tokens:,} tokens", flush=True)
    sharpen_timers()
    gc.freeze()  # so that a collection in mid-reply need not walk the imported modules
    web.run_app(
        SimulatedServer(engine, speeds, neighbours).application(),
        host="127.0.0.1",
        port=port,
        print=None,
        access_log=None,
        backlog=4096,
        shutdown_timeout=0.1,
        handler_cancellation=True,
    )


if __name__ == "__main__":
    main(
        int(sys.argv[1]),
        msgspec.json.decode(sys.argv[2], type=SimulatedEngine),
        msgspec.json.decode(sys.argv[3], type=Speeds),
        Neighbours(Path(sys.argv[4])),
    )
