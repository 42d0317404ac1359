"""The Device page: what do I have?"""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QGridLayout, QWidget

from edge_tuner.app.facts import Fact, accelerator_facts, memory_facts, processor_facts
from edge_tuner.gui import dialogs
from edge_tuner.gui.document import Document
from edge_tuner.gui.pages.page import Page
from edge_tuner.gui.widgets.basics import GAP, Card, button, column, label, row
from edge_tuner.gui.widgets.core_map import CoreMap
from edge_tuner.kinds.vllm import Vllm


class FactsCard(Card):
    def __init__(self, title: str, *beside: QWidget) -> None:
        super().__init__(title, *beside)
        self.facts: Sequence[Fact] = ()
        self._form = QFormLayout()
        self._form.setVerticalSpacing(8)
        self._form.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop)
        self._form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.body.addLayout(self._form)
        self.body.addStretch()

    def show_facts(self, facts: Sequence[Fact]) -> None:
        if facts != self.facts:
            self.facts = facts
            while self._form.rowCount():
                self._form.removeRow(0)
            for name, value in facts:
                caption = label(name, "muted")
                caption.setMinimumWidth(160)
                caption.setAlignment(Qt.AlignmentFlag.AlignTop)
                self._form.addRow(caption, label(value, wrap=True))


class DevicePage(Page):
    title = "Device"

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._name, self._class, self._why = (
            label(role="figure", wrap=True),
            label(role="pill"),
            label(role="muted", wrap=True),
        )
        self._class.setFixedHeight(26)
        self._probe = button(
            "Probe again", "Read this machine's hardware and free memory again.", document.probe_again
        )
        heading = Card()
        top = row(self._name, self._class, self._probe, spacing=GAP)
        top.setStretch(0, 1)
        heading.body.addLayout(top)
        heading.add(self._why)
        self._core_map = CoreMap()
        cores = Card("Cores that engines can use")
        cores.add(self._core_map)
        self._forget = button(
            "Search instead",
            "Forget the chosen path, and look on PATH.",
            lambda: self._set_program(None),
            "quiet",
        )
        choose = button(
            "Choose vllm…", "Point to the vllm program in its own environment.", self._choose_program, "quiet"
        )
        self.processor, self.memory = FactsCard("Processor"), FactsCard("Memory")
        self.accelerators, self.engines = (
            FactsCard("Accelerators"),
            FactsCard("Engines on this machine", self._forget, choose),
        )
        grid = QGridLayout()
        grid.setSpacing(GAP)
        for index, card in enumerate((self.processor, self.memory, self.accelerators, self.engines)):
            grid.addWidget(card, index // 2, index % 2)
            grid.setColumnStretch(index % 2, 1)
        content = column(heading, cores)
        content.addLayout(grid)
        content.addStretch()
        self.setLayout(content)

    def refresh(self) -> None:
        setup = self.document.setup
        device, (hardware_class, why) = setup.plan.device, setup.plan.device.classify()
        self._name.setText(device.title)
        self._class.setText(f"Class {hardware_class}")
        origin = f"Read from {setup.project.device}." if setup.subject.other_device else "This machine."
        self._why.setText(f"{origin} {why}")
        self._probe.setVisible(not setup.subject.other_device)
        self._core_map.show_plan(setup.plan)
        self.processor.show_facts(processor_facts(device))
        self.memory.show_facts(memory_facts(device))
        self.accelerators.show_facts(accelerator_facts(device))
        program = setup.host.programs[Vllm.name]
        self._forget.setVisible(Vllm.program in setup.host.settings.programs)
        self.engines.show_facts(
            [
                (Vllm.label, f"{program.path} ({program.note})" if program.path else program.note),
                ("Simulated", "Built in. It needs no model, and its speeds are assumed."),
            ]
        )

    def _choose_program(self) -> None:
        if path := dialogs.choose_file(self, "Choose the vllm program"):
            self._set_program(str(path))

    def _set_program(self, path: str | None) -> None:
        programs = {**self.document.setup.host.settings.programs, Vllm.program: path}
        self.document.change_settings(programs={name: each for name, each in programs.items() if each})
