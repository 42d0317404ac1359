"""Where the run controller's work is done: in the window's event loop, or on a command's one thread."""

import queue
from collections.abc import Callable
from typing import Protocol, TypeVar

from edge_tuner.schema.errors import EdgeTunerError

T = TypeVar("T")

_WAKE_EVERY_S = 0.5  # On Windows, Ctrl-C does not end a wait.


class Executor(Protocol):
    """Keeps every call to a controller on one thread, which is called the controller's thread here."""

    def post(self, call: Callable[[], object]) -> None:
        """Has the controller's thread make the call later. Any thread may post."""

    def start(
        self,
        topic: str,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[str], object],
    ) -> None:
        """Does slow work, and hands over its outcome unless later work on the topic has superseded it."""

    def cancel(self, topic: str) -> None:
        """Drops the outcome of the topic's work."""

    def busy(self, topic: str) -> bool:
        """Tells whether an outcome is still to be handed over."""


class SynchronousExecutor:
    """Does everything on the calling thread. The command line and tests use it.

    Slow work is done at once. Posted calls are made while the caller waits.
    """

    def __init__(self) -> None:
        self._posted: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def post(self, call: Callable[[], object]) -> None:
        """A signal handler may post too, because this queue is reentrant."""
        self._posted.put(call)

    def start(
        self,
        topic: str,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[str], object],
    ) -> None:
        try:
            result = work()
        except EdgeTunerError as error:
            on_error(str(error))
        else:
            on_done(result)

    def cancel(self, topic: str) -> None:
        """No work outlasts `start`, so there is nothing to drop."""

    def busy(self, topic: str) -> bool:
        return False

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            try:
                call = self._posted.get(timeout=_WAKE_EVERY_S)
            except queue.Empty:
                continue
            call()
