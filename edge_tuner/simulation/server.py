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

from edge_tuner.schema.speech import FRAMES_PER_TOKEN
from edge_tuner.schema.units import MIB
from edge_tuner.schema.workload import estimate_tokens
from edge_tuner.simulation.cost import SimulatedEngine
from edge_tuner.simulation.paged import Job, PagedScheduler
from edge_tuner.simulation.sound import chunk_sizes, hum, wav_header

_WORD = " token"
_EVENTS = {"Content-Type": "text/event-stream"}

T = TypeVar("T")


class _Message(msgspec.Struct):
    content: str


class _Question(msgspec.Struct):
    prompt: str = ""
    messages: list[_Message] = []
    max_tokens: int = 16
    stream: bool = False

    @property
    def words(self) -> list[str]:
        return " ".join([self.prompt, *(message.content for message in self.messages)]).split()


class _SpeechQuestion(msgspec.Struct):
    input: str
    response_format: Literal["pcm", "wav"] = "wav"
    stream_format: Literal["audio", "sse"] = "sse"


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
        if not (question.stream and words and question.max_tokens > 0):
            raise _refuse("The simulated engine needs a prompt, max_tokens above 0, and stream: true.")
        blocks = (tuple(words[start : start + size]) for start in range(0, len(words) - size + 1, size))
        keys = list(accumulate(blocks, lambda before, block: hash((before, block)), initial=0))[1:]
        job, response = Job(len(words), question.max_tokens, keys), web.StreamResponse(headers=_EVENTS)
        async with self._serving(job, request, response):
            await self._stream(job, response, chat="chat" in request.path)
        return response

    async def _speak(self, request: web.Request) -> web.StreamResponse:
        question, decoder = await _read(request, _SpeechQuestion), self._engine.decoder
        if not decoder:
            raise _refuse(f"{self._engine.model} is not a speech model.")
        if not question.input.strip():
            raise _refuse("There is no text to say.")
        tokens, raw = estimate_tokens(question.input), question.stream_format == "audio"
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

    async def _stream(self, job: Job, response: web.StreamResponse, *, chat: bool) -> None:
        if chat:
            await response.write(
                _event({"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]})
            )
        sent = 0
        while sent < job.output_tokens:
            await self._until(job, sent + 1)
            text, sent = _WORD * (job.generated - sent), job.generated
            output = {"delta": {"content": text}} if chat else {"text": text}
            await response.write(
                _event(
                    {"choices": [{"index": 0, **output, "finish_reason": "length" if job.finished else None}]}
                )
            )
        usage = {"prompt_tokens": job.prompt_tokens, "completion_tokens": job.generated}
        await response.write_eof(_event({"choices": [], "usage": usage}) + b"data: [DONE]\n\n")


def main(port: int, engine: SimulatedEngine) -> None:
    print(f"Simulating {engine.model}. No model is loaded, and all speeds are assumed.")
    print(f"A step takes {engine.step_s * 1000:.1f} ms, plus {engine.token_s * 1000:.2f} ms for each token.")
    print(f"KV cache size: {engine.kv_tokens:,} tokens", flush=True)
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
