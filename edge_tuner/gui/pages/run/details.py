"""The requests, newest first, and the engines' logs."""

from itertools import islice

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QButtonGroup, QPlainTextEdit, QStackedWidget, QTableView

from edge_tuner.app.live import LOG_LINES_KEPT, LiveRun
from edge_tuner.gui.theme import code_font, colors
from edge_tuner.gui.widgets.basics import Card, as_tip, button, row
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.tables import make_plain
from edge_tuner.schema.records import RequestRecord
from edge_tuner.schema.units import format_ms

_COLUMNS = {"#": 70, "Engine": 85, "Tokens in / out": 125, "Queued": 85, "TTFB": 85, "Total": 85, "State": 0}
_ENGINE, _STATE = 1, 6
_ROOT = QModelIndex()
_Index = QModelIndex | QPersistentModelIndex


def _cells(record: RequestRecord) -> tuple[str, ...]:
    output = record.output_tokens if record.ended_s is not None else record.asked_tokens
    return (
        "warm-up" if record.warmup else f"{record.id + 1:,}",
        "–" if record.engine is None else f"engine {record.engine}",
        f"{record.input_tokens:,} / {output:,}",
        *map(format_ms, (record.queued_ms, record.ttfb_ms, record.e2e_ms)),
        f"{record.state}: {record.error}" if record.error else record.state,
    )


class RequestsModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self._live: LiveRun | None = None
        self._ids: list[int] = []

    def show_run(self, live: LiveRun | None) -> None:
        if live is not self._live:
            self.beginResetModel()
            self._live, self._ids = live, []
            self.endResetModel()
        if live and (added := len(live.records) - len(self._ids)):
            self.beginInsertRows(_ROOT, 0, added - 1)
            self._ids += reversed(list(islice(reversed(live.records), added)))
            self.endInsertRows()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self._ids)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> object:
        wanted = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return list(_COLUMNS)[section] if wanted else None

    def data(self, index: _Index, role: int = 0) -> object:
        if self._live is None or role not in _ROLES:
            return None
        record = self._live.records[self._ids[-1 - index.row()]]
        if role == _DISPLAY:
            return _cells(record)[index.column()]
        if role == _TIP:
            return as_tip(record.error)
        if index.column() == _ENGINE and record.engine is not None:
            return colors().engine(record.engine)
        return QColor(colors().bad) if index.column() == _STATE and record.error else None


# Looked up once: the view asks for every role of every cell at each redraw.
_ROLES = _DISPLAY, _TIP, _ = (
    Qt.ItemDataRole.DisplayRole.value,
    Qt.ItemDataRole.ToolTipRole.value,
    Qt.ItemDataRole.ForegroundRole.value,
)


class Details(Card):
    def __init__(self) -> None:
        super().__init__()
        self.table, self.log, self._stack = QTableView(), QPlainTextEdit(), QStackedWidget()
        self.requests = RequestsModel(self.table)
        self.table.setModel(self.requests)
        self.table.setWordWrap(False)
        make_plain(self.table, "Requests")
        for position, width in enumerate(_COLUMNS.values()):
            self.table.setColumnWidth(position, width)
        self.log.setReadOnly(True)
        self.log.setFont(code_font())
        self.log.setMaximumBlockCount(LOG_LINES_KEPT)
        self.log.setAccessibleName("Engine log")
        self.log.setPlaceholderText("An engine's log appears here as it starts.")
        self.engine = ChoiceEditor({}, lambda _: self._reload_log(), "quiet")
        self.engine.setAccessibleName("Engine shown")
        self._live: LiveRun | None = None
        self._lines_shown = 0
        self._tabs = QButtonGroup(self)
        tabs = [
            button("Requests", "Every request of the run, newest first.", self.show_requests, "quiet"),
            button("Engine logs", "What each engine has printed.", self.show_log, "quiet"),
        ]
        for tab, view in zip(tabs, (self.table, self.log), strict=True):
            tab.setCheckable(True)
            self._tabs.addButton(tab, self._stack.addWidget(view))
        self.body.addLayout(row(*tabs, None, self.engine))
        self.body.setContentsMargins(12, 8, 12, 8)
        self.add(self._stack)
        self.setMinimumHeight(96)
        self.show_requests()

    def show_requests(self) -> None:
        self._show_tab(0)

    def show_log(self, engine: int | None = None) -> None:
        self._show_tab(1)
        if engine is not None:
            self.engine.setCurrentIndex(engine)

    def show_run(self, live: LiveRun | None) -> None:
        self.requests.show_run(live)
        self.table.viewport().update()
        if live is not self._live:
            self._live = live
            self.engine.offer(
                {str(index): f"Engine {index}" for index in range(live.session.size if live else 0)}
            )
            self._reload_log()
        self._extend_log()

    def _show_tab(self, position: int) -> None:
        self._tabs.button(position).setChecked(True)
        self._stack.setCurrentIndex(position)
        self.engine.setVisible(position == 1)

    def _reload_log(self) -> None:
        self.log.clear()
        self._lines_shown = 0
        self._extend_log()

    def _extend_log(self) -> None:
        if live := self._live:
            unseen = list(islice(reversed(live.log), live.log_lines_seen - self._lines_shown))
            self._lines_shown = live.log_lines_seen
            if lines := [line.text for line in reversed(unseen) if line.engine == self.engine.currentIndex()]:
                self.log.appendPlainText("\n".join(lines))
