"""The dialog that lists the files that a far machine was sent, and deletes them."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import button, column, label, row
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeAction, NoticeArea
from edge_tuner.gui.widgets.tables import TextTable
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.messages import SentCopy
from edge_tuner.schema.units import format_bytes


class SentFilesDialog(QDialog):
    """The model menu opens it. `on_deleted` is called after each deletion, which the project may feel."""

    def __init__(self, parent: QWidget, machine: Machine, on_deleted: Callable[[], object]) -> None:
        super().__init__(parent)
        self._machine = machine
        self._on_deleted = on_deleted
        self._background = Background(self)
        self._copies: list[SentCopy] = []
        self.summary = label("Reading…", "muted", wrap=True)
        self.table = TextTable("Sent files")
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.itemSelectionChanged.connect(self._refresh_button)
        self.notice_area = NoticeArea()
        self.delete = button("Delete", f"Delete the selected copy from {machine.label}.", self._delete)
        self.delete.setAutoDefault(False)
        close = button("Close", "Close this list.", self.accept)
        layout = column(self.summary, self.table, self.notice_area, row(self.delete, None, close))
        layout.setContentsMargins(18, 16, 18, 14)
        self.setLayout(layout)
        self.setWindowTitle(f"Files sent to {machine.label}")
        self.resize(680, 360)
        self.finished.connect(self.deleteLater)
        self._refresh_button()
        self._read()

    def _read(self) -> None:
        self._background.start("list", self._machine.files.sent, self._show, self._show_problem)

    def _show(self, copies: list[SentCopy]) -> None:
        self._copies = copies
        self.table.clearSelection()
        rows = [(copy.title, copy.size_in_words, copy.source) for copy in copies]
        self.table.show_rows(("Name", "Size", "Sent from"), rows)
        size = format_bytes(sum(copy.arrived_bytes for copy in copies))
        self.summary.setText(
            f"These copies come to {size}. Deleting one leaves its original as it is."
            if copies
            else "There are none. A model or a workload of this computer is sent when a run needs it."
        )
        self.notice_area.show_notices([])

    def _show_problem(self, problem: str) -> None:
        self.notice_area.show_notices([Notice("bad", problem, [NoticeAction("Read again", self._read)])])

    def _refresh_button(self) -> None:
        enable_unless(self.delete, "" if self.table.selectedItems() else "Select the copy to delete.")

    def _delete(self) -> None:
        copy = self._copies[self.table.selectedItems()[0].row()]
        if questions.ask(self, f"Delete {copy.title} from {self._machine.label}?", "Delete"):
            work = partial(self._machine.files.delete_sent, copy.source)
            self._background.start(copy.source, work, self._note_deletion, self._show_problem)

    def _note_deletion(self, _result: None) -> None:
        self._read()
        self._on_deleted()
