"""A job is a child process that takes one request, reports progress, sends one result and exits.

Installations and downloads are jobs, because their libraries cannot be cancelled and a process can.
"""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec import Struct

from edge_tuner.engines.children.protocol import ChildGone, ChildProcess, ParentLink, kill_process_group
from edge_tuner.schema.child_messages import Failure, Progress
from edge_tuner.schema.errors import CancelledError, EdgeTunerError

Result = TypeVar("Result", bound=Struct)

_REPORT_EVERY_S = 0.1
_CHECK_CANCEL_EVERY_S = 0.05


def run_job(
    module: str,
    name: str,
    request: Struct,
    result_type: type[Result],
    *,
    cancelled: Callable[[], bool],
    on_progress: Callable[[Any], object] = lambda _: None,
    news_type: Any = Progress,
    timeout_s: float | None = None,
) -> Result:
    """Has `module` serve the request, and raises what it raised. Its process has gone when this returns.

    `on_progress` gets each message of `news_type` that comes before the result.
    """
    messages: queue.SimpleQueue[Struct | ChildGone] = queue.SimpleQueue()
    child = ChildProcess[Struct](module, name, result_type | news_type, messages.put)
    began = time.monotonic()
    try:
        child.send(request)
        while not cancelled():
            if timeout_s and time.monotonic() - began > timeout_s:
                raise EdgeTunerError(f"There was no answer within {timeout_s:g} s.")
            try:
                message = messages.get(timeout=_CHECK_CANCEL_EVERY_S)
            except queue.Empty:
                continue
            if isinstance(message, ChildGone):
                assert message.error is not None
                raise message.error
            if isinstance(message, result_type):
                return message
            on_progress(message)
        raise CancelledError("It was cancelled.")
    finally:
        child.kill()


def serve_job(
    name: str, request_type: Any, work: Callable[[Any, Callable[[Struct], object]], Struct]
) -> None:
    """The whole life of a job's process. `work` is given the request, and returns the result."""
    if sys.platform == "win32":
        from edge_tuner.engines.job_object import bind_descendants

        bind_descendants()
    parent = ParentLink(name)
    requests = parent.receive(request_type)
    try:
        if request := next(requests, None):
            threading.Thread(target=_exit_when_input_closes, args=(requests,), daemon=True).start()
            parent.send(work(request, _ProgressSender(parent).send))
    except EdgeTunerError as error:
        parent.send(Failure.of(error))
        sys.exit(error.exit_status)


def _exit_when_input_closes(requests: Iterator[object]) -> None:
    try:
        next(requests, None)
    finally:
        kill_process_group(os.getpid())
        os._exit(1)


class _ProgressSender:
    """Sends the start and the end of every step, and a few reports a second in between."""

    def __init__(self, parent: ParentLink) -> None:
        self._parent = parent
        self._step = ""
        self._sent_at = 0.0

    def send(self, progress: Struct) -> None:
        if not isinstance(progress, Progress):  # A job's other news all counts.
            self._parent.send(progress)
            return
        step_changed = progress.step != self._step
        step_ended = progress.done_bytes == progress.total_bytes
        if step_changed or step_ended or time.monotonic() - self._sent_at > _REPORT_EVERY_S:
            self._step = progress.step
            self._sent_at = time.monotonic()
            self._parent.send(progress)
