"""The requests of one model, newest first, with the selected one's timeline."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTableView, QWidget

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.gui.pages.run.records_model import RecordsModel
from edge_tuner.gui.pages.run.timeline import Timeline
from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import column
from edge_tuner.gui.widgets.tables import style_table
from edge_tuner.results.summaries.word_errors import word_errors
from edge_tuner.schema.plan.model import SPEAK, TRANSCRIBE
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.units import format_ms

_COLUMNS = {"#": 70, "Engine": 85, "Tokens in / out": 125, "Queued": 85, "TTFB": 85, "Total": 85, "State": 0}
# The headings that a task words otherwise.
_HEADINGS = {
    SPEAK: {"Tokens in / out": "Audio", "TTFB": "First audio"},
    TRANSCRIBE: {"Tokens in / out": "Word errors", "TTFB": "First text"},
}
_ROW_HEIGHT = 23
_ENGINE_COLUMN = 1
_STATE_COLUMN = 6


def _size(record: RequestRecord, task: str) -> str:
    if task == SPEAK:
        return f"{record.audio_s:.1f} s" if record.audio_s else "–"
    if task == TRANSCRIBE:
        return (
            "{:,} of {:,}".format(*word_errors(record.reference, record.transcript))
            if _is_scored(record)
            else "–"
        )
    output = record.output_tokens if record.ended_s is not None else record.asked_tokens
    return f"{record.input_tokens:,} / {output:,}"


def _is_scored(record: RequestRecord) -> bool:
    return bool(record.reference) and record.state == "completed"


class RequestsModel(RecordsModel):
    def headings(self, live: LiveRun) -> tuple[str, ...]:
        return tuple(_HEADINGS.get(live.about.task, {}).get(usual, usual) for usual in _COLUMNS)

    def cells(self, live: LiveRun, record: RequestRecord) -> tuple[str, ...]:
        state = f"{record.state}, prompt cut" if record.prompt_cut else record.state
        return (
            self.number_of(record),
            "–" if record.engine is None else f"engine {record.engine}",
            _size(record, live.about.task),
            *map(format_ms, (record.queued_ms, record.ttfb_ms, record.e2e_ms)),
            f"{state}: {record.error}" if record.error else state,
        )

    def tip(self, record: RequestRecord) -> str:
        return f"Said: {record.reference}\nHeard: {record.transcript}" if _is_scored(record) else record.error

    def color(self, live: LiveRun, record: RequestRecord, position: int) -> QColor | None:
        if position == _ENGINE_COLUMN and record.engine is not None:
            return colors().engine_text(record.engine)
        return QColor(colors().bad) if position == _STATE_COLUMN and record.error else None


class RequestsView(QWidget):
    """The first tab of a run of one model, or of one service."""

    selected = Signal(object)  # a request's id, or None

    def __init__(self) -> None:
        super().__init__()
        self.timeline = Timeline()
        self.table = QTableView()
        self.model = RequestsModel(self.table)
        self.table.setModel(self.model)
        self.table.setWordWrap(False)
        self.table.selectionModel().selectionChanged.connect(self._note_selection)
        style_table(self.table, "Requests")
        self.table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.model.modelReset.connect(self._set_widths)
        self.setLayout(column(self.timeline, self.table, spacing=4))

    @property
    def chosen(self) -> RequestRecord | None:
        rows = self.table.selectionModel().selectedRows()
        return self.model.record_at(rows[0].row()) if rows else None

    def show_run(self, live: LiveRun | None) -> None:
        self.model.show_run(live)
        self.table.viewport().update()
        self.timeline.show_request(self.chosen, self.model.now_s)

    def select(self, request_id: int) -> None:
        self.table.selectRow(self.model.place_of(request_id))

    def _set_widths(self) -> None:
        for position, width in enumerate(_COLUMNS.values()):
            if width:
                self.table.setColumnWidth(position, width)

    def _note_selection(self) -> None:
        chosen = self.chosen
        self.timeline.show_request(chosen, self.model.now_s)
        self.selected.emit(chosen.id if chosen else None)
        # The table can scroll only once the timeline has taken its room.
        QTimer.singleShot(0, self, lambda: self.table.scrollTo(self.table.currentIndex()))
