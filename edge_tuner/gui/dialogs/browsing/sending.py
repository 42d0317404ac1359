"""The dialog that sends a project's models to its device, and shows how far that is."""

import threading
import time
from collections.abc import Iterable
from functools import partial

from PySide6.QtWidgets import QDialog, QProgressBar, QWidget

from edge_tuner.app.machines.sending import Wanted, send_models
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.rereading import read_models_again
from edge_tuner.gui.widgets.building_blocks import ElidedLabel, button, column, grow_to_fit, label, row
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.units import format_bytes, format_seconds

_STEPS = 1000
_SPEED_KNOWN_AFTER_S = 2
_SENDING = "sending"


def open_sender(parent: QWidget, document: ProjectDocument, wanted: Wanted) -> None:
    """Begins to send. While a transfer is in view, it turns to that one, so that no file is sent twice."""
    window = parent.window()
    dialogs: Iterable[SendDialog] = window.findChildren(SendDialog)
    open_ones = [dialog for dialog in dialogs if dialog.isVisible()]
    dialog = open_ones[0] if open_ones else SendDialog(window, document)
    dialog.show()
    dialog.raise_()
    if not dialog.is_sending:
        dialog.send(wanted)


class SendDialog(QDialog):
    """It leaves the window usable, and closes by itself unless there is something to tell.

    Closing it, or its window, cancels the transfer. What has arrived by then is kept.
    """

    def __init__(self, window: QWidget, document: ProjectDocument) -> None:
        super().__init__(window)
        self._document = document
        self._background = Background(self)
        self._wanted: Wanted = []
        self._closed = threading.Event()
        self._first_of_step = Progress("")
        self._step_began_at = 0.0
        self.step = ElidedLabel()
        self.bar = QProgressBar()
        self.bar.setAccessibleName("Progress")
        self.bar.setTextVisible(False)  # The theme's bar is too thin for it.
        self.amount = label(role="muted")
        self.notice_area = NoticeArea()
        self.resume = button("Resume", "Go on from what has arrived.", self._start, "primary")
        self.cancel = button("Cancel", "Stop here. What has arrived is kept.", self.reject, "large")
        self.cancel.setAutoDefault(False)
        buttons = row(None, self.cancel, self.resume, spacing=10)
        layout = column(self.step, self.bar, self.amount, self.notice_area, None, buttons, spacing=8)
        layout.setContentsMargins(18, 16, 18, 14)
        self.setLayout(layout)
        self.setMinimumWidth(480)
        self.finished.connect(self._end)
        closed = self._closed
        self.destroyed.connect(lambda: closed.set())

    @property
    def is_sending(self) -> bool:
        return self._background.busy(_SENDING)

    def send(self, wanted: Wanted) -> None:
        self.setWindowTitle(f"Sending to {self._document.whole.host.machine.label}")
        self._wanted = wanted
        self._start()

    def _start(self) -> None:
        self.resume.hide()
        self.cancel.setText("Cancel")
        self.notice_area.show_notices([])
        self._show_progress(Progress("Starting"))
        work = partial(
            send_models, self._wanted, on_progress=self._take_progress, cancelled=self._closed.is_set
        )
        self._background.start(_SENDING, work, self._succeed, self._fail)

    def _take_progress(self, progress: Progress) -> None:
        """The sending thread calls this."""
        self._background.post(partial(self._show_progress, progress))

    def _show_progress(self, progress: Progress) -> None:
        if progress.step != self._first_of_step.step:
            self._first_of_step = progress
            self._step_began_at = time.monotonic()
        self.step.setText(progress.step)
        self.bar.setRange(0, _STEPS if progress.total_bytes else 0)
        self.bar.setValue(_STEPS * progress.done_bytes // max(1, progress.total_bytes))
        self.amount.setText(self._amount_in_words(progress) if progress.total_bytes else "")

    def _amount_in_words(self, progress: Progress) -> str:
        amount = f"{format_bytes(progress.done_bytes)} of {format_bytes(progress.total_bytes)}"
        moved_bytes = progress.done_bytes - self._first_of_step.done_bytes
        took_s = time.monotonic() - self._step_began_at
        if took_s < _SPEED_KNOWN_AFTER_S or moved_bytes <= 0:
            return amount
        bytes_per_s = moved_bytes / took_s
        left_s = round((progress.total_bytes - progress.done_bytes) / bytes_per_s)
        return f"{amount} · {format_bytes(bytes_per_s)}/s · {format_seconds(left_s)} left"

    def _succeed(self, notes: list[str]) -> None:
        read_models_again(self._document)
        if not notes:
            self.accept()
            return
        self._show_progress(Progress("Sent and checked"))
        self._stop_with(Notice("caution", " ".join(notes)))
        self.bar.setValue(_STEPS)

    def _fail(self, problem: str) -> None:
        self.step.setText("Sending has stopped")
        self.amount.setText(self.amount.text().partition(" · ")[0])
        self.resume.show()
        self.resume.setFocus()
        self._stop_with(Notice("bad", problem))

    def _stop_with(self, notice: Notice) -> None:
        self.bar.setRange(0, _STEPS)
        self.cancel.setText("Close")
        self.notice_area.show_notices([notice])
        grow_to_fit(self)

    def _end(self) -> None:
        self._closed.set()
        if self.is_sending:  # The offer to send then names what is left.
            self._background.cancel(_SENDING)
            read_models_again(self._document)
        self.deleteLater()
