"""Asks where the live session is to be served."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QHBoxLayout, QLineEdit, QSpinBox, QWidget

from edge_tuner.app.deploying.exposure import (
    exposure_of,
    is_usually_forwarded,
    remember_exposure,
    with_wyoming,
    wyoming_ports,
    wyoming_warning,
)
from edge_tuner.app.project.sources import Host
from edge_tuner.gui.dialogs.browsing.choosing import choose_file_on
from edge_tuner.gui.state.background import Background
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
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.run.endpoints import Exposure

_FIRST_WYOMING_PORT = 10300
_CHECKING = "checking"
_ON_FAR_MACHINE = (
    "The gateway runs on {machine}, so its addresses and its TLS files are those of {machine}. "
    "The API key's file is on this computer."
)
_ABOUT = (
    "Your own application can then use the engines as one OpenAI-compatible endpoint. "
    "Its requests appear in the charts, and their times and lengths are recorded as a workload."
)


class ServeDialog(QDialog):
    """Asks for the gateway's address and access. The run launcher opens it, and then reads `exposure`."""

    exposure: Exposure  # once it is accepted

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        super().__init__(parent)
        self._document = document
        self._machine = machine = document.setup.host.machine
        self._background = Background(self)
        self._forward_was_chosen = False
        self.setWindowTitle("Serve" if machine.is_local else f"Serve on {machine.label}")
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
        self.forward = QCheckBox("Forward to this computer")
        self.record_text = QCheckBox("Also record the prompts' text")
        self.problem = label(wrap=True)
        self.port.setRange(0, 65535)
        self.port.setValue(settings.gateway_port)
        self.wyoming_port.setRange(1, 65535)
        self.wyoming_port.setValue(_FIRST_WYOMING_PORT)
        self._describe_fields()
        self._lay_out()
        for changed in (self.wyoming.toggled, self.wyoming_host.textChanged, self.wyoming_port.valueChanged):
            changed.connect(self._show_wyoming)
        self.host.textChanged.connect(self._follow_address)
        self.forward.clicked.connect(self._note_chosen_forward)
        self._show_wyoming()
        self._follow_address()

    def _describe_fields(self) -> None:
        where = self._machine.label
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
        for port in (self.port, self.wyoming_port):
            port.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        for optional in (self.key_file, self.origins, self.tls_cert_file, self.tls_key_file):
            optional.setPlaceholderText("none")
        set_tone(self.problem, "bad")
        set_tip(self.host, f"127.0.0.1 is {where} alone. Any other address needs a key.")
        set_tip(self.port, "If it is taken, a free one is used.")
        set_tip(self.key_file, "A file that holds the key which clients must send.")
        set_tip(self.origins, "Origins such as http://localhost:3000, with spaces between them.")
        set_tip(self.tls_cert_file, "A certificate chain in PEM form. With one, the gateway speaks HTTPS.")
        set_tip(self.tls_key_file, "The certificate's private key, without a passphrase.")
        set_tip(self.record_text, "The text is then stored in the run's folder.")
        set_tip(self.wyoming, "Each speech service gets a port for Home Assistant's Wyoming integration.")
        set_tip(self.wyoming_host, f"127.0.0.1 is {where} alone, and 0.0.0.0 is every address.")
        set_tip(self.wyoming_port, "The first speech service gets this port, and the others the next ones.")
        set_tip(
            self.forward, "Opens the same ports on this computer's 127.0.0.1, through the SSH connection."
        )

    def _lay_out(self) -> None:
        machine = self._machine
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Serve", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self._check)
        buttons.rejected.connect(self.reject)
        self._form = form = dialog_form(self)
        form.addRow(label(_ABOUT, "muted", wrap=True))
        if not machine.is_local:
            form.addRow(label(_ON_FAR_MACHINE.format(machine=machine.label), "muted", wrap=True))
        form.addRow("Address", self.host)
        form.addRow("Port", self.port)
        form.addRow("", self.forward)
        form.addRow("API key file", self._with_chooser(self.key_file, LOCAL, "Choose the key's file"))
        form.addRow("Allowed web pages", self.origins)
        form.addRow(
            "TLS certificate", self._with_chooser(self.tls_cert_file, machine, "Choose the certificate")
        )
        form.addRow(
            "TLS private key", self._with_chooser(self.tls_key_file, machine, "Choose the private key")
        )
        form.addRow(self.wyoming)
        form.addRow("Wyoming address", self.wyoming_host)
        form.addRow("First Wyoming port", self.wyoming_port)
        for widget in (self.wyoming_note, self.record_text, self.problem, buttons):
            form.addRow(widget)
        self.setMinimumWidth(480)
        form.setRowVisible(self.wyoming, bool(wyoming_ports(self._tasks, 0)))
        form.setRowVisible(self.forward, not machine.is_local)

    def _show_wyoming(self) -> None:
        for widget in (self.wyoming_host, self.wyoming_port, self.wyoming_note):
            self._form.setRowVisible(widget, self.wyoming.isChecked())
        ports = wyoming_ports(self._tasks, self.wyoming_port.value())
        places = (f"{service} is at port {port}." for service, port in ports.items() if service)
        self.wyoming_note.setText(" ".join((*places, wyoming_warning(self.wyoming_host.text()))).strip())
        if self.isVisible():
            grow_to_fit(self)

    def _with_chooser(self, field: QLineEdit, machine: Machine, title: str) -> QHBoxLayout:
        """In a project for a far machine, an empty field says which machine its file is on."""

        def choose() -> None:
            if path := choose_file_on(self, machine, title):
                field.setText(path)

        if not self._machine.is_local:
            field.setPlaceholderText(f"a file on {'this computer' if machine.is_local else machine.label}")
        return row(field, button("Choose…", f"{title}.", choose))

    def _follow_address(self) -> None:
        if not self._forward_was_chosen:
            self.forward.setChecked(is_usually_forwarded(self.host.text()))

    def _note_chosen_forward(self) -> None:
        self._forward_was_chosen = True

    def _check(self) -> None:
        """Has the choices checked and kept, in the background, since that may ask the machine."""
        host = self._document.setup.host
        key_file = self.key_file.text().strip()
        make_exposure = partial(
            exposure_of,
            self.host.text(),
            self.port.value(),
            key_file,
            self._document.project.workload.stall_s,
            origins=self.origins.text().replace(",", " ").split(),
            tls_cert_file=self.tls_cert_file.text().strip(),
            tls_key_file=self.tls_key_file.text().strip(),
            record_text=self.record_text.isChecked(),
            machine=self._machine,
            forward=self.forward.isChecked(),
        )
        wants_wyoming = self.wyoming.isChecked()
        wyoming = self.wyoming_port.value(), self.wyoming_host.text()

        def work() -> tuple[Exposure, Host]:
            exposure = make_exposure()
            if wants_wyoming:
                exposure = with_wyoming(exposure, self._tasks, *wyoming)
            return exposure, remember_exposure(host, exposure, key_file)

        self._background.start(_CHECKING, work, self._accept_checked, self._show_problem)

    def _accept_checked(self, checked: tuple[Exposure, Host]) -> None:
        self.exposure, host = checked
        if self.isVisible() and self._document.attempt(lambda: self._document.replace_host(host)):
            self.accept()

    def _show_problem(self, problem: str) -> None:
        self.problem.setText(problem)
        grow_to_fit(self)
