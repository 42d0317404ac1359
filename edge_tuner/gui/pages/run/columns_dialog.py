"""Asks which column of a file holds what, and what its times count."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from edge_tuner.gui.widgets.building_blocks import dialog_form, label
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.schema.project.project import TUNABLES

_FIELDS = {
    "time": "Arrival time",
    "input_tokens": "Prompt length",
    "prompt": "or the prompt's text",
    "output_tokens": "Reply length",
    "conversation": "Conversation",
    "delay": "Think time",
}


class ColumnsDialog(QDialog):
    """Without `names`, the columns are known already, and it asks only for the unit."""

    def __init__(self, parent: QWidget, names: list[str]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose columns" if names else "Choose the unit")
        choices = {"": "none", **{name.replace(",", " "): name for name in names}}
        asked = _FIELDS if names else {}
        self.fields = {field: ChoiceEditor(choices, lambda _: self._check()) for field in asked}
        units = TUNABLES["time_unit"].choices
        self.time_unit = ChoiceEditor(
            units if names else {**units, "auto": "Choose…"}, lambda _: self._check()
        )
        self._buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        self._buttons.accepted.connect(self.accept)
        self._buttons.rejected.connect(self.reject)
        form = dialog_form(self)
        if not names:
            form.addRow(label("What do the file's times count?"))
        names_shown = *asked.values(), TUNABLES["time_unit"].label
        for name, editor in zip(names_shown, (*self.fields.values(), self.time_unit), strict=True):
            editor.setAccessibleName(name)
            editor.setMinimumSize(180, 26)
            form.addRow(name, editor)
        form.addRow(self._buttons)
        self._check()

    def settings(self) -> dict[str, str]:
        unit = {"time_unit": self.time_unit.currentData()}
        pairs = (f"{field}={name}" for field, editor in self.fields.items() if (name := editor.currentData()))
        return {"columns": ", ".join(pairs), **unit} if self.fields else unit

    def _check(self) -> None:
        if self.fields:
            is_answered = any(self.fields[field].currentData() for field in ("input_tokens", "prompt"))
            question = "Choose the column of the prompts, or that of their lengths."
        else:
            is_answered = self.time_unit.currentData() != "auto"
            question = "Choose the unit of the times."
        enable_unless(
            self._buttons.button(QDialogButtonBox.StandardButton.Ok), "" if is_answered else question
        )
