"""Reads an engine's reply as it comes, and times its real output.

Each piece of a response goes from the connection to a `TimedResponse`, and from there to a `ReplyReader`
for its format: `TextReader` or `WholeReader` here, `AudioReader` in audio.py, or `TranscriptReader` in
transcription.py. This path runs for every token, so it avoids copies and calls wherever the usual piece
allows.
"""

import asyncio
import codecs
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

import msgspec
from msgspec.structs import astuple

from edge_tuner.schema.units import MIB
from edge_tuner.tasks.reply import Reply, Watch

BAD_REQUEST = (400, 413, 422)  # statuses that blame the request, and not the engine

_LONGEST_REFUSAL_BYTES = 64 * MIB
_LONGEST_EVENT_BYTES = 16 * MIB
_TAIL_BYTES = 65_536  # of a whole reply, which has its usage near the end
_USAGE = re.compile(rb'"(prompt|completion)_tokens":\s*(\d{1,9})')

T = TypeVar("T")


class ReplyReader(Protocol):
    """Fills in a reply from the body of a response, in one format."""

    reply: Reply

    @property
    def has_ended(self) -> bool:
        """Whether the body has said that it is complete, whatever then becomes of the connection."""

    def feed(self, piece: bytes, now: float, /) -> None: ...

    def close(self, now: float) -> Reply: ...


class TimedResponse:
    """Receives the response to one timed request. The client makes one for each, as does the gateway.

    It gives up once no output has come for too long. Keep-alives are not output.
    """

    flow: asyncio.ReadTransport

    def __init__(self, reader_for: Callable[[str], ReplyReader], watch: Watch) -> None:
        """`reader_for` is given the content type of a successful response."""
        self.status = 0
        self.body = bytearray()  # of a response that is a refusal
        self._reader_for = reader_for
        self._watch = watch
        self._clock = watch.clock
        self._reader: ReplyReader | None = None
        self._reply = Reply()
        self._waiting_since = watch.clock()
        self._awaiting_output = True

    def begin(self, status: int, content_type: str) -> None:
        self.status = status
        if status == 200:
            self._reader = self._reader_for(content_type)
            self._reply = self._reader.reply

    def take(self, piece: bytes) -> bool:
        if not self._reader:
            self.body += piece
            return len(self.body) < _LONGEST_REFUSAL_BYTES
        self._reader.feed(piece, self._clock())
        if self._awaiting_output and self._reply.output_times_s:
            self._awaiting_output = False
            self._watch.on_first_output(self._reply.output_times_s[0])
        return not self._reply.error

    def patience_s(self) -> float:
        return max(self._reply.last_output_s or 0, self._waiting_since) + self._watch.stall_s - self._clock()

    def be_patient(self) -> None:
        self._waiting_since = self._clock()

    @property
    def is_whole(self) -> bool:
        return bool(self._reader and self._reader.has_ended)

    @property
    def is_refused(self) -> bool:
        return self._reply.refused

    def had_output_within(self, seconds: float) -> bool:
        return self._reply.last_output_s is not None and self._clock() - self._reply.last_output_s < seconds

    def impatience(self) -> str:
        return f"No output came for {self._watch.stall_s:g} s."

    def reply(self, problem: str = "") -> Reply:
        """Returns the finished reply. `problem` is why the exchange did not reach its end, if it did not."""
        if not self._reader:
            error = describe_refusal(self.status, self.body) if self.status else problem
            return Reply(error=error, refused=self.status in BAD_REQUEST)
        if not self.is_whole:
            self._reply.connection_broke = bool(problem) and self.patience_s() > 0
            self._reply.error = self._reply.error or problem
        return self._reader.close(self._clock())


