"""The app's link to the worker of a far machine. It outlasts the connections that carry it."""

import queue
import threading
from functools import partial
from typing import NamedTuple

from msgspec import Raw, Struct

from edge_tuner.machine.far import messages
from edge_tuner.machine.far.connection import Connection
from edge_tuner.machine.far.link import Link, LinkState
from edge_tuner.machine.far.messages import decode, encode
from edge_tuner.machine.far.sockets import in_background
from edge_tuner.machine.machine import ChildGone, LinkChanged, OnEvent
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.worker_messages import Event

_DETACH_WAIT_S = 20


class _Attachment(NamedTuple):
    connection: Connection
    id: int


class FarWorkerLink:
    """Attaches to the worker whenever the link comes up. It reports each change as a `LinkChanged`.

    Commands are lost while the link is down, and as it breaks. A broken link is no `ChildGone`.
    """

    def __init__(self, link: Link, on_event: OnEvent) -> None:
        self._link = link
        self._on_event = on_event
        self._attachment: _Attachment | None = None
        self._reported = LinkChanged()
        self._detached = threading.Event()
        self._outgoing: queue.SimpleQueue[Struct | LinkState | None] = queue.SimpleQueue()
        self._incoming: queue.SimpleQueue[Raw | LinkChanged | ChildGone] = queue.SimpleQueue()
        self._stop_listening = link.listen(self._outgoing.put)
        self._outgoing.put(link.state)
        self._threads = [
            in_background("far commands", self._send_commands),
            in_background("far events", self._deliver_events),
        ]

    def send(self, message: Struct) -> None:
        """A signal handler may call this."""
        self._outgoing.put(message)

    def close(self) -> None:
        """Sends what is waiting, if the link is up, and then detaches."""
        self._outgoing.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _send_commands(self) -> None:
        error = None
        try:
            while (item := self._outgoing.get()) is not None:
                if not isinstance(item, LinkState):
                    self._send(item)
                elif item.status == "gone":
                    break
                else:
                    self._follow_link()
        except EdgeTunerError as unsendable:
            error = unsendable
        finally:
            self._stop_listening()
            if error:
                self._incoming.put(ChildGone(error))
            self._detach()
            self._incoming.put(ChildGone(None))

    def _send(self, command: Struct) -> None:
        if self._attachment:
            self._attachment.connection.send(messages.ToWorker(self._attachment.id, Raw(encode(command))))

    def _follow_link(self) -> None:
        try:
            connection = self._link.connection()
        except LinkDownError as error:
            state = self._link.state
            change = LinkChanged(str(error), state.retrying or state.connecting or state.status == "up")
            if change != self._reported:
                self._report(change)
            return
        if not self._attachment or self._attachment.connection is not connection:
            self._detached = threading.Event()
            self._attachment = _Attachment(connection, connection.expect(partial(self._take, self._detached)))
            connection.send(messages.Attach(self._attachment.id))
            self._report(LinkChanged())

    def _report(self, change: LinkChanged) -> None:
        self._reported = change
        self._incoming.put(change)

    def _detach(self) -> None:
        if self._attachment:
            connection, attachment_id = self._attachment
            connection.send(messages.Detach(attachment_id))
            self._detached.wait(_DETACH_WAIT_S)
            connection.forget(attachment_id)

    def _take(self, detached: threading.Event, reply: messages.Reply | LinkDownError) -> None:
        if isinstance(reply, messages.FromWorker):
            self._incoming.put(reply.event)
            return
        if isinstance(reply, messages.WorkerGone) and reply.error:
            self._incoming.put(ChildGone(reply.error.as_error()))
        detached.set()

    def _deliver_events(self) -> None:
        """Has a thread to itself, so that `on_event` may call the machine."""
        try:
            while not isinstance(item := self._incoming.get(), ChildGone):
                self._on_event(item if isinstance(item, LinkChanged) else decode(item, Event))
        except EdgeTunerError as error:
            item = ChildGone(error)
        finally:
            self._outgoing.put(None)
        self._on_event(item)
