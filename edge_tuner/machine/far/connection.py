"""The app's end of one link, from the device's greeting until the link breaks."""

import itertools
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from edge_tuner.engines.children.protocol import ProtocolError
from edge_tuner.machine.far import messages
from edge_tuner.machine.far.messages import decode, encode
from edge_tuner.machine.far.signatures import CANCELLED, ON_PROGRESS, Signature
from edge_tuner.machine.far.sockets import in_background
from edge_tuner.machine.far.tunnels import Tunnels
from edge_tuner.machine.far.wire import Frame, FrameType, GarbledError, Wire
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.machine.ssh.shell import Shell

PATIENCE_BEATS = 6
_CHECK_CANCEL_EVERY_S = 0.05

# It is given each reply that has its id, or else the error that ended the link. It must not block.
OnReply = Callable[[messages.Reply | LinkDownError], object]


class Connection:
    """Each successful `Attempt` makes one. Any thread may use it."""

    def __init__(self, shell: Shell) -> None:
        self.error: LinkDownError | None = None  # why it ended
        self.fell_silent = False
        self._shell = shell
        self._host = shell.address.host
        self._wire = Wire(shell.read, self._write)
        self.tunnels = Tunnels(self._wire)
        self._ids = itertools.count(1)
        self._receivers: dict[int, OnReply] = {}
        self._lock = threading.Lock()
        self._on_end: Callable[[LinkDownError], object] = lambda _: None

    def start(self, on_end: Callable[[LinkDownError], object]) -> None:
        """Begins to read. `on_end` is called once, before the calls that are under way fail."""
        self._on_end = on_end
        self._wire.keep_alive(PATIENCE_BEATS, self._give_up)
        in_background("link", self._read)

    def call(self, part: str, method: str, signature: Signature, given: dict[str, Any]) -> Any:
        """Has the device carry out a call. The caller's own functions are called on the caller's thread."""
        arguments = signature.encode_arguments(given)
        on_progress = given.get(ON_PROGRESS) or (lambda _: None)
        cancelled = given.get(CANCELLED)
        replies: queue.SimpleQueue[messages.Reply | LinkDownError] = queue.SimpleQueue()
        call_id = self.expect(replies.put)
        try:
            self.send(messages.Call(call_id, part, method, arguments))
            while True:
                if cancelled and cancelled():
                    self.send(messages.Cancel(call_id))
                    cancelled = None
                try:
                    reply = replies.get(timeout=_CHECK_CANCEL_EVERY_S)
                except queue.Empty:
                    continue
                if not isinstance(reply, messages.Progressed):
                    break
                on_progress(reply.progress)
        except BaseException:  # such as Ctrl-C, after which no one wants the result
            self.send(messages.Cancel(call_id))
            raise
        finally:
            self.forget(call_id)
        if isinstance(reply, messages.Returned):
            return decode(reply.result, signature.result_type)
        raise reply.error.as_error() if isinstance(reply, messages.Raised) else LinkDownError(str(reply))

    def expect(self, on_reply: OnReply) -> int:
        """Returns a new id for a request."""
        with self._lock:
            request_id = next(self._ids)
            if self.error:
                on_reply(self.error)
            else:
                self._receivers[request_id] = on_reply
        return request_id

    def forget(self, request_id: int) -> None:
        with self._lock:
            self._receivers.pop(request_id, None)

    def send(self, request: messages.Request) -> None:
        """Blocks while the link is full. If the link has broken, the request's receiver is told."""
        with suppress(OSError):
            self._wire.send(Frame(FrameType.MESSAGE, encode(request)))

    def close(self, reason: str) -> None:
        """Ends ssh, and fails all that is waiting. The first reason stands."""
        with self._lock:
            is_first = self.error is None
            self.error = self.error or LinkDownError(reason)
            receivers = list(self._receivers.values())
            self._receivers.clear()
        try:
            if is_first:
                self._on_end(self.error)
        finally:
            self._shell.close()
            self.tunnels.close()
            for on_reply in receivers:
                on_reply(self.error)

    def _give_up(self) -> None:
        self.fell_silent = True
        self.close(f"{self._host} has stopped answering.")

    def _write(self, data: bytes) -> None:
        try:
            self._shell.write(data)
        except LinkDownError:
            raise BrokenPipeError from None

    def _read(self) -> None:
        reason = f"The link to {self._host} broke."
        try:
            for frame in self._wire.frames():
                self._deliver(frame)
            reason = f"{reason} {self._shell.last_words()}".strip()
        except GarbledError:
            reason += " Another program wrote into it. A login script may have left one in the background."
        except ProtocolError as error:
            reason += f" {error}"
        finally:
            self.close(reason)

    def _deliver(self, frame: Frame) -> None:
        if frame.type is not FrameType.MESSAGE:
            self.tunnels.take(frame)
            return
        reply = decode(frame.payload, messages.Reply)
        if on_reply := self._receivers.get(reply.id):
            on_reply(reply)
