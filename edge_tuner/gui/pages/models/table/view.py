"""The table of a ranking's rows."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyleOptionViewItem, QTableWidget, QTableWidgetItem, QToolTip

from edge_tuner.app.models.ranking.rows import Row
from edge_tuner.gui.pages.models.marks import MARK_PX, mark_icon
from edge_tuner.gui.pages.models.table.columns import Cell, TableColumn
from edge_tuner.gui.shell.theme import colors, sized_font
from edge_tuner.gui.widgets.building_blocks import as_tip
from edge_tuner.gui.widgets.tables import style_table

_TEXT_PX = 12
_LEAST_NAME_PX = 130
_MARK_SPACE = "\N{EM SPACE}"  # so that a title ends where its figures do
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class RankingTable(QTableWidget):
    """Shows rows in the order that it is given, and keeps the selection by each row's key.

    It holds items, and no model written in Python: that would wait for the ranking's thread at every cell.
    """

    picked = Signal(str)  # by the user, with the row's key
    confirmed = Signal()  # by Return or a double click
    sort_wanted = Signal(str)  # with the column's title

    def __init__(self) -> None:
        super().__init__()
        self.keys: list[str] = []
        self._columns: Sequence[TableColumn] = ()
        self._cells: dict[tuple[int, int], Cell] = {}
        style_table(self, "Ranking")
        self.setFont(sized_font(_TEXT_PX))
        self.setWordWrap(False)
        self.setIconSize(QSize(MARK_PX, MARK_PX))
        self.setObjectName("ranking")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # or the columns would shift
        header = self.horizontalHeader()
        header.setFont(sized_font(_TEXT_PX))
        header.setStretchLastSection(False)
        header.setSectionsClickable(True)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.sectionPressed.disconnect()  # It would select the column.
        header.sectionClicked.connect(lambda place: self.sort_wanted.emit(self._columns[place].title))
        self.itemSelectionChanged.connect(self._tell_of_selection)
        self.clicked.connect(lambda: self._tell_of_selection())  # also the row that was selected
        self.doubleClicked.connect(lambda: self.confirmed.emit())

    def cell_of(self, key: str, title: str) -> Cell:
        return self._cells[self.keys.index(key), [column.title for column in self._columns].index(title)]

    def show_rows(self, columns: Sequence[TableColumn], rows: Mapping[str, Row]) -> None:
        """Touches only the cells that have changed."""
        self.keys = list(rows)
        self._columns = columns
        with QSignalBlocker(self):
            self.setColumnCount(len(columns))
            self.setRowCount(len(rows))
        earlier = self._cells
        self._cells = {
            (place, position): column.cell(row)
            for place, row in enumerate(rows.values())
            for position, column in enumerate(columns)
        }
        for (place, position), cell in self._cells.items():
            if cell != earlier.get((place, position)):
                self.setItem(place, position, _item(cell, is_figure=columns[position].is_figure))
        self._share_width()

    def show_headings(self, sorted_by: str, *, is_reversed: bool) -> None:
        for position, column in enumerate(self._columns):
            is_sorted = column.title == sorted_by
            over_marks = _MARK_SPACE if column.is_figure else ""
            arrow = " ▴" if is_reversed else " ▾"
            item = QTableWidgetItem(column.title + (arrow if is_sorted else over_marks))
            item.setTextAlignment(_RIGHT if column.is_figure else _LEFT)
            item.setToolTip(as_tip(f"{column.help} Click to sort."))
            self.setHorizontalHeaderItem(position, item)

    def show_selected(self, key: str, *, reveal: bool) -> None:
        bar = self.verticalScrollBar()
        scrolled = bar.value()
        with QSignalBlocker(self):
            if key in self.keys:
                self.setCurrentCell(self.keys.index(key), 0)
            else:
                self.clearSelection()
        if reveal and key in self.keys:
            self.scrollTo(self.currentIndex())
        else:
            bar.setValue(scrolled)

    def forget_colors(self) -> None:
        self._cells = {}

    def initViewItemOption(self, option: QStyleOptionViewItem) -> None:  # noqa: N802 (Qt's name)
        super().initViewItemOption(option)
        option.decorationPosition = QStyleOptionViewItem.Position.Right  # type: ignore[attr-defined, unused-ignore]

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            index = self.indexAt(event.pos())
            cell = self._cells.get((index.row(), index.column()))
            QToolTip.showText(event.globalPos(), as_tip(cell.tip if cell else ""), self.viewport())
            return True
        return super().viewportEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        ends = {Qt.Key.Key_Home: 0, Qt.Key.Key_End: len(self.keys) - 1}
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.confirmed.emit()
        elif event.key() in ends:  # Qt's own go to the ends of the row.
            self.setCurrentCell(ends[Qt.Key(event.key())], 0)
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _share_width(self) -> None:
        room_px = self.viewport().width()
        is_narrow = room_px - sum(column.width_px for column in self._columns) < _LEAST_NAME_PX
        shown = [column for column in self._columns if not (is_narrow and column.is_spare)]
        left_px = room_px - sum(column.width_px for column in shown)
        for position, column in enumerate(self._columns):
            self.setColumnHidden(position, column not in shown)
            self.setColumnWidth(position, column.width_px or left_px)

    def _tell_of_selection(self) -> None:
        if selected := self.selectionModel().selectedRows():
            self.picked.emit(self.keys[selected[0].row()])


def _item(cell: Cell, *, is_figure: bool) -> QTableWidgetItem:
    item = QTableWidgetItem(cell.text)
    item.setTextAlignment(_RIGHT if is_figure else _LEFT)
    if is_figure:
        item.setIcon(mark_icon(cell.mark))
    if cell.mark:
        item.setData(Qt.ItemDataRole.AccessibleTextRole, f"{cell.text}, {cell.mark}")
    if cell.tone:
        item.setForeground(QColor(getattr(colors(), cell.tone)))
    if cell.is_bold:
        item.setFont(sized_font(_TEXT_PX, bold=True))
    return item
