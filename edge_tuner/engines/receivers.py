"""What is done with an engine's answer as it comes: kept whole, or timed as a stream."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from edge_tuner.engines.audio import AudioReader
from edge_tuner.engines.reply import Reply, error_message
from edge_tuner.engines.stream import StreamReader
from edge_tuner.schema.units import MIB

_LONGEST_ANSWER_BYTES = 64 * MIB


class Watch(NamedTuple):
    """How a reply is timed."""

    clock: Callable[[], float]
    stall_s: float
    on_first_output: Callable[[float], None] = lambda _now: None


class Answer:
    def __init__(self, timeout_s: float) -> None:
        self.status = 0
        self.body = bytearray()
        self._deadline = time.monotonic() + timeout_s

    def begin(self, status: int, content_type: str) -> None:
        self.status = status

    def take(self, piece: bytes) -> bool:
        self.body += piece
        return len(self.body) < _LONGEST_ANSWER_BYTES

    def patience_s(self) -> float:
        return self._deadline - time.monotonic()

    def impatience(self) -> str:
        return "It timed out."

    def refusal(self) -> str:
        reason = error_message(self.body[:2000].decode(errors="replace"))
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            reason = error_message(msgspec.json.decode(self.body))
        hint = " Put its key under api_keys in the settings." if self.status == 401 else ""
        return f"HTTP {self.status}{f': {reason}' if reason else '.'}{hint}"


class TimedAnswer(Answer):
    """It gives up once no output has come for too long. Keep-alives are not output."""

    def __init__(self, reader_for: Callable[[str], StreamReader | AudioReader], watch: Watch) -> None:
        super().__init__(0)
        self._reader_for, self._watch, self._clock = reader_for, watch, watch.clock
        self._reader: StreamReader | AudioReader | None = None
        self._reply = Reply()
        self._sent_s = watch.clock()
        self._awaiting_output = True

    def begin(self, status: int, content_type: str) -> None:
        self.status = status
        if status == 200:
            self._reader = self._reader_for(content_type)
            self._reply = self._reader.reply

    def take(self, piece: bytes) -> bool:
        if not self._reader:
            return super().take(piece)
        self._reader.feed(piece, self._clock())
        if self._awaiting_output and self._reply.output_times_s:
            self._awaiting_output = False
            self._watch.on_first_output(self._reply.output_times_s[0])
        return not self._reply.error

    def patience_s(self) -> float:
        return (self._reply.last_output_s or self._sent_s) + self._watch.stall_s - self._clock()

    def impatience(self) -> str:
        return f"No output came for {self._watch.stall_s:g} s."

    def reply(self, problem: str = "") -> Reply:
        """`problem` is why the exchange did not reach its end."""
        if not self._reader:
            return Reply(error=self.refusal() if self.status else problem)
        if not self._reader.has_ended:
            self._reply.error = self._reply.error or problem
        return self._reader.close(self._clock())
