"""The dialog that takes a machine's address, and stays until the project is on that machine."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QProgressBar, QWidget

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.machines.pool import allow_host, connected_machines, disconnect, machine_for
from edge_tuner.app.project.sources import Host
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import button, column, grow_to_fit, label, row, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.config_hosts import config_hosts
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import SSH
from edge_tuner.storage.machines import known_addresses

_TOPIC = "connecting"
_ABOUT = (
    "Name a device, and every page will work on it. It needs only an SSH server and Python 3.10 or newer. "
    "Your own SSH config, keys and agent are used, and nothing is installed until you agree."
)


def open_connect_dialog(parent: QWidget, document: ProjectDocument) -> None:
    ConnectDialog(parent.window(), document).open()


class ConnectDialog(QDialog):
    """Connects to the address that is typed, and says why if that fails.

    `open_connect_dialog` makes it. Passwords and the offer to install come in dialogs of their own.
    """

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        super().__init__(parent)
        self.setWindowTitle("Connect over SSH")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._document = document
        self._background = Background(self)
        self._connecting_to = ""
        self.address = QComboBox()
        self.notice_area = NoticeArea()
        self.status = label(role="muted", wrap=True)
        self._bar = QProgressBar()
        self.proceed = button("Connect", "Log in, and put the project on it.", self._connect, "primary")
        self.cancel = button("Cancel", "", self.reject, "large")
        self._lay_out()
        self.address.editTextChanged.connect(self._refresh)
        self._background.start("hosts", _hosts_to_offer, self._offer, self._show_failure)
        self._refresh()

    def reject(self) -> None:
        """Closes the dialog. While it is connecting, it gives that up and stays for another try."""
        if not self._connecting_to:
            super().reject()
            return
        self._background.cancel(_TOPIC)
        if all(machine.address != self._connecting_to for machine in connected_machines()):
            disconnect(self._connecting_to)
        self._end_attempt()

    def _lay_out(self) -> None:
        self.address.setEditable(True)
        self.address.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.address.setCompleter(None)  # type: ignore[arg-type]  # or "pi" would be completed to "pi4"
        self.address.setAccessibleName("Address")
        self.address.setMinimumHeight(30)
        if line := self.address.lineEdit():
            line.setPlaceholderText("user@jetson.local")
        set_tip(self.address, "[USER@]HOST[:PORT], or a host of your SSH config.")
        self._bar.setRange(0, 0)
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self.cancel.setAutoDefault(False)
        self.proceed.setDefault(True)
        layout = column(
            label(_ABOUT, "muted", wrap=True),
            self.address,
            self.notice_area,
            None,
            column(self.status, self._bar, spacing=6),
            row(None, self.cancel, self.proceed),
        )
        layout.setContentsMargins(18, 16, 18, 16)
        self.setLayout(layout)
        self.resize(540, 230)

    def _offer(self, hosts: list[str]) -> None:
        typed = self.address.currentText()
        self.address.addItems(hosts)
        self.address.setCurrentIndex(-1)
        self.address.setEditText(typed)

    def _connect(self) -> None:
        try:
            address = Address.parse(self.address.currentText().strip())
        except BadInputError as error:
            self._show_failure(str(error))
            return
        self._connecting_to = str(address)
        self.notice_area.show_notices([])
        self.status.setText(f"Connecting to {address.host}…")
        self._refresh()
        known = self._document.host_state.newest(str(address))
        self._background.start(
            _TOPIC, partial(_connected, str(address), known), self._take, self._show_failure
        )

    def _take(self, host: Host) -> None:
        self.accept()
        self._document.mover.move_to(f"from {host.machine.label}", host.machine.address, host)

    def _show_failure(self, problem: str) -> None:
        self.notice_area.show_notices([Notice("bad", problem)])
        self._end_attempt()
        grow_to_fit(self)

    def _end_attempt(self) -> None:
        self._connecting_to = ""
        self.status.clear()
        self._refresh()
        self.address.setFocus()

    def _refresh(self) -> None:
        is_connecting = bool(self._connecting_to)
        self._bar.setVisible(is_connecting)
        waiting = "Wait for this attempt to end, or cancel it." if is_connecting else ""
        has_address = bool(self.address.currentText().strip())
        enable_unless(self.address, waiting)
        enable_unless(self.proceed, waiting or ("" if has_address else "Type the device's address first."))


def _hosts_to_offer() -> list[str]:
    used = (address.removeprefix(SSH) for address in known_addresses())
    return list(dict.fromkeys((*used, *config_hosts())))


def _connected(address: str, known: Host | None) -> Host:
    allow_host(address)  # Typing it is the consent.
    machine_for(address)
    return host_for(address, known, allow_off=False)
