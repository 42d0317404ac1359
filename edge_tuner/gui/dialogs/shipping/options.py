"""Asks for the few choices that an export needs."""

from collections.abc import Callable

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QLineEdit, QWidget

from edge_tuner.app.deploying.exports import Export, options_to_ask
from edge_tuner.app.deploying.shipments import why_gateway
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.deploy.description.shipment import ExportOptions
from edge_tuner.gui.widgets.building_blocks import dialog_form, grow_to_fit, label, set_tone
from edge_tuner.kinds.table import check_image
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.window_state import change_state, read_state

_TICK_BOX_PX = 20
_ABOUT_LAN = "They then need an API key. The next steps say how to make it."
_ABOUT_WYOMING = "For a Home Assistant that runs elsewhere. These ports have no key."
_ABOUT_IMAGE = "Name yours, or leave this empty to be told how to build one."


class OptionsDialog(QDialog):
    """`ExportCommands` opens it. Only the image is remembered: opening a port is chosen anew each time."""

    def __init__(
        self, parent: QWidget, export: Export, setup: AnySetup, on_chosen: Callable[[ExportOptions], object]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Export: {export.label}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._export = export
        self._setup = setup
        self._on_chosen = on_chosen
        self.lan = QCheckBox("Let other machines use the OpenAI routes")
        self.lan_wyoming = QCheckBox("Let other machines use the Wyoming ports")
        self.gateway_image = QLineEdit(read_state().gateway_image)
        self.gateway_image.setAccessibleName("The gateway's image")
        self.gateway_image.setFixedHeight(26)
        self.image_note = label(role="small", wrap=True)
        self.problem = label(wrap=True)
        set_tone(self.problem, "bad")
        self._rows = {
            "lan": (self.lan, label(_ABOUT_LAN, "small", wrap=True)),
            "lan_wyoming": (self.lan_wyoming, label(_ABOUT_WYOMING, "small", wrap=True)),
            "gateway_image": (label("The gateway's image"), self.gateway_image, self.image_note),
        }
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Choose a folder…", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self._proceed)
        buttons.rejected.connect(self.reject)
        self._form = dialog_form(self)
        self._form.addRow(label(export.purpose, wrap=True))
        for widgets in (*self._rows.values(), (self.problem, buttons)):
            for widget in widgets:
                self._form.addRow(widget)
        for option in ("lan", "lan_wyoming"):
            self._rows[option][1].setContentsMargins(_TICK_BOX_PX, 0, 0, 6)
        self.setMinimumWidth(560)
        for box in (self.lan, self.lan_wyoming):
            box.toggled.connect(self._show_needed_rows)
        self._show_needed_rows()

    @property
    def _ports(self) -> ExportOptions:
        return ExportOptions(lan=self.lan.isChecked(), lan_wyoming=self.lan_wyoming.isChecked())

    def _show_needed_rows(self) -> None:
        needed = options_to_ask(self._export, self._setup, self._ports)
        for name, widgets in self._rows.items():
            for widget in widgets:
                self._form.setRowVisible(widget, name in needed)
        why = why_gateway(self._setup, self._ports) or "its model is converted on the device"
        self.image_note.setText(f"It needs an image of Edge Tuner, because {why}. {_ABOUT_IMAGE}")
        if self.isVisible():
            grow_to_fit(self)

    def _proceed(self) -> None:
        """A remembered image is left out where it is not shown, since naming one turns the gateway on."""
        options = self._ports
        if "gateway_image" in options_to_ask(self._export, self._setup, options):
            image = self.gateway_image.text().strip()
            try:
                options = replace(options, gateway_image=image and check_image(image))
            except BadInputError as error:
                self.problem.setText(str(error))
                grow_to_fit(self)
                return
            change_state(gateway_image=image)
        self.accept()
        self._on_chosen(options)