class EventStream(Generic[T]):
    """Parses server-sent events from pieces of any size.

    Each event goes to `take` as soon as it is whole, and what goes wrong is put in the reply.
    """

    def __init__(
        self, decoder: "msgspec.json.Decoder[T]", take: Callable[[T, float], None], reply: Reply
    ) -> None:
        self.done = False  # whether [DONE] has come
        self._decoder = decoder
        self._take = take
        self._reply = reply
        self._rest = b""
        self._after_return = False
        self._unfinished = b""  # the data of an event that has several lines
        self._is_error = False
        self._other = b""  # the start of what is no event at all

    def feed(self, piece: bytes, now: float) -> None:
        if (
            piece[-2:] == b"\n\n"
            and piece[:5] == b"data:"
            and not (self._rest or self._unfinished or self._is_error or self._after_return)
        ):
            try:  # the usual piece is one whole event, which needs no splitting
                event = self._decoder.decode(piece[5:])
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                pass
            else:
                self._take(event, now)
                return
        if self._after_return and piece:
            piece = piece.removeprefix(b"\n")
            self._after_return = False
        if not piece:
            return
        lines = (self._rest + piece).splitlines()
        self._after_return = piece.endswith(b"\r")
        self._rest = b"" if self._after_return or piece.endswith(b"\n") else lines.pop()
        for line in lines:
            if line.startswith(b"data:"):
                self._take_data(line[5:], now)
            elif line or self._unfinished or self._is_error:
                self._take_other(line)
        if len(self._rest) + len(self._unfinished) > _LONGEST_EVENT_BYTES:
            self._reply.error = "The engine sent an event without an end."

    def close(self, now: float) -> None:
        self.feed(b"\n", now)  # what is still unfinished after this was cut off
        if self._other and not (self._reply.output_times_s or self._reply.error or self.done):
            self._reply.error = not_a_stream(self._other)

    def _take_data(self, data: bytes, now: float) -> None:
        if self._unfinished:
            data = self._unfinished + b"\n" + data
            self._unfinished = b""
        try:
            event = self._decoder.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._take_odd_data(data.strip(), now)
            return
        if self._is_error:
            self._reply.error = _message_in(data)
        else:
            self._take(event, now)

    def _take_odd_data(self, data: bytes, now: float) -> None:
        if data == b"[DONE]":
            self.done = True
        elif self._is_error:
            self._reply.error = _message_in(data)
        elif data:
            try:  # the standard library takes half of a character, whose other half is in the next event
                parsed = json.loads(data.decode(errors="surrogateescape"))
                self._take(msgspec.convert(parsed, self._decoder.type), now)
            except (ValueError, msgspec.ValidationError, RecursionError):
                self._unfinished = data

    def _take_other(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        if not line:
            self._is_error = False
            if self._unfinished:
                start = self._unfinished[:200].decode(errors="replace")
                self._reply.error = f"The engine sent an event that is not a completion: {start}"
        elif field == b"event":
            self._is_error = value.strip().endswith(b"error")
        elif field == b"error":
            self._reply.error = _message_in(value)
        elif field not in (b"", b"id", b"retry") and len(self._other) < 4096:
            self._other += line[:4096]


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: object = None
    function_call: object = None
    refusal: object = None
    audio: object = None

    @property
    def has_other_output(self) -> bool:
        """A role alone is not output."""
        return any(astuple(self)[1:])


class _Choice(msgspec.Struct, gc=False):
    text: str | None = None
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(msgspec.Struct, gc=False):
    cached_tokens: int | None = None


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Event(msgspec.Struct, gc=False):
    choices: tuple[_Choice, ...] | None = None
    usage: _Usage | None = None
    error: object = None
    message: object = None  # of an error, in older vLLM


_DECODER = msgspec.json.Decoder(_Event)
_CUT_SHORT = ("abort", "error")


class TextReader:
    """Reads a streamed chat or completion. `asked_tokens` is its length if it ends at the limit."""

    def __init__(
        self, asked_tokens: int, *, may_be_empty: bool = False, on_text: Callable[[str], None] | None = None
    ) -> None:
        self._on_text = on_text
        self._may_be_empty = may_be_empty
        self._reasoning: list[str] = []
        self.reply = Reply()
        self._asked_tokens = asked_tokens
        self._pieces: list[str] = []
        self._finish_reason: str | None = None
        self._usage = _Usage()
        self._events: EventStream[_Event] | None = EventStream(_DECODER, self._take, self.reply)
        self.feed = self._events.feed

    @property
    def has_ended(self) -> bool:
        return bool(self._events and self._events.done)

    def shown_text(self) -> str:
        """Returns the reasoning and the text so far, without a character that has not come whole yet.

        The reasoning stands in <think> tags, as it does in the text of an engine that does not set it apart.
        """
        reasoning = _joined(self._reasoning, whole_only=True)
        text = _joined(self._pieces, whole_only=True)
        return f"<think>{reasoning}</think>{text}" if reasoning else text

    def as_wav(self) -> bytes:
        return b""

    def close(self, now: float) -> Reply:
        assert self._events
        reply = self.reply
        usage = self._usage
        self._events.close(now)
        if self._finish_reason in _CUT_SHORT:
            reply.error = reply.error or f"The engine ended the reply with the reason {self._finish_reason}."
        if not (self._events.done or self._finish_reason):
            reply.error = reply.error or "The stream ended before the reply did."
        if not (reply.output_times_s or self._may_be_empty):
            reply.said_nothing = self._finish_reason == "stop" and not reply.error
            reply.error = reply.error or "The reply was empty."
        reply.text = _joined(self._pieces)
        reply.input_tokens = usage.prompt_tokens
        reply.cached_tokens = (
            usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
        )
        if usage.completion_tokens:
            reply.output_tokens = usage.completion_tokens
        elif self._finish_reason == "length" and self._asked_tokens:
            reply.output_tokens = self._asked_tokens
        else:  # a chunk may hold several tokens, and a word is at least one
            reply.output_tokens = max(len(reply.output_times_s), len(reply.text.split()))
            reply.tokens_estimated = True
        self._events = None  # or the two would wait for the garbage collector
        del self.feed
        return reply

    def _take(self, event: _Event, now: float) -> None:
        for choice in event.choices or ():
            delta = choice.delta
            if text := choice.text or (delta.content if delta else None):
                self._pieces.append(text)
                self.reply.output_times_s.append(now)
                if self._on_text:
                    self._on_text(text)
            elif delta and delta.has_other_output:
                self._reasoning.append(delta.reasoning or delta.reasoning_content or "")
                self.reply.output_times_s.append(now)
            if choice.finish_reason:
                self._finish_reason = choice.finish_reason
        if event.usage:
            self._usage = event.usage
        if event.error or (event.message and event.choices is None):
            self.reply.error = error_message(event.error or event.message)
            self.reply.refused = isinstance(event.error, dict) and event.error.get("code") in BAD_REQUEST


def _joined(pieces: list[str], *, whole_only: bool = False) -> str:
    """Joins text in which a character may be split between events, as UTF-16 halves or as bytes."""
    text = "".join(pieces)
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if whole_only and "\ud800" <= text[-1] <= "\udbff":
        text = text[:-1]
    try:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return decoder.decode(text.encode(errors="surrogateescape"), final=not whole_only)
    except UnicodeEncodeError:
        return text.encode(errors="replace").decode()


class WholeReader:
    """Times a reply that the gateway passes on unread. Its first byte is its first output."""

    has_ended = False

    def __init__(self) -> None:
        self.reply = Reply(came_at_once=True)
        self._tail = b""

    def feed(self, piece: bytes, now: float) -> None:
        self.reply.output_times_s = [*self.reply.output_times_s[:1], now]
        self._tail = (self._tail + piece)[-_TAIL_BYTES:]

    def close(self, now: float) -> Reply:
        usage = {name: int(count) for name, count in _USAGE.findall(self._tail)}
        self.reply.input_tokens = usage.get(b"prompt")
        self.reply.output_tokens = usage.get(b"completion", 0)
        del self.reply.output_times_s[1:]
        return self.reply


def describe_refusal(status: int, body: bytes | bytearray) -> str:
    reason = error_message(body[:2000].decode(errors="replace"))
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        reason = error_message(msgspec.json.decode(body))
    hint = " Put its key under api_keys in the settings." if status == 401 else ""
    return f"HTTP {status}: {reason}{hint}" if reason else f"HTTP {status}.{hint}"


def not_a_stream(body: bytes) -> str:
    return f"The engine did not answer with a stream: {_message_in(body)[:200]}"


def error_message(body: object) -> str:
    """Returns the sentence in an error body, however it is nested."""
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    return " ".join(str(body).split())[:500].encode(errors="replace").decode()


def _message_in(data: bytes) -> str:
    text = data.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        return error_message(json.loads(text))
    return error_message(text) or "The engine reported an error."
