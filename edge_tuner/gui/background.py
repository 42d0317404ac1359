"""The one route from other threads back to the GUI thread."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from edge_tuner.schema.errors import EdgeTunerError

T = TypeVar("T")


class Background(QObject):
    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._latest: dict[str, object] = {}
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def post(self, call: Callable[[], object]) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # the window has gone
            self._posted.emit(call)

    def start(
        self,
        topic: str,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[str], object],
    ) -> None:
        """Supersedes earlier work on the same topic, whose result is then dropped."""
        ticket = self._latest[topic] = object()

        def deliver(call: Callable[[], object]) -> None:
            if self._latest.get(topic) is ticket:
                del self._latest[topic]
                call()

        def run() -> None:
            try:
                outcome = partial(on_done, work())
            except EdgeTunerError as error:
                outcome = partial(on_error, str(error))
            except Exception as error:  # or the window would wait for ever
                self.post(partial(deliver, partial(on_error, f"Unexpected error: {error!r}")))
                raise
            self.post(partial(deliver, outcome))

        threading.Thread(target=run, name=topic, daemon=True).start()

    def cancel(self, topic: str) -> None:
        self._latest.pop(topic, None)

    def busy(self, topic: str) -> bool:
        return topic in self._latest

    def _call(self, call: Callable[[], object]) -> None:
        call()
