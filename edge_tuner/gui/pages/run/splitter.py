"""Divides the Run page's height between the charts and the details below them."""

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

from edge_tuner.gui.pages.run.charts import HEIGHT_FOR_THREE
from edge_tuner.gui.widgets.building_blocks import GAP

_MOST_FOR_DETAILS = 0.36  # of the height


class ResultsSplitter(QSplitter):
    """Serves the charts first and gives the details the rest, until the user drags it."""

    def __init__(self, charts: QWidget, details: QWidget) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self.setObjectName("results")
        self.setHandleWidth(GAP)
        self.setChildrenCollapsible(False)
        self.addWidget(charts)
        self.addWidget(details)
        self._was_dragged = False
        self.splitterMoved.connect(self._note_drag)

    def saveState(self) -> QByteArray:  # noqa: N802 (Qt's name)
        """Only the user's own division is worth keeping."""
        return super().saveState() if self._was_dragged else QByteArray()

    def restoreState(self, state: QByteArray | bytes | bytearray | memoryview) -> bool:  # noqa: N802 (Qt's name)
        self._was_dragged = super().restoreState(state)
        return self._was_dragged

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if not self._was_dragged:
            height = self.height() - self.handleWidth()
            details = max(1, min(height - HEIGHT_FOR_THREE, round(_MOST_FOR_DETAILS * height)))
            self.setSizes([height - details, details])

    def _note_drag(self) -> None:
        self._was_dragged = True
