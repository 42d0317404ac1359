"""What has been said in a chat, oldest first, and the pieces of text that it is made of."""

import math

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFocusEvent, QTextCursor, QTextOption
from PySide6.QtWidgets import QFrame, QSizePolicy, QTextEdit, QWidget

from edge_tuner.gui.widgets.building_blocks import column, label, row, scrolling

_BUBBLE_MARGINS_PX = (12, 7, 12, 7)


class WrappedText(QTextEdit):
    """Plain text that can be selected, and is as tall as it needs. Unlike a label, it wraps a long word."""

    def __init__(self, name: str, role: str = "") -> None:
        super().__init__()
        self._shown = ""
        self.setObjectName("wrappedText")
        self.setProperty("role", role)
        self.setAccessibleName(name)
        self.setReadOnly(True)
        self.setUndoRedoEnabled(False)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.document().setDocumentMargin(0)
        self.document().documentLayout().documentSizeChanged.connect(self.updateGeometry)
        self.hide()

    def show_text(self, text: str) -> None:
        """Text that has only grown is appended, so that a selection in it stays."""
        if text.startswith(self._shown):
            cursor = QTextCursor(self.document())
            cursor.movePosition(QTextCursor.MoveOperation.End)
            cursor.insertText(text[len(self._shown) :])
        else:
            self.setPlainText(text)
        self._shown = text
        self.setVisible(bool(text))

    def sizeHint(self) -> QSize:
        return QSize(1, math.ceil(self.document().size().height()))

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        """Only one text of the transcript shows a selection."""
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self.setTextCursor(QTextCursor(self.document()))
        super().focusOutEvent(event)


class Bubble(QWidget):
    """What the user said. It stands on the right, and is no wider than its text."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = WrappedText("You")
        self._frame = QFrame()
        self._frame.setObjectName("bubble")
        inner = column(self.text)
        inner.setContentsMargins(*_BUBBLE_MARGINS_PX)
        self._frame.setLayout(inner)
        layout = row(None, self._frame)
        layout.setStretch(1, 4)
        self.setLayout(layout)
        self.show_text(text)

    def show_text(self, text: str) -> None:
        self.text.show_text(text)
        left, _, right, _ = _BUBBLE_MARGINS_PX
        width = self.text.fontMetrics().size(Qt.TextFlag.TextExpandTabs, text[:2000]).width()
        self._frame.setMaximumWidth(left + width + right + 4)


class Transcript(QFrame):
    """Follows its end as that grows, unless the user has scrolled back. While empty, it says what to do."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("card")
        self.turns: list[QWidget] = []
        self._follows = True
        self._turns = column(spacing=18)
        content = column(self._turns, None)
        content.setContentsMargins(16, 14, 4, 14)
        self._scroll = scrolling(content)
        self._scroll.setObjectName("transcript")
        self._scroll.setAccessibleName("Transcript")
        self._scroll.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.bar = self._scroll.verticalScrollBar()
        self.bar.rangeChanged.connect(self._follow)
        self.bar.valueChanged.connect(self._note_position)
        self.invitation = label(role="muted", wrap=True)
        self.invitation.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.invitation.setMargin(40)
        layout = column(self.invitation, self._scroll)
        layout.setContentsMargins(1, 3, 1, 3)
        self.setLayout(layout)
        self._scroll.hide()

    def add(self, turn: QWidget) -> None:
        self.turns.append(turn)
        self._turns.addWidget(turn)
        self.invitation.hide()
        self._scroll.show()
        self._follows = True
        self._follow()

    def clear(self) -> None:
        while self.turns:
            turn = self.turns.pop()
            turn.hide()
            turn.deleteLater()
        self._scroll.hide()
        self.invitation.show()

    def _follow(self) -> None:
        if self._follows:
            self.bar.setValue(self.bar.maximum())

    def _note_position(self, position: int) -> None:
        self._follows = position >= self.bar.maximum()
