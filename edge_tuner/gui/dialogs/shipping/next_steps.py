"""Says what to do with an export, with commands that can be copied."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices, QResizeEvent, QTextOption
from PySide6.QtWidgets import QApplication, QBoxLayout, QDialog, QTextBrowser, QWidget

from edge_tuner.deploy.description.shipment import Step
from edge_tuner.gui.shell.theme import code_font
from edge_tuner.gui.widgets.building_blocks import (
    GAP,
    button,
    column,
    grow_to_fit,
    label,
    row,
    scrolling,
    set_tone,
)
from edge_tuner.gui.widgets.notices import SIGNS

_WHERE = "Run the commands in that folder, unless a step says otherwise."
_WIDTH = 760
_TALLEST = 620
_NUMBER_WIDTH = 20


class CommandBox(QTextBrowser):
    """Shows a whole command, in as many lines as that takes. Its button `copy_button` stands beside it."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self.command = command
        self.copy_button = button("Copy", "Copy this command.", self._copy)
        self.copy_button.setAccessibleName(f"Copy {command}")
        self.copy_button.setAutoDefault(False)
        self.copy_button.setFixedWidth(76)
        self.setProperty("role", "boxed")
        self.setFont(code_font())
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(6)
        self.setPlainText(command)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.setFixedHeight(round(self.document().size().height()) + 2 * self.frameWidth())

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.command)
        boxes: Iterable[CommandBox] = self.window().findChildren(CommandBox)
        for box in boxes:
            box.copy_button.setText("Copied" if box is self else "Copy")


class NextStepsDialog(QDialog):
    """`ExportCommands` opens it after an export that a tool or a device has yet to run."""

    def __init__(
        self,
        parent: QWidget,
        folder: Path,
        written: str,
        steps: Sequence[Step],
        on_check: Callable[[], object],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("What to do next")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._on_check = on_check
        self.written = label(f"{SIGNS['good']} {written}", wrap=True)
        set_tone(self.written, "good")
        numbers = itertools.count(1)
        rows = (_step_row(f"{next(numbers)}." if step.command else SIGNS["plain"], step) for step in steps)
        self._steps = column(*rows, None)
        self.check = button(
            "Check devices…", "Once they run it, replay its workload against them.", self._check, "large"
        )
        show = button(
            "Show the folder", "", partial(QDesktopServices.openUrl, QUrl.fromLocalFile(folder)), "large"
        )
        for other in (show, self.check):
            other.setAutoDefault(False)
        done = button("Done", "", self.accept, "primary")
        done.setDefault(True)
        self._area = scrolling(self._steps)
        layout = column(
            column(self.written, label(_WHERE, "muted", wrap=True), spacing=2),
            self._area,
            row(show, self.check, None, done),
        )
        layout.setContentsMargins(18, 16, 18, 16)
        self.setLayout(layout)
        self.resize(_WIDTH, _TALLEST)
        done.setFocus()
        QTimer.singleShot(0, self, self._shrink_to_fit)

    def _shrink_to_fit(self) -> None:
        """Gives up the height that the steps do not need, which is known once they have been laid out."""
        grow_to_fit(self)
        unused = self._area.viewport().height() - self._steps.heightForWidth(self._area.viewport().width())
        self.resize(self.width(), self.height() - max(0, unused - GAP))

    def _check(self) -> None:
        self.accept()
        self._on_check()


def _step_row(mark: str, step: Step) -> QBoxLayout:
    sign = label(mark, "muted")
    sign.setFixedWidth(_NUMBER_WIDTH)
    sign.setAlignment(Qt.AlignmentFlag.AlignTop)
    body = column(label(step.text, wrap=True), spacing=4)
    if step.command:
        box = CommandBox(step.command)
        line = row(box, box.copy_button)
        line.setAlignment(box.copy_button, Qt.AlignmentFlag.AlignTop)
        body.addLayout(line)
    return row(sign, body)
