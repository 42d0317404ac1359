"""Wrapped text of a fixed height, so that what it says can change without moving anything."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLabel, QSizePolicy

from edge_tuner.gui.widgets.building_blocks import set_tip, set_tone

_TALL_PX = 10_000


class ClampedLabel(QLabel):
    """Takes a fixed number of lines. Longer text ends in an ellipsis, and is whole in the tooltip."""

    def __init__(self, lines: int, role: str = "small") -> None:
        super().__init__()
        self.whole_text = ""
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(True)
        self.setAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.ensurePolished()  # The style sheet sets the font.
        self.setFixedHeight(self._height_of("\n".join("X" * lines)))

    def show_text(self, text: str, tone: str = "", tip: str = "") -> None:
        """`tip` follows the text in the tooltip."""
        set_tone(self, tone)
        set_tip(self, "\n".join(filter(None, (text, tip))))
        if text != self.whole_text:
            self.whole_text = text
            self.setAccessibleName(text)
            self._clamp()

    def minimumSizeHint(self) -> QSize:
        return QSize(20, self.height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._clamp()

    def _clamp(self) -> None:
        shown = self.whole_text
        words = shown.split(" ")
        while len(words) > 1 and self._height_of(shown) > self.height():
            words.pop()
            shown = " ".join(words) + "…"
        self.setText(shown)

    def _height_of(self, text: str) -> int:
        flags = Qt.TextFlag.TextWordWrap
        return self.fontMetrics().boundingRect(0, 0, self.width(), _TALL_PX, flags, text).height()
