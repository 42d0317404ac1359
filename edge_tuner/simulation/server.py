"""The simulated engine as an OpenAI-compatible server on loopback. A token is a word.

Usage: server.py PORT ENGINE_AS_JSON
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import accumulate
from typing import Literal, TypeVar

import msgspec
from aiohttp import web

from edge_tuner.hardware.timers import sharpen_timers
from edge_tuner.schema.speech import FRAMES_PER_TOKEN
from edge_tuner.schema.units import MIB
from edge_tuner.schema.workload import estimate_tokens
from edge_tuner.simulation.cost import SimulatedEngine
from edge_tuner.simulation.paged import Job, PagedScheduler
from edge_tuner.simulation.sound import chunk_sizes, hum, wav_header

_WORD = " token"
_USUAL_TOKENS = 16
_EVENTS = {"Content-Type": "text/event-stream"}

T = TypeVar("T")


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        return (
            " ".join(part.text for part in self.content)
            if isinstance(self.content, list)
            else self.content or ""
        )


class _Question(msgspec.Struct):
    prompt: str = ""
    messages: list[_Message] = []
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stream: bool = False

    @property
    def words(self) -> list[str]:
        return " ".join([self.prompt, *(message.text for message in self.messages)]).split()


class _SpeechQuestion(msgspec.Struct):
    input: str
    response_format: Literal["pcm", "wav"] = "wav"
    stream_format: Literal["audio", "sse"] | None = None
    stream: bool = False


def _refuse(message: str) -> web.HTTPBadRequest:
    return web.HTTPBadRequest(
        text=msgspec.json.encode({"error": {"message": message}}).decode(), content_type="application/json"
    )


async def _read(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except msgspec.DecodeError as error:
        raise _refuse(str(error)) from None


def _event(content: object) -> bytes:
    return b"data: " + msgspec.json.encode(content) + b"\n\n"


class Server:
    def __init__(self, engine: SimulatedEngine) -> None:
        self._engine = engine
        self._scheduler = PagedScheduler(
            blocks=engine.blocks,
            block_tokens=engine.block_tokens,
            max_running=engine.max_running,
            batch_tokens=engine.batch_tokens,
        )
        self._progress: dict[Job, asyncio.Event] = {}
        self._work = asyncio.Event()
        self._decoding = asyncio.Lock()

    def application(self) -> web.Application:
        application = web.Application(client_max_size=64 * MIB)
        application.add_routes(
            [
                web.get("/health", self._models),
                web.get("/v1/models", self._models),
                web.get("/metrics", self._metrics),
                web.post("/v1/audio/speech", self._speak),
                web.post("/tokenize", self._tokenize),
                web.post("/v1/completions", self._complete),
                web.post("/v1/chat/completions", self._complete),
            ]
        )
        application.cleanup_ctx.append(self._stepping)
        return application

    async def _stepping(self, _: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(self._step_forever())
        yield
        task.cancel()

    async def _step_forever(self) -> None:
        clock = asyncio.get_running_loop().time
        while await self._work.wait():
            due = clock()
            while self._scheduler.running or self._scheduler.waiting:
                step = self._scheduler.schedule()
                due += self._engine.step_time_s(sum(step.values()))  # so that late wakes do not add up
                await asyncio.sleep(due - clock())
                for job in self._scheduler.complete(step):
                    self._progress[job].set()
            self._work.clear()

    async def _models(self, _: web.Request) -> web.Response:
        model = {
            "id": self._engine.model,
            "owned_by": "simulated",
            "max_model_len": self._engine.context_tokens,
        }
        return web.json_response({"object": "list", "data": [model]})

    async def _tokenize(self, request: web.Request) -> web.Response:
        return web.json_response({"count": len((await _read(request, _Question)).words)})

    async def _metrics(self, _: web.Request) -> web.Response:
        """Under vLLM's names."""
        scheduler = self._scheduler
        values = {
            "num_requests_running": len(scheduler.running),
            "num_requests_waiting": len(scheduler.waiting),
            "kv_cache_usage_perc": scheduler.used_blocks / max(1, self._engine.blocks),
            "num_preemptions_total": scheduler.preemptions,
            "prefix_cache_hits_total": scheduler.prefix_hit_tokens,
            "prefix_cache_queries_total": scheduler.prefix_query_tokens,
        }
        return web.Response(text="".join(f"vllm:{name} {value}\n" for name, value in values.items()))

    @asynccontextmanager
    async def _serving(
        self, job: Job, request: web.Request, response: web.StreamResponse
    ) -> AsyncIterator[None]:
        if job.prompt_tokens + job.output_tokens > self._engine.context_tokens:
            raise _refuse(f"The request is longer than the context of {self._engine.context_tokens} tokens.")
        try:
            self._scheduler.add(job)
        except ValueError as error:
            raise _refuse(str(error)) from None
        self._progress[job] = asyncio.Event()
        self._work.set()
        try:
            await response.prepare(request)
            with suppress(ConnectionError):
                yield
        finally:
            self._scheduler.abort(job)
            del self._progress[job]

    async def _until(self, job: Job, tokens: int) -> None:
        while job.generated < tokens:
            self._progress[job].clear()
            await self._progress[job].wait()

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        question = await _read(request, _Question)
        words, size = question.words, self._engine.block_tokens
        tokens = question.max_completion_tokens or question.max_tokens or _USUAL_TOKENS
        if not (words and tokens > 0):
            raise _refuse("The simulated engine needs a prompt, and max_tokens above 0.")
        blocks = (tuple(words[start : start + size]) for start in range(0, len(words) - size + 1, size))
        keys = list(accumulate(blocks, lambda before, block: hash((before, block)), initial=0))[1:]
        job, chat = Job(len(words), tokens, keys), "chat" in request.path
        response = web.StreamResponse(
            headers=_EVENTS if question.stream else {"Content-Type": "application/json"}
        )
        async with self._serving(job, request, response):
            await (self._stream if question.stream else self._answer)(job, response, chat=chat)
        return response

    async def _speak(self, request: web.Request) -> web.StreamResponse:
        question, decoder = await _read(request, _SpeechQuestion), self._engine.decoder
        if not decoder:
            raise _refuse(f"{self._engine.model} is not a speech model.")
        if not question.input.strip():
            raise _refuse("There is no text to say.")
        tokens = estimate_tokens(question.input)
        raw = (question.stream_format or ("sse" if question.stream else "audio")) == "audio"
        job = Job(tokens, round(tokens * FRAMES_PER_TOKEN))
        response = web.StreamResponse(
            headers={"Content-Type": f"audio/{question.response_format}"} if raw else _EVENTS
        )

        async def send(audio: bytes) -> None:
            await response.write(audio if raw else _event({"type": "speech.audio.delta", "audio": audio}))

        async with self._serving(job, request, response):
            if question.response_format == "wav":
                await send(wav_header())
            sent = 0
            for frames in chunk_sizes(job.output_tokens, decoder.first_chunk_frames):
                await self._until(job, sent := sent + frames)
                async with self._decoding:
                    await asyncio.sleep(decoder.chunk_time_s(frames))
                await send(hum(frames))
            await response.write_eof(b"" if raw else _event({"type": "speech.audio.done"}))
        return response

    def _reply(
        self, kind: str, choice: dict[str, object] | None, job: Job | None = None
    ) -> dict[str, object]:
        """With a job, it has that one's usage."""
        counts = job and {"prompt_tokens": job.prompt_tokens, "completion_tokens": job.generated}
        usage = {"usage": counts | {"total_tokens": sum(counts.values())}} if counts else {}
        about = {"id": "simulated", "object": kind, "created": 0, "model": self._engine.model}
        return about | {"choices": [{"index": 0, **choice}] if choice else []} | usage

    async def _answer(self, job: Job, response: web.StreamResponse, *, chat: bool) -> None:
        await self._until(job, job.output_tokens)
        text = _WORD * job.generated
        output = {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
        reply = self._reply(
            "chat.completion" if chat else "text_completion", {**output, "finish_reason": "length"}, job
        )
        await response.write_eof(msgspec.json.encode(reply))

    async def _stream(self, job: Job, response: web.StreamResponse, *, chat: bool) -> None:
        kind, sent = "chat.completion.chunk" if chat else "text_completion", 0
        if chat:
            await response.write(_event(self._reply(kind, {"delta": {"role": "assistant", "content": ""}})))
        while sent < job.output_tokens:
            await self._until(job, sent + 1)
            text, sent = _WORD * (job.generated - sent), job.generated
            output = {"delta": {"content": text}} if chat else {"text": text}
            await response.write(
                _event(self._reply(kind, {**output, "finish_reason": "length" if job.finished else None}))
            )
        await response.write_eof(_event(self._reply(kind, None, job)) + b"data: [DONE]\n\n")


def main(port: int, engine: SimulatedEngine) -> None:
    print(f"Simulating {engine.model}. No model is loaded, and all speeds are assumed.")
    print(f"A step takes {engine.step_s * 1000:.1f} ms, plus {engine.token_s * 1000:.2f} ms for each token.")
    print(f"KV cache size: {engine.kv_tokens:,} tokens", flush=True)
    sharpen_timers()
    web.run_app(
        Server(engine).application(),
        host="127.0.0.1",
        port=port,
        print=None,
        access_log=None,
        backlog=4096,
        shutdown_timeout=0.1,
        handler_cancellation=True,
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), msgspec.json.decode(sys.argv[2], type=SimulatedEngine))
