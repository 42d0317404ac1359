"""Where the next message is typed, or its recording chosen."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QPlainTextEdit

from edge_tuner.gui.pages.playground.recording_picker import RecordingPicker
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, button, row

_FEWEST_LINES = 2
_MOST_LINES = 7
_SEND_WIDTH = 80  # the same for Send and Stop


class MessageEdit(QPlainTextEdit):
    """Grows with its text. Return sends, and Shift+Return begins a new line."""

    entered = Signal()
    escaped = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.return_sends = True  # If not, only Ctrl+Return does.
        self.setAccessibleName("Message")
        self.setObjectName("message")
        self.setTabChangesFocus(True)
        self.document().documentLayout().documentSizeChanged.connect(self._fit_height)
        self._fit_height()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.escaped.emit()
            event.ignore()  # It also closes the window's banner.
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ControlModifier or (
            self.return_sends and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        ):
            self.entered.emit()
        else:
            self.insertPlainText("\n")

    def _fit_height(self) -> None:
        lines = min(_MOST_LINES, max(_FEWEST_LINES, round(self.document().size().height())))
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 16)


class Composer(Card):
    """A `ChatView` makes it, and may put controls of its own into `controls`."""

    send_wanted = Signal()
    new_chat_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.text = MessageEdit()
        self.picker = RecordingPicker()
        self.status = ElidedLabel("small", Qt.AlignmentFlag.AlignRight)
        self.new_chat = button("New chat", "Forget what has been said.", self.new_chat_wanted.emit, "quiet")
        self.send = button("Send", "Send it (Return), or stop the reply (Esc).", self.send_wanted.emit)
        self.send.setFixedWidth(_SEND_WIDTH)
        self.controls = row(self.picker, self.status, self.new_chat, self.send, spacing=8)
        self.controls.setStretchFactor(self.status, 1)
        self.body.setContentsMargins(10, 8, 10, 10)
        self.body.setSpacing(8)
        self.add(self.text)
        self.body.addLayout(self.controls)
