"""The foot of a card: what is going on, or what last happened."""

from PySide6.QtWidgets import QProgressBar, QWidget

from edge_tuner.gui.widgets.building_blocks import column
from edge_tuner.gui.widgets.clamped_label import ClampedLabel

_BAR_STEPS = 1000


class ProgressLine(QWidget):
    """A few lines under a bar. It takes the same room with and without either, so that nothing moves."""

    def __init__(self, name: str, lines: int = 2) -> None:
        super().__init__()
        self.text = ClampedLabel(lines)
        self.bar = QProgressBar()
        self.bar.setAccessibleName(name)
        self.bar.setTextVisible(False)
        policy = self.bar.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.bar.setSizePolicy(policy)
        self.setLayout(column(self.bar, self.text, spacing=1))

    def show_progress(self, text: str, share: float | None) -> None:
        """None is the share of a step whose length is unknown."""
        self.text.show_text(text)
        self.bar.setRange(0, 0 if share is None else _BAR_STEPS)
        self.bar.setValue(round(_BAR_STEPS * (share or 0)))
        self.bar.show()

    def show_text(self, text: str, tone: str = "") -> None:
        self.text.show_text(text, tone)
        self.bar.hide()
