"""The simulated engine as an OpenAI-compatible server on loopback. A token is a word.

Usage: server.py PORT ENGINE_AS_JSON
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import accumulate

import msgspec
from aiohttp import web

from edge_tuner.schema.units import MIB
from edge_tuner.simulation.cost import SimulatedEngine
from edge_tuner.simulation.paged import Job, PagedScheduler

_WORD = " token"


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


def _refuse(message: str) -> web.HTTPBadRequest:
    return web.HTTPBadRequest(
        text=msgspec.json.encode({"error": {"message": message}}).decode(), content_type="application/json"
    )


async def _read_question(request: web.Request) -> _Question:
    try:
        return msgspec.json.decode(await request.read(), type=_Question)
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

    def application(self) -> web.Application:
        application = web.Application(client_max_size=64 * MIB)
        application.add_routes(
            [
                web.get("/health", self._models),
                web.get("/v1/models", self._models),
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
        return web.json_response({"count": len((await _read_question(request)).words)})

    def _accept(self, question: _Question) -> Job:
        words, size = question.words, self._engine.block_tokens
        if not (question.stream and words and question.max_tokens > 0):
            raise _refuse("The simulated engine needs a prompt, max_tokens above 0, and stream: true.")
        if len(words) + question.max_tokens > self._engine.context_tokens:
            raise _refuse(f"The request is longer than the context of {self._engine.context_tokens} tokens.")
        blocks = (tuple(words[start : start + size]) for start in range(0, len(words) - size + 1, size))
        keys = list(accumulate(blocks, lambda before, block: hash((before, block)), initial=0))[1:]
        job = Job(len(words), question.max_tokens, keys)
        try:
            self._scheduler.add(job)
        except ValueError as error:
            raise _refuse(str(error)) from None
        self._progress[job] = asyncio.Event()
        self._work.set()
        return job

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        job = self._accept(await _read_question(request))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await self._stream(job, response, chat="chat" in request.path)
        finally:
            self._scheduler.abort(job)
            del self._progress[job]
        return response

    async def _stream(self, job: Job, response: web.StreamResponse, *, chat: bool) -> None:
        if chat:
            await response.write(
                _event({"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]})
            )
        sent = 0
        while sent < job.output_tokens:
            await self._progress[job].wait()
            self._progress[job].clear()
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
