"""The events on their way to one client."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from edge_tuner.engines.children.protocol import ProtocolError
from edge_tuner.schema.child_messages import Failure
from edge_tuner.schema.run.jobs import JobPosition
from edge_tuner.schema.worker_messages import Event
from edge_tuner.worker.events.backlog import Backlog

_MOST_WAITING = 50  # five seconds of a run's updates

_log = logging.getLogger(__name__)


class Feed:
    """There is one for each connection to the worker. Its own thread does the writing, which may block.

    Everything else is done on the worker's loop.
    """

    def __init__(self, send: Callable[[Event | Failure], object], client: str = "") -> None:
        self.client = client  # empty until it has attached
        self.position: JobPosition | None = None  # in the job that it follows, after all that has been put
        self.is_behind = False  # It gets no more of its job until it has read what is waiting.
        self._send = send
        self._is_closed = False
        self._waiting: queue.SimpleQueue[Event | Failure | Backlog | Callable[[], object] | None]
        self._waiting = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write_until_closed, name="feed", daemon=True)
        self._thread.start()

    @property
    def is_full(self) -> bool:
        return self._waiting.qsize() >= _MOST_WAITING

    def put(self, item: Event | Failure | Backlog) -> None:
        self._waiting.put(item)

    def when_read(self, call: Callable[[], object]) -> None:
        """Has the loop make the call once everything that is waiting now has been sent."""
        loop = asyncio.get_running_loop()

        def call_on_loop() -> None:
            with suppress(RuntimeError):  # The loop has already ended.
                loop.call_soon_threadsafe(call)

        self._waiting.put(call_on_loop)

    def finish(self) -> None:
        """Gives the client a moment to read what is waiting. It blocks."""
        self._waiting.put(None)
        self._thread.join(timeout=2)

    def close(self) -> None:
        """Drops what is waiting, since the client has gone."""
        self._is_closed = True
        self._waiting.put(None)

    def _write_until_closed(self) -> None:
        while (item := self._waiting.get()) is not None:
            if callable(item):
                item()
                continue
            for event in item.updates() if isinstance(item, Backlog) else [item]:
                if self._is_closed:
                    return
                self._write(event)

    def _write(self, event: Event | Failure) -> None:
        try:
            self._send(event)
        except ProtocolError as error:
            _log.error("%s", error)
            self._send(Failure.of(error))  # The client then dismisses the worker.
