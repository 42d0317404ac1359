"""The bytes on a link: a greeting from the device, and then frames in both directions.

The relay on the device loads this module, so it must load little.
"""

import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from edge_tuner import __version__
from edge_tuner.machine.far.sockets import in_background
from edge_tuner.storage.fingerprint import fingerprint

FAR_COMMAND = "_link"
MOST_PAYLOAD_BYTES = 2**29
BEAT_EVERY_S = 1.0

# No text in UTF-8 holds this byte. What a login script's background job prints between frames is passed over.
_START = b"\xff"
_HEADER = struct.Struct("!cBIII")  # the start, the type, the tunnel, the payload's length and its CRC-32


class Greeting(NamedTuple):
    """The line with which the device's Edge Tuner starts. Its form is the same in every release."""

    fingerprint: str  # of its code. Calls follow the parts' signatures, so both ends must have the same
    release: str

    @classmethod
    def ours(cls) -> "Greeting":
        return cls(fingerprint(), __version__)

    @classmethod
    def parse(cls, text: str | bytes) -> "Greeting | None":
        """Returns the greeting in a text, if it holds one."""
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        found = re.search(r"edge-tuner-link (\w+) ([\w.+!-]+)", text)
        return cls(found[1], found[2]) if found else None

    def __str__(self) -> str:
        return f"edge-tuner-link {self.fingerprint} {self.release}"


class FrameType(IntEnum):
    MESSAGE = 1  # one of `messages`, to or from the process that answers calls
    BEAT = 2  # says only that the sender is there
    OPEN = 3  # This and the rest belong to `tunnels`.
    DATA = 4
    TAKEN = 5
    END = 6
    RESET = 7


class Frame(NamedTuple):
    type: FrameType
    payload: bytes = b""
    tunnel: int = 0


class GarbledError(Exception):
    """What arrived is not what the other end sent."""


class Wire:
    """One end of a link. One thread takes its frames, and any may send."""

    def __init__(self, read: Callable[[], bytes], write: Callable[[bytes], object]) -> None:
        """`read` returns the next bytes, or none at the end. `write` takes all that it is given."""
        self._read = read
        self._write = write
        self._writing = threading.Lock()
        self._unread = bytearray()
        self._silent_beats = 0
        self._ended = threading.Event()

    def send(self, frame: Frame) -> None:
        """Blocks while the link is full, so the thread that takes the frames must never call it."""
        header = _HEADER.pack(_START, frame.type, frame.tunnel, len(frame.payload), zlib.crc32(frame.payload))
        with self._writing:
            self._write(header + frame.payload)

    def frames(self) -> Iterator[Frame]:
        """Yields all frames but beats, until the link ends."""
        try:
            while frame := self._next_frame():
                if frame.type is not FrameType.BEAT:
                    yield frame
        finally:
            self._ended.set()

    def keep_alive(self, patience_beats: int, on_silence: Callable[[], object]) -> None:
        """Sends beats, and calls `on_silence` if no byte arrives for so many. Time spent asleep is none."""

        def beat() -> None:
            while not self._ended.wait(BEAT_EVERY_S):
                try:
                    self.send(Frame(FrameType.BEAT))
                except Exception:  # The reader reports the end of the link.
                    return

        def watch() -> None:
            while not self._ended.wait(BEAT_EVERY_S):
                self._silent_beats += 1
                if self._silent_beats > patience_beats:
                    on_silence()
                    return

        in_background("link beats", beat)
        in_background("link watch", watch)

    def _next_frame(self) -> Frame | None:
        while (start := self._unread.find(_START)) < 0:
            self._unread.clear()
            if not self._fill(1):
                return None
        del self._unread[:start]
        if not self._fill(_HEADER.size):
            return None
        _, type_number, tunnel, length, checksum = _HEADER.unpack_from(self._unread)
        if length > MOST_PAYLOAD_BYTES or type_number not in list(FrameType):
            raise GarbledError
        end = _HEADER.size + length
        if not self._fill(end):
            return None
        payload = bytes(self._unread[_HEADER.size : end])
        del self._unread[:end]
        if zlib.crc32(payload) != checksum:
            raise GarbledError
        return Frame(FrameType(type_number), payload, tunnel)

    def _fill(self, size: int) -> bool:
        while len(self._unread) < size:
            piece = self._read()
            if not piece:
                return False
            self._silent_beats = 0
            self._unread += piece
        return True
