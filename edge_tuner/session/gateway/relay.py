"""Passes one request on to an engine, and its answer back to the client."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec
from aiohttp import web

from edge_tuner.engines.audio import AudioReader
from edge_tuner.engines.client import EngineClient
from edge_tuner.engines.receivers import Reader, TimedAnswer, Watch, WholeReader
from edge_tuner.engines.reply import Reply
from edge_tuner.engines.stream import StreamReader
from edge_tuner.routing.router import QUEUE_FULL
from edge_tuner.schema.records import RequestRecord
from edge_tuner.schema.speech import Speech
from edge_tuner.schema.units import KIB
from edge_tuner.session.gateway.guard import error_response
from edge_tuner.session.gateway.question import Question

_EVENTS = "text/event-stream"
_MOST_HELD_BYTES = 256 * KIB  # beyond this, the engine is not read until the client has caught up
_WHOLE_REPLY_PATIENCE = 5  # stall periods, since nothing comes before the end


class _Attempt(TimedAnswer):
    """An answer that is also kept for the client."""

    def __init__(self, question: Question, watch: Watch, on_piece: Callable[[], None]) -> None:
        super().__init__(self._reader_of, watch)
        self.held = bytearray()
        self.content_type = ""
        self.paused = False
        self._question, self._on_piece = question, on_piece

    def take(self, piece: bytes) -> bool:
        wants_more = super().take(piece)
        if self.status == 200:
            self.held += piece
            if len(self.held) > _MOST_HELD_BYTES and not self.paused:
                self._watch.on_first_output(self._clock())  # whatever all that is, it cannot be held back
                self.paused = True
                self.flow.pause_reading()
            self._on_piece()
        return wants_more

    def ready(self, *, completed: bool) -> bytes:
        """Takes what can be sent. Half of an event is held back, or an error could not follow it."""
        by_lines = self.content_type.startswith(_EVENTS) and not (completed or self.paused)
        piece = bytes(self.held[: self.held.rfind(b"\n") + 1] if by_lines else self.held)
        del self.held[: len(piece)]
        return piece

    def resume(self) -> None:
        if self.paused:
            self.paused = False
            self.be_patient()
            with suppress(AttributeError):  # its exchange has ended
                self.flow.resume_reading()

    def patience_s(self) -> float:
        """An engine is not to blame for the time in which it was not read."""
        return self._watch.stall_s if self.paused else super().patience_s()

    def _reader_of(self, content_type: str) -> Reader:
        self.content_type = content_type or "application/octet-stream"
        is_stream = content_type.startswith(_EVENTS)
        if self._question.api == "speech":
            is_samples = self._question.fields.get("response_format") in ("pcm", "wav")
            return AudioReader(Speech().sample_rate, content_type) if is_samples else WholeReader()
        return StreamReader(self._question.max_tokens, may_be_empty=True) if is_stream else WholeReader()


class Relay:
    """Nothing reaches the client before the first real output, so until then the request can still move."""

    def __init__(
        self, question: Question, model: str, client_of: Callable[[int], EngineClient], watch: Watch
    ) -> None:
        self.ended: RequestRecord | None = None
        self._question, self._model, self._client_of = question, model, client_of
        self._watch = watch._replace(
            stall_s=watch.stall_s * (1 if question.streamed else _WHOLE_REPLY_PATIENCE)
        )
        self._attempt: _Attempt | None = None
        self._names = b"", b""
        self._committed = False
        self._news = asyncio.Event()

    async def exchange(self, record: RequestRecord, on_first_output: Callable[[float], None]) -> Reply:
        assert record.engine is not None

        def commit(now: float) -> None:
            self._committed = True
            on_first_output(now)

        client = self._client_of(record.engine)
        # An engine knows its model by a path on this machine.
        self._names = msgspec.json.encode(client.model), msgspec.json.encode(self._model)
        self._attempt = _Attempt(self._question, self._watch._replace(on_first_output=commit), self._news.set)
        return await client.stream(self._question.api, self._question.fields, self._attempt, as_given=True)

    @property
    def is_whole(self) -> bool:
        """A client may leave on reading [DONE], a moment before the engine ends its answer."""
        return bool(self._attempt and self._attempt.is_whole and not self._attempt.held)

    def on_end(self, record: RequestRecord) -> None:
        self.ended = record
        self._news.set()

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        """Raises TimeoutError if the client stops reading."""
        while not (self.ended or self._committed):
            await self._next_news()
        attempt = self._attempt
        if (
            self.ended
            and self.ended.state != "completed"
            and not (self._committed and self._question.streamed)
        ):
            return self._failure(self.ended)
        assert attempt
        response = web.StreamResponse(
            headers={"Content-Type": attempt.content_type, "Cache-Control": "no-cache"}
        )
        await response.prepare(request)
        while True:
            if piece := attempt.ready(completed=bool(self.ended and self.ended.state == "completed")):
                await self._write(request, response, piece)
                attempt.resume()
            elif self.ended:
                break
            else:
                await self._next_news()
        if self.ended.state != "completed":
            await self._break_off(request, response, self.ended.error)
        return response

    async def _next_news(self) -> None:
        await self._news.wait()
        self._news.clear()

    async def _write(self, request: web.BaseRequest, response: web.StreamResponse, piece: bytes) -> None:
        if not response.content_type.startswith("audio"):
            piece = piece.replace(b'"model":' + self._names[0], b'"model":' + self._names[1])
        if request.transport and (request.transport.get_write_buffer_size() or len(piece) > 16 * KIB):
            await asyncio.wait_for(response.write(piece), self._watch.stall_s)
        else:  # it cannot wait, and a timeout for each piece would cost more than the write
            await response.write(piece)

    async def _break_off(self, request: web.BaseRequest, response: web.StreamResponse, cause: str) -> None:
        if response.content_type == _EVENTS:
            event = {"type": "speech.audio.error"} if self._question.api == "speech" else {}
            error = {"error": {"message": cause, "type": "server_error"}}
            await response.write(b"\n\ndata: " + msgspec.json.encode(event | error) + b"\n\n")
        elif request.transport:  # the only way to say that audio is not whole
            request.transport.close()

    def _failure(self, record: RequestRecord) -> web.Response:
        attempt = self._attempt
        if record.state != "failed":
            return error_response(429 if record.error == QUEUE_FULL else 503, record.error, Retry_After="1")
        if attempt and 400 <= attempt.status < 500:
            return web.Response(
                status=attempt.status, body=bytes(attempt.body), content_type="application/json"
            )
        return error_response(400 if attempt and attempt.is_refused else 502, record.error)
