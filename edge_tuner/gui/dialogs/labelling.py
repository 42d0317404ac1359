"""The dialog in which a run is given its name and its note."""

from pathlib import Path

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QPlainTextEdit, QWidget

from edge_tuner.app.runs.housekeeping import label_run
from edge_tuner.gui.widgets.building_blocks import dialog_form, grow_to_fit
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.results.labels import RunLabel
from edge_tuner.schema.errors import EdgeTunerError


class LabelDialog(QDialog):
    """`StoredRuns` opens it. It is accepted only once what was typed has been stored."""

    def __init__(self, parent: QWidget, folder: Path, label: RunLabel) -> None:
        super().__init__(parent)
        self._folder = folder
        self.name = QLineEdit(label.name)
        self.name.setPlaceholderText(folder.name)
        self.name.setFixedHeight(28)
        self.name.selectAll()
        self.note = QPlainTextEdit()
        self.note.setPlainText(label.note)
        self.note.setPlaceholderText("What you changed, or what you saw")
        self.note.setProperty("role", "field")
        self.note.setTabChangesFocus(True)
        self.note.setFixedHeight(110)
        self.notice_area = NoticeArea()
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self._store)
        buttons.rejected.connect(self.reject)
        QShortcut(QKeySequence("Ctrl+Return"), self, self._store)
        form = dialog_form(self)
        form.addRow("Name", self.name)
        form.addRow("Note", self.note)
        form.addRow(self.notice_area)
        form.addRow(buttons)
        self.setWindowTitle("Name and note")
        self.setMinimumWidth(460)

    def _store(self) -> None:
        try:
            label_run(self._folder, name=self.name.text(), note=self.note.toPlainText())
        except EdgeTunerError as error:
            self.notice_area.show_notices([Notice("bad", str(error))])
            grow_to_fit(self)
        else:
            self.accept()
