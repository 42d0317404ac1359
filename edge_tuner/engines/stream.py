"""Reads a streamed completion, and times its real output."""

from dataclasses import dataclass

import msgspec

from edge_tuner.schema.units import MIB

_LONGEST_EVENT_BYTES = 16 * MIB


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct, gc=False):
    text: str | None = None
    delta: _Delta | None = None
    finish_reason: str | None = None

    @property
    def has_output(self) -> bool:
        delta = self.delta
        return bool(self.text or (delta and (delta.content or delta.reasoning or delta.reasoning_content)))


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Event(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: object = None


_decode_event = msgspec.json.Decoder(_Event).decode


@dataclass
class Reply:
    first_output_s: float | None = None
    last_output_s: float | None = None
    chunks: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str = ""

    def note_output(self, now: float) -> None:
        if self.first_output_s is None:
            self.first_output_s = now
        self.last_output_s = now
        self.chunks += 1


def error_message(body: object) -> str:
    """The sentence in an error body, however it is nested."""
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    return " ".join(str(body).split())[:500]


class StreamReader:
    """Takes server-sent events in pieces of any size."""

    def __init__(self) -> None:
        self.reply = Reply()
        self._rest = b""
        self._finished = False

    def feed(self, piece: bytes, now: float) -> None:
        *lines, self._rest = (self._rest + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._take(line[5:].strip(), now)
            elif line.startswith(b"error:"):
                self.reply.error = error_message(line[6:].decode(errors="replace"))
        if len(self._rest) > _LONGEST_EVENT_BYTES:
            self.reply.error = "The engine sent an event without an end."

    def close(self, now: float) -> Reply:
        self.feed(b"\n", now)
        if not self.reply.error and not self._finished:
            self.reply.error = "The stream ended before the reply did."
        if not self.reply.error and not self.reply.chunks:
            self.reply.error = "The reply was empty."
        return self.reply

    def _take(self, data: bytes, now: float) -> None:
        reply = self.reply
        if data == b"[DONE]":
            self._finished = True
        if data in (b"[DONE]", b""):
            return
        try:
            event = _decode_event(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            reply.error = (
                f"The engine sent an event that is not a completion: {data[:200].decode(errors='replace')}"
            )
            return
        if event.error:
            reply.error = error_message(event.error)
        if event.usage:
            reply.input_tokens, reply.output_tokens = event.usage.prompt_tokens, event.usage.completion_tokens
        for choice in event.choices or ():
            self._finished |= choice.finish_reason is not None
            if choice.has_output:  # a chunk that only names the role is not output
                reply.note_output(now)
