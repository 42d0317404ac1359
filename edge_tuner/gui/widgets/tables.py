"""The look that the window's tables share."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QTableView, QTableWidget, QTableWidgetItem

from edge_tuner.gui.widgets.building_blocks import as_tip

_WIDEST_BESIDE_PX = 110  # of a column beside a wide one


def style_table(table: QTableView, name: str) -> None:
    table.setAccessibleName(name)
    table.setShowGrid(False)
    table.setTabKeyNavigation(False)
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(26)
    header = table.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    header.setStretchLastSection(True)
    header.setHighlightSections(False)
    header.setSectionsClickable(False)


class TextTable(QTableWidget):
    """Shows a few rows of plain text, in columns that share its width."""

    def __init__(
        self, name: str, *, wrap: bool = False, wide_column: int | None = None, giving_way: Sequence[int] = ()
    ) -> None:
        """A `wide_column` gets all the width that the others do not need.

        Where there is too little width, only the columns in `giving_way` are cut, if any are named.
        """
        super().__init__()
        self._giving_way = giving_way
        self._wide_column = wide_column
        style_table(self, name)
        self.setWordWrap(wrap)
        self.verticalHeader().setDefaultSectionSize(24)

    def show_rows(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], shades: Mapping[str, str] | None = None
    ) -> None:
        """Replaces the rows. A cell whose text is a key of `shades` gets that colour."""
        self.setColumnCount(len(header))
        self.setRowCount(len(rows))
        self.setHorizontalHeaderLabels(list(header))
        self.horizontalHeader().setVisible(any(header))
        for place, cells in enumerate(rows):
            for position, text in enumerate(cells):
                item = QTableWidgetItem(text)
                item.setToolTip(as_tip(text))
                if shades and text in shades:
                    item.setForeground(QColor(shades[text]))
                self.setItem(place, position, item)
        self._share_width()

    def fit_height(self, most_rows: int = 0) -> None:
        """Takes the height of its rows. With `most_rows`, any further ones are scrolled to."""
        rows_px = self.verticalHeader().length()
        if most_rows:
            rows_px = min(rows_px, most_rows * self.verticalHeader().defaultSectionSize())
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + rows_px + 2)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _share_width(self) -> None:
        wanted = [
            max(self.sizeHintForColumn(position), self.horizontalHeader().sectionSizeHint(position)) + 16
            for position in range(self.columnCount())
        ]
        if self.wordWrap():  # one long text must not squeeze the other columns
            wanted = [min(width, 130) for width in wanted]
        if self._wide_column is not None and self._wide_column < len(wanted):
            wanted = [min(width - 12, _WIDEST_BESIDE_PX) for width in wanted]
            others = sum(wanted) - wanted[self._wide_column]
            wanted[self._wide_column] = max(_WIDEST_BESIDE_PX, self.viewport().width() - others)
        while wanted and self._giving_way and sum(wanted) > self.viewport().width():
            widest = max(self._giving_way, key=wanted.__getitem__)
            if wanted[widest] <= _WIDEST_BESIDE_PX:
                break
            wanted[widest] = max(_WIDEST_BESIDE_PX, wanted[widest] - max(4, wanted[widest] // 20))
        for position, width in enumerate(wanted):
            self.setColumnWidth(position, self.viewport().width() * width // sum(wanted))
        if self.wordWrap():
            self.resizeRowsToContents()
