"""The table of `edge-tuner verify`, with the reasons of the selected device under it."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QPlainTextEdit

from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import Card, label
from edge_tuner.gui.widgets.tables import TextTable
from edge_tuner.results.verifying.standard import Standard
from edge_tuner.results.verifying.verdict import DeviceVerdict
from edge_tuner.results.verifying.wording import FAILED, PASSED, in_order, table_header, table_row

_REDRAW_MS = 100
_CHECKING = "checking…"
_UNCHECKED = "not checked"
_INTRODUCTION_MARGIN = 140
_INTRODUCTION = (
    "Check replays the export's own workload against all the devices at once. It holds each to the project's "
    "targets and to the run that was measured. The devices that fall short come first, with the likely cause."
)


class VerdictsCard(Card):
    """The right of `CheckDialog`. The selection stays on the first row until the user moves it."""

    def __init__(self) -> None:
        super().__init__()
        self.judged: dict[str, DeviceVerdict] = {}
        self.listed: list[str] = []  # the endpoint of each row
        self._standard: Standard | None = None
        self._endpoints: Sequence[str] = ()
        self._without_verdict = _CHECKING
        self._selected = ""
        self.table = TextTable("Devices", giving_way=(0, -1))  # the address and the cause
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # Addresses differ at either end.
        self._redraw = QTimer(self)  # Devices that began together end together, and are drawn at once.
        self._redraw.setSingleShot(True)
        self._redraw.setInterval(_REDRAW_MS)
        self._redraw.timeout.connect(self._fill)
        self.table.itemSelectionChanged.connect(self._note_selection)
        self.details = QPlainTextEdit()
        self.details.setAccessibleName("The selected device's reasons")
        self.details.setProperty("role", "boxed")
        self.details.setReadOnly(True)
        self.details.setFixedHeight(170)
        self.body.setSpacing(8)
        self._introduction = label(_INTRODUCTION, "muted", wrap=True)
        self._introduction.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._introduction.setMargin(_INTRODUCTION_MARGIN)
        self.add(self._introduction, self.table, self.details)
        self.table.hide()
        self.details.hide()

    def begin(self, standard: Standard, endpoints: Sequence[str]) -> None:
        self.judged = {}
        self._standard = standard
        self._endpoints = endpoints
        self._without_verdict = _CHECKING
        self._selected = ""
        self._introduction.hide()
        self.table.show()
        self.details.show()
        self._fill()

    def add_verdict(self, verdict: DeviceVerdict) -> None:
        self.judged[verdict.endpoint] = verdict
        if not self._redraw.isActive():
            self._redraw.start()

    def end(self) -> None:
        self._without_verdict = _UNCHECKED
        self._fill()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange:
            self._fill()

    def _fill(self) -> None:
        if not (standard := self._standard):
            return
        verdicts = in_order(self.judged[name] for name in self._endpoints if name in self.judged)
        waiting = [name for name in self._endpoints if name not in self.judged]
        header = table_header(standard)
        rows = [table_row(standard, verdict) for verdict in verdicts]
        rows += ((name, self._without_verdict, *[""] * (len(header) - 2)) for name in waiting)
        # The usual scheme would take the room of the host, which is what tells devices apart.
        rows = [(address.removeprefix("http://"), *cells) for address, *cells in rows]
        self.listed = [*(verdict.endpoint for verdict in verdicts), *waiting]
        theme = colors()
        shades = {PASSED: theme.good, FAILED: theme.bad, self._without_verdict: theme.muted}
        bar = self.table.verticalScrollBar()
        scrolled = bar.value()
        with QSignalBlocker(self.table):
            self.table.show_rows(header, rows, shades)
            self.table.setCurrentCell(self.listed.index(self._selected) if self._selected else 0, 0)
        bar.setValue(scrolled)
        self._show_details()

    def _note_selection(self) -> None:
        if selected := self.table.selectionModel().selectedRows():
            self._selected = self.listed[selected[0].row()]
            self._show_details()

    def _show_details(self) -> None:
        endpoint = self._selected or self.listed[0]
        lines = [f"{endpoint}: {self._without_verdict}"]
        if verdict := self.judged.get(endpoint):
            lines = [f"{endpoint}: {PASSED if verdict.passed else FAILED}"]
            lines += (f"• {reason}" for reason in verdict.reasons)
            lines += (f"Note: {note}" for note in verdict.notes)
        if (text := "\n".join(lines)) != self.details.toPlainText():
            self.details.setPlainText(text)
