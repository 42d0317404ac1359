"""Asks where the live session is to be served."""

from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QHBoxLayout, QLineEdit, QSpinBox, QWidget

from edge_tuner.app.deploying.exposure import exposure_of, with_wyoming, wyoming_ports, wyoming_warning
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import (
    button,
    dialog_form,
    grow_to_fit,
    label,
    row,
    set_tip,
    set_tone,
)
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.endpoints import Exposure

_FIRST_WYOMING_PORT = 10300
_ABOUT = (
    "Your own application can then use the engines as one OpenAI-compatible endpoint. "
    "Its requests appear in the charts, and their times and lengths are recorded as a workload."
)


class ServeDialog(QDialog):
    """Asks for the gateway's address and access. The run launcher opens it, and then reads `exposure`."""

    exposure: Exposure  # once it is accepted

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        super().__init__(parent)
        self.setWindowTitle("Serve")
        self._document = document
        settings = document.setup.host.settings
        self.host = QLineEdit(settings.gateway_host)
        self.port = QSpinBox()
        self.key_file = QLineEdit(settings.gateway_key_file)
        self.origins = QLineEdit(" ".join(settings.gateway_origins))
        self.tls_cert_file = QLineEdit(settings.gateway_tls_cert_file)
        self.tls_key_file = QLineEdit(settings.gateway_tls_key_file)
        self._tasks = {name: setup.task for name, setup in document.whole.services.items()}
        self.wyoming = QCheckBox("Also open Wyoming ports, for Home Assistant")
        self.wyoming_host = QLineEdit(Exposure().wyoming_host)  # Any other is typed anew each time.
        self.wyoming_port = QSpinBox()
        self.wyoming_note = label(role="muted", wrap=True)
        fields = {
            "Address": self.host,
            "Port": self.port,
            "API key file": self.key_file,
            "Allowed web pages": self.origins,
            "TLS certificate": self.tls_cert_file,
            "TLS private key": self.tls_key_file,
            "Wyoming address": self.wyoming_host,
            "First Wyoming port": self.wyoming_port,
        }
        for name, field in fields.items():
            field.setAccessibleName(name)
            field.setFixedHeight(26)
        self.port.setRange(0, 65535)
        self.port.setValue(settings.gateway_port)
        self.wyoming_port.setRange(1, 65535)
        self.wyoming_port.setValue(_FIRST_WYOMING_PORT)
        for port in (self.port, self.wyoming_port):
            port.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        for optional in (self.key_file, self.origins, self.tls_cert_file, self.tls_key_file):
            optional.setPlaceholderText("none")
        self.record_text = QCheckBox("Also record the prompts' text")
        self.problem = label(wrap=True)
        set_tone(self.problem, "bad")
        set_tip(self.host, "127.0.0.1 is this machine alone. Any other address needs a key.")
        set_tip(self.port, "If it is taken, a free one is used.")
        set_tip(self.key_file, "A file that holds the key which clients must send.")
        set_tip(self.origins, "Origins such as http://localhost:3000, with spaces between them.")
        set_tip(self.tls_cert_file, "A certificate chain in PEM form. With one, the gateway speaks HTTPS.")
        set_tip(self.tls_key_file, "The certificate's private key, without a passphrase.")
        set_tip(self.record_text, "The text is then stored in the run's folder.")
        set_tip(self.wyoming, "Each speech service gets a port for Home Assistant's Wyoming integration.")
        set_tip(self.wyoming_host, "127.0.0.1 is this machine alone, and 0.0.0.0 is every address.")
        set_tip(self.wyoming_port, "The first speech service gets this port, and the others the next ones.")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Serve", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self._accept_if_valid)
        buttons.rejected.connect(self.reject)
        self._form = form = dialog_form(self)
        form.addRow(label(_ABOUT, "muted", wrap=True))
        form.addRow("Address", self.host)
        form.addRow("Port", self.port)
        form.addRow("API key file", self._with_chooser(self.key_file, "Choose the key's file"))
        form.addRow("Allowed web pages", self.origins)
        form.addRow("TLS certificate", self._with_chooser(self.tls_cert_file, "Choose the certificate"))
        form.addRow("TLS private key", self._with_chooser(self.tls_key_file, "Choose the private key"))
        form.addRow(self.wyoming)
        form.addRow("Wyoming address", self.wyoming_host)
        form.addRow("First Wyoming port", self.wyoming_port)
        for widget in (self.wyoming_note, self.record_text, self.problem, buttons):
            form.addRow(widget)
        self.setMinimumWidth(480)
        form.setRowVisible(self.wyoming, bool(wyoming_ports(self._tasks, 0)))
        for changed in (self.wyoming.toggled, self.wyoming_host.textChanged, self.wyoming_port.valueChanged):
            changed.connect(self._show_wyoming)
        self._show_wyoming()

    def _show_wyoming(self) -> None:
        for widget in (self.wyoming_host, self.wyoming_port, self.wyoming_note):
            self._form.setRowVisible(widget, self.wyoming.isChecked())
        ports = wyoming_ports(self._tasks, self.wyoming_port.value())
        places = (f"{service} is at port {port}." for service, port in ports.items() if service)
        self.wyoming_note.setText(" ".join((*places, wyoming_warning(self.wyoming_host.text()))).strip())
        if self.isVisible():
            grow_to_fit(self)

    def _with_chooser(self, field: QLineEdit, title: str) -> QHBoxLayout:
        def choose() -> None:
            if path := questions.choose_file(self, title):
                field.setText(str(path))

        return row(field, button("Choose…", f"{title}.", choose))

    def _accept_if_valid(self) -> None:
        host = self.host.text()
        port = self.port.value()
        key_file = self.key_file.text().strip()
        stall_s = self._document.project.workload.stall_s
        try:
            self.exposure = exposure_of(
                host,
                port,
                key_file,
                stall_s,
                origins=self.origins.text().replace(",", " ").split(),
                tls_cert_file=self.tls_cert_file.text().strip(),
                tls_key_file=self.tls_key_file.text().strip(),
                record_text=self.record_text.isChecked(),
            )
            if self.wyoming.isChecked():
                self.exposure = with_wyoming(
                    self.exposure, self._tasks, self.wyoming_port.value(), self.wyoming_host.text()
                )
        except BadInputError as error:
            self.problem.setText(str(error))
            grow_to_fit(self)
            return
        self._document.host_state.change_settings(
            gateway_host=host,
            gateway_port=port,
            gateway_key_file=key_file,
            gateway_origins=self.exposure.allowed_origins,
            gateway_tls_cert_file=self.exposure.tls_cert_file,
            gateway_tls_key_file=self.exposure.tls_key_file,
        )
        self.accept()
