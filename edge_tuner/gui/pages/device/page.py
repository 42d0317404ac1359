"""Lays out the Device page, and reads the sensors while it is shown."""

from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent

from edge_tuner.app.device.facts import accelerator_facts, memory_facts, processor_facts, sensor_facts
from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.device.engines import EnginesCard
from edge_tuner.gui.pages.device.facts import FactsCard
from edge_tuner.gui.pages.device.profile_dialog import ProfileDialog
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import GAP, Card, button, column, label, row, scrolling, set_tip
from edge_tuner.gui.widgets.core_map import CoreMap
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.schema.plan.device import DeviceProfile, Reading
from edge_tuner.storage.devices import keep_device, own_devices, slug, write_device

_SENSORS_EVERY_MS = 1000


class DevicePage(Page):
    """Answers what hardware and which engines the user has."""

    title = "Device"

    def __init__(self, context: PageContext) -> None:
        document = context.document
        runner = context.runner
        super().__init__(document)
        self._runner = runner
        self._sensors = Sensors()
        self._background = Background(self)
        self._name = label(role="figure", wrap=True)
        self._class = label(role="pill")
        self._why = label(role="muted", wrap=True)
        self._class.setFixedHeight(26)
        self.probe = button("Probe again", "", document.host_state.probe_again)
        edit = button("Edit…", "Change this profile, and keep it among your own.", self._edit)
        export = button(
            "Export…", "Save this profile to a file, to plan for it on another machine.", self._export
        )
        top = row(self._name, self._class, self.probe, edit, export, spacing=8)
        top.setStretch(0, 1)
        heading = Card()
        self._core_map = CoreMap()
        heading.body.addLayout(top)
        heading.add(self._why)
        heading.body.addSpacing(6)
        heading.add(self._core_map)
        self.processor = FactsCard("Processor")
        self.memory = FactsCard("Memory and accelerators")
        self.sensors = FactsCard("Sensors on this machine")
        self.engines = EnginesCard(document)
        facts = row(self.processor, self.memory, self.sensors, spacing=GAP)
        for index, share in enumerate((4, 5, 3)):
            facts.setStretch(index, share)
        self.setLayout(column(scrolling(column(heading, facts, self.engines, None))))
        self.sensors.show_facts(sensor_facts(Reading()))
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._read_sensors)
        runner.changed.connect(self._refresh_probe)

    def refresh(self) -> None:
        setup = self.document.setup
        device = self._device
        hardware_class, why = device.classify()
        self._name.setText(device.title)
        self._class.setText(f"Class {hardware_class}")
        origin = (
            f"A profile, not this machine. Source: {device.source or 'unknown'}"
            if setup.resolved.other_device
            else "This machine"
        )
        self._why.setText(f"{origin.rstrip('.')}.\n{why}")
        self._core_map.show_plan(setup.plan)
        self.processor.show_facts(processor_facts(device))
        self.memory.show_facts([*memory_facts(device), *accelerator_facts(device)])
        self.engines.refresh()
        self._refresh_probe()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._read_sensors()
        self._timer.start(_SENSORS_EVERY_MS)

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    @property
    def _device(self) -> DeviceProfile:
        return self.document.setup.resolved.other_device or self.document.setup.host.device

    def _refresh_probe(self) -> None:
        busy = self._runner.has_engines
        self.probe.setVisible(not self.document.setup.resolved.other_device)
        self.probe.setEnabled(not busy)
        why_not = "Stop the engines on the Run page first, or their memory would count against the plan."
        set_tip(self.probe, why_not if busy else "Read this machine's hardware and free memory again.")

    def _read_sensors(self) -> None:
        if not self._background.busy("sensors"):
            self._background.start(
                "sensors",
                self._sensors.read,
                lambda reading: self.sensors.show_facts(sensor_facts(reading)),
                self.document.failed.emit,
            )

    def _edit(self) -> None:
        editor = ProfileDialog(self, self._device)
        name = self.document.project.device
        if editor.exec():
            device = editor.device
            self.document.read(
                device.title,
                lambda: keep_device(device, replacing=name if name in own_devices() else ""),
                lambda kept: self.document.choose(device.title, device=kept),
            )
        editor.deleteLater()

    def _export(self) -> None:
        device = self._device
        if path := questions.choose_new_file(self, "Export the profile", Path(f"{slug(device.title)}.json")):
            project = self.document.project

            def write() -> None:
                with protecting([project], may_replace="a device profile"):
                    write_device(device, path)

            self.document.read(path.name, write, lambda _: None)
