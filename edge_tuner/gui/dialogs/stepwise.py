"""The frame of a dialog that leads through steps, with slow work between them."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QProgressBar, QPushButton, QWidget

from edge_tuner.app.device.facts import Fact
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import Card, button, column, grow_to_fit, label, row
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.schema.child_messages import OnProgress, Progress

T = TypeVar("T")

_WIDTH = 620
_BAR_STEPS = 1000
_TOPIC = "work"
_AT_WORK = "Wait for this step to end, or cancel it."


class StepwiseDialog(QDialog):
    """Shows facts, notices and a main button, and the progress of the work that the button starts.

    A subclass ends each of its steps in `show_step`, which also sets what the main button does next.
    """

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._background = Background(self)
        self._cancelled = Event()
        self._changing_files = False
        self._on_proceed: Callable[[], object] = self.accept
        self.notice_area = NoticeArea()
        self.status = label(role="muted", wrap=True)
        self._facts = QFormLayout()
        self._card = Card()
        self._bar = QProgressBar()
        self.proceed = button("", "", lambda: self._on_proceed(), "primary")
        self.cancel = button("Close", "", self.reject, "large")
        self._locked_during_changes: list[QWidget] = [self.notice_area]

    @property
    def was_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def lay_out(self, about: str, chooser: QWidget, side_button: QPushButton) -> None:
        self._locked_during_changes += [chooser, side_button]
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self._facts.setHorizontalSpacing(16)
        self._card.body.addLayout(self._facts)
        self.cancel.setAutoDefault(False)
        side_button.setAutoDefault(False)
        self.proceed.setDefault(True)
        layout = column(
            label(about, "muted", wrap=True),
            chooser,
            self._card,
            self.notice_area,
            None,
            column(self.status, self._bar, spacing=6),
            row(side_button, None, self.cancel, self.proceed),
        )
        layout.setContentsMargins(18, 16, 18, 16)
        self.setLayout(layout)
        self.resize(_WIDTH, 380)

    def reject(self) -> None:
        """Closes the dialog. While files are being changed it cancels that, and stays to say how it ended."""
        if self._changing_files:
            self._cancelled.set()
            self.status.setText("Cancelling…")
        else:
            self.drop_work()
            super().reject()

    def drop_work(self) -> None:
        self._cancelled.set()
        self._background.cancel(_TOPIC)

    def start_work(
        self,
        status: str,
        work: Callable[[OnProgress, Callable[[], bool]], T],
        on_done: Callable[[T], object],
        on_error: Callable[[str], object],
        *,
        changing_files: bool = True,
    ) -> None:
        """`work` is called in the background, and is told how to report progress and to notice a cancel."""

        def show(progress: Progress) -> None:
            if not cancel.is_set():
                self._show_progress(progress)

        def on_progress(progress: Progress) -> None:
            self._background.post(partial(show, progress))

        cancel = self._cancelled = Event()
        self._set_changing_files(changing_files)
        enable_unless(self.proceed, _AT_WORK)
        self.cancel.show()
        self._show_progress(Progress(status))
        self._background.start(_TOPIC, partial(work, on_progress, cancel.is_set), on_done, on_error)

    def show_step(
        self,
        facts: Sequence[Fact],
        notices: list[Notice],
        action: str,
        on_proceed: Callable[[], object] | None = None,
    ) -> None:
        while self._facts.rowCount():
            self._facts.removeRow(0)
        for name, fact in facts:
            self._facts.addRow(label(name, "muted"), label(fact, wrap=True))
        self._card.setVisible(bool(facts))
        self.notice_area.show_notices(notices)
        self._set_changing_files(False)
        self.status.clear()
        self._bar.hide()
        self._on_proceed = on_proceed or self._on_proceed
        self.cancel.setVisible(on_proceed != self.accept)
        self.proceed.setText(action)
        obstacle = notices[0].text if notices else "There is nothing to do for this choice."
        enable_unless(self.proceed, "" if on_proceed else obstacle)
        if on_proceed:
            self.proceed.setFocus()
        grow_to_fit(self)

    def _set_changing_files(self, changing_files: bool) -> None:
        self._changing_files = changing_files
        self.cancel.setText("Cancel" if changing_files else "Close")
        if changing_files:
            self.setFocus()  # or it would pass to Cancel, where a stray Space ends the work
        for part in self._locked_during_changes:
            enable_unless(part, _AT_WORK if changing_files else "")

    def _show_progress(self, progress: Progress) -> None:
        self.status.setText(str(progress))
        self._bar.setRange(0, _BAR_STEPS if progress.total_bytes else 0)
        self._bar.setValue(_BAR_STEPS * progress.done_bytes // max(1, progress.total_bytes))
        self._bar.show()
        grow_to_fit(self)
