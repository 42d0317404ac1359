"""The live sensors of the project's machine."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent

from edge_tuner.app.device.facts import sensor_facts
from edge_tuner.gui.dialogs.connecting.address import open_connect_dialog
from edge_tuner.gui.pages.device.facts import FactsCard
from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import button, label
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.plan.device import Reading

_EVERY_MS = 1000
_TOPIC = "sensors"
_NO_VALUES = [(name, "–") for name, _ in sensor_facts(Reading())]


class SensorsCard(FactsCard):
    """Reads the sensors once a second while it is shown. The Device page makes it.

    During a job it shows the job's own samples, so that the machine under test gets no extra work.
    """

    def __init__(self, context: PageContext) -> None:
        super().__init__("Sensors")
        self._document = context.document
        self._runner = context.runner
        self._link = context.link
        self._background = Background(self)
        self._machine: Machine | None = None  # whose reading is shown
        self.note = label(role="small", wrap=True)
        self.connect_button = button(
            "Connect over SSH…",
            "Work on a real device from this window.",
            lambda: open_connect_dialog(self, self._document),
        )
        for widget in (self.note, self.connect_button):
            self.body.insertWidget(self.body.count() - 1, widget)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._read)
        self.refresh()

    def refresh(self) -> None:
        """Forgets the reading of a machine that is no longer the project's."""
        setup = self._document.setup
        machine = None if setup.resolved.other_device else setup.host.machine
        self.connect_button.setVisible(not machine)
        if not machine:
            self._background.cancel(_TOPIC)
            self._show(None, "A profile has no sensors. Connect to the device to see them.")
            self.show_facts([])
        elif machine is not self._machine:
            self._background.cancel(_TOPIC)
            self._show(None)
        self._machine = machine

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()
        self._read()
        self._timer.start(_EVERY_MS)

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def _read(self) -> None:
        machine = self._machine
        runner = self._runner
        if not machine:
            return
        if not self._link.is_up:
            self._show(None, f"There is no link to {machine.label}.")
        elif runner.machine is machine and runner.running:
            self._show(runner.live.latest_sensors() if runner.live else None, "As the run samples them.")
        elif runner.machine is machine and runner.found:
            self._show(None, "Not read while another client's job is measuring.")
        elif not self._background.busy(_TOPIC):
            self._background.start(
                _TOPIC, machine.hardware.read_sensors, self._show, lambda problem: self._show(None, problem)
            )

    def _show(self, reading: Reading | None, note: str = "") -> None:
        self.show_facts(sensor_facts(reading) if reading else _NO_VALUES)
        self.note.setText(note)
        self.note.setVisible(bool(note))
