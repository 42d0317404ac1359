"""What a check of devices needs: the export, the devices and their key."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QBoxLayout, QLineEdit, QPlainTextEdit

from edge_tuner.app.deploying.addresses import parse_devices
from edge_tuner.app.deploying.verifying import read_standard
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import GAP, Card, button, label, row, set_tip
from edge_tuner.gui.widgets.clamped_label import ClampedLabel
from edge_tuner.results.verifying.standard import Standard
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import count_of
from edge_tuner.storage.window_state import change_state, read_state

_WIDTH = 290
_READING = "reading"
_NO_FOLDER = "Choose the folder of the export that the devices run."
_NO_DEVICES = "Type or paste the devices' addresses, one a line."


class CheckForm(Card):
    """The left of `CheckDialog`. It reads the folder as it is typed, and contacts no device."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__("Export")
        self.standard: Standard | None = None
        self.endpoints: list[str] = []
        self._background = Background(self)
        state = read_state()
        self.folder = QLineEdit()
        self.about = ClampedLabel(8)
        self.devices = QPlainTextEdit(state.devices_to_check)
        self.count = ClampedLabel(3)
        self.key_file = QLineEdit(state.devices_key_file)
        self._describe_fields()
        self._lay_out()
        self.folder.textChanged.connect(self._read_folder)
        self.devices.textChanged.connect(self._read_devices)
        self._read_devices()

    @property
    def why_incomplete(self) -> str:
        if not self.standard:
            return self.about.whole_text
        return "" if self.endpoints else self.count.whole_text

    @property
    def key_path(self) -> str:
        return _typed_path(self.key_file)

    def show_standard(self, standard: Standard) -> None:
        self._show_folder(standard, standard.description)

    def show_remembered_folder(self) -> None:
        """Shows the folder that was last exported or checked. It is read again, since it may have changed."""
        self.folder.setText(read_state().folder_to_check or self.folder.text())
        self._read_folder()

    def focus_first_gap(self) -> None:
        (self.devices if self.folder.text() else self.folder).setFocus()

    def remember(self) -> None:
        change_state(
            folder_to_check=self.folder.text(),
            devices_to_check=self.devices.toPlainText(),
            devices_key_file=self.key_file.text(),
        )

    def _describe_fields(self) -> None:
        self.folder.setAccessibleName("The export's folder")
        self.devices.setAccessibleName("Devices")
        self.devices.setProperty("role", "field")
        self.devices.setTabChangesFocus(True)
        self.devices.setPlaceholderText("kitchen.local\n192.168.1.21:8000\nhttps://hall.local:8443")
        self.key_file.setAccessibleName("API key file")
        self.key_file.setPlaceholderText("none")
        set_tip(self.folder, "A deployment folder, or an export for Compose, Ansible or Kubernetes.")
        set_tip(self.devices, "A host, a host and its port, or a URL. A # begins a comment.")
        set_tip(self.key_file, "A file that holds the key which the devices ask for.")

    def _lay_out(self) -> None:
        choose_folder = partial(questions.choose_folder, self, "Choose the export's folder")
        choose_key = partial(questions.choose_file, self, "Choose the key's file")
        self.setFixedWidth(_WIDTH)
        self.body.addLayout(_with_chooser(self.folder, choose_folder))
        self.add(self.about, label("Devices", "title"), self.devices, self.count)
        self.add(label("API key file", "title"))
        self.body.addLayout(_with_chooser(self.key_file, choose_key))
        self.body.insertSpacing(self.body.indexOf(self.about) + 1, GAP // 2)

    def _read_folder(self) -> None:
        typed = _typed_path(self.folder)
        self._background.cancel(_READING)
        self._show_folder(None, "Reading the folder…" if typed else _NO_FOLDER)
        if typed:
            self._background.start(
                _READING,
                partial(read_standard, Path(typed)),
                self.show_standard,
                lambda problem: self._show_folder(None, problem, "bad"),
            )

    def _show_folder(self, standard: Standard | None, text: str, tone: str = "") -> None:
        self.standard = standard
        self.about.show_text(text, tone)
        self.changed.emit()

    def _read_devices(self) -> None:
        try:
            self.endpoints = parse_devices(self.devices.toPlainText())
        except BadInputError as error:
            self.endpoints = []
            self.count.show_text(str(error), "bad")
        else:
            self.count.show_text(count_of(len(self.endpoints), "device") if self.endpoints else _NO_DEVICES)
        self.changed.emit()


def _typed_path(field: QLineEdit) -> str:
    return os.path.expanduser(field.text().strip())  # noqa: PTH111 (pathlib may raise)


def _with_chooser(field: QLineEdit, choose: Callable[[], Path | None]) -> QBoxLayout:
    def fill() -> None:
        if path := choose():
            field.setText(str(path))

    field.setFixedHeight(26)
    chooser = button("Choose…", "", fill)
    chooser.setAccessibleName(f"Choose: {field.accessibleName()}")
    chooser.setAutoDefault(False)
    return row(field, chooser)
