"""The Help menu's dialogs: about, the log, and diagnostics."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QTextCursor
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QPlainTextEdit, QWidget

import edge_tuner
from edge_tuner.app.faults.diagnostics import diagnostics
from edge_tuner.app.project.setup import Setup
from edge_tuner.gui.shell.theme import code_font
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import GAP, button, column, label, row
from edge_tuner.machine.local import LOCAL
from edge_tuner.storage.log import log_path, log_tail
from edge_tuner.storage.places import bundled

_LOG_LINES = 2000
_ICON_PX = 64


def copy_diagnostics(
    background: Background, setup: Setup | None, on_copied: Callable[[], object], fault: str = ""
) -> None:
    """Gathers them in the background, since a far machine is asked for its log."""

    def copy(text: str) -> None:
        QApplication.clipboard().setText(text)
        on_copied()

    background.start("diagnostics", partial(diagnostics, setup, fault), copy, copy)


class _HelpDialog(QDialog):
    """A dialog with the buttons Copy diagnostics and Close under its `body`."""

    def __init__(self, parent: QWidget | None, title: str, setup: Setup | None, fault: str = "") -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._setup = setup
        self._fault = fault
        self._background = Background(self)
        self.copied = label(role="muted")
        copy = button(
            "Copy diagnostics", "Copy the versions, the device and the end of the log. No key is.", self._copy
        )
        copy.setAutoDefault(False)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self.body = column()
        layout = column(self.body, row(copy, self.copied, None, buttons, spacing=GAP))
        layout.setContentsMargins(18, 16, 18, 14)
        self.setLayout(layout)
        buttons.setFocus()

    def _copy(self) -> None:
        self.copied.setText("Copying…")
        copy_diagnostics(self._background, self._setup, lambda: self.copied.setText("Copied"), self._fault)


class DetailsDialog(_HelpDialog):
    """Shows a few words above a long text, which is a fault's stack or else the log."""

    def __init__(
        self, parent: QWidget | None, setup: Setup | None, heading: str, text: str, fault: str = ""
    ) -> None:
        super().__init__(parent, "Edge Tuner", setup, fault)
        self.heading = label(heading, "brand")
        self.text = label(text, wrap=True)
        self.details = QPlainTextEdit(fault or log_tail(_LOG_LINES))
        self.details.setProperty("role", "boxed")
        self.details.setAccessibleName("Details")
        self.details.setReadOnly(True)
        self.details.setFont(code_font())
        self.details.moveCursor(QTextCursor.MoveOperation.End)
        for part in (self.heading, self.text, self.details):
            self.body.addWidget(part)
        self.resize(760, 440)


def show_log(parent: QWidget, setup: Setup) -> None:
    text = f"{log_path()}\nEach engine's own log is in its run's folder."
    DetailsDialog(parent, setup, "The log", text).open()


def show_about(parent: QWidget, setup: Setup) -> None:
    dialog = _HelpDialog(parent, "About Edge Tuner", setup)
    icon = label()
    icon.setPixmap(QIcon(str(bundled("resources/icons/edge-tuner.svg"))).pixmap(_ICON_PX))
    words = column(
        label(f"Edge Tuner {edge_tuner.__version__}", "figure"),
        label(edge_tuner.__doc__ or "", wrap=True),
        label(
            f"{LOCAL.logs.versions()}. Qt and PySide6 are used under the LGPL, version 3.", "small", wrap=True
        ),
        spacing=6,
    )
    top = row(column(icon, None), words, spacing=18)
    top.setStretch(1, 1)
    dialog.body.addLayout(top)
    dialog.setMinimumWidth(520)
    dialog.open()
