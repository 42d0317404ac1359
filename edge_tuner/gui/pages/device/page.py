"""Lays out the Device page."""

from pathlib import Path

from edge_tuner.app.device.facts import accelerator_facts, memory_facts, processor_facts
from edge_tuner.app.machines.links import login_notice_of
from edge_tuner.app.project.gpu_uses import gpus_of
from edge_tuner.app.project.power_modes import mode_sentence
from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.device.engines import EnginesCard
from edge_tuner.gui.pages.device.facts import FactsCard
from edge_tuner.gui.pages.device.profile_dialog import ProfileDialog
from edge_tuner.gui.pages.device.sensors import SensorsCard
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.widgets.building_blocks import (
    GAP,
    Card,
    button,
    column,
    label,
    row,
    scrolling,
    set_tip,
    set_tone,
)
from edge_tuner.gui.widgets.core_map import CoreMap
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.storage.devices import keep_device, own_devices, slug, write_device


class DevicePage(Page):
    """Answers what hardware and which engines the user has."""

    title = "Device"

    def __init__(self, context: PageContext) -> None:
        document = context.document
        runner = context.runner
        super().__init__(document)
        self._runner = runner
        self._link = context.link
        self._name = label(role="figure", wrap=True)
        self._class = label(role="pill")
        self._why = label(role="muted", wrap=True)
        self.login_notice = label(role="small", wrap=True)
        set_tone(self.login_notice, "caution")
        self._class.setFixedHeight(26)
        self.probe = button("Probe again", "", document.host_state.probe_again)
        edit = button("Edit…", "Change this profile, and keep it among your own.", self._edit)
        export = button(
            "Export…", "Save this profile to a file, to plan for it on another machine.", self._export
        )
        top = row(self._name, self._class, self.probe, edit, export, spacing=8)
        top.setStretch(0, 1)
        heading = Card()
        self.core_map = CoreMap()
        heading.body.addLayout(top)
        heading.add(self._why, self.login_notice)
        heading.body.addSpacing(6)
        heading.add(self.core_map)
        self.processor = FactsCard("Processor")
        self.memory = FactsCard("Memory and accelerators")
        self.sensors = SensorsCard(context)
        self.engines = EnginesCard(document)
        facts = row(self.processor, self.memory, self.sensors, spacing=GAP)
        for index, share in enumerate((4, 5, 3)):
            facts.setStretch(index, share)
        self.setLayout(column(scrolling(column(heading, facts, self.engines, None))))
        runner.ended.connect(self._refresh_if_shown)
        context.link.changed.connect(self._refresh_if_shown)
        runner.changed.connect(self._refresh_probe)

    def refresh(self) -> None:
        setup = self.document.setup
        device = self._device
        hardware_class, why = device.classify()
        self._name.setText(device.title)
        self._class.setText(f"Class {hardware_class}")
        mode = mode_sentence(setup.whole_device, is_profile=bool(setup.resolved.other_device))
        self._why.setText(f"{self._origin().rstrip('.')}.\n{why}\n{mode}".strip())
        self.login_notice.setText(login_notice_of(setup.host.machine))
        self.login_notice.setVisible(bool(self.login_notice.text()))
        self.core_map.show_plan(setup.plan)
        self.core_map.show_gpus(gpus_of(device))
        self.processor.show_facts(processor_facts(setup.whole_device))
        self.memory.show_facts([*memory_facts(device), *accelerator_facts(device)])
        self.sensors.refresh()
        self.engines.refresh(is_measuring=self._runner.running or self._runner.found is not None)
        self._refresh_probe()

    @property
    def _device(self) -> DeviceProfile:
        return self.document.setup.resolved.other_device or self.document.setup.host.device

    def _origin(self) -> str:
        setup = self.document.setup
        machine = setup.host.machine
        if setup.resolved.other_device:
            return f"A profile, not a machine. Source: {self._device.source or 'unknown'}"
        if machine.is_local:
            return "This machine"
        return setup.host.off_note or f"{machine.label}, reached as {machine.address}"

    def _refresh_probe(self) -> None:
        host = self.document.setup.host
        busy = self._runner.has_engines or self._runner.found is not None
        self.probe.setVisible(not self.document.setup.resolved.other_device)
        why_not = ""
        if not self._link.is_up:
            why_not = f"There is no link to {host.machine.label}."
        elif busy:
            why_not = "Stop the engines on the Run page first, or their memory would count against the plan."
        set_tip(self.probe, f"Read {host.machine.label}'s hardware and free memory again.")
        enable_unless(self.probe, why_not)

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
