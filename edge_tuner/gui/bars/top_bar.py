"""Device, model, engine, the verdict, Run and Export: what is always in view."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QFrame, QMenu

from edge_tuner.app.deploying.exports import usual_export_label
from edge_tuner.app.project.services.verdict import services_verdict, services_verdict_reasons
from edge_tuner.app.project.verdict import Verdict, verdict, verdict_reasons
from edge_tuner.gui.bars.export_menu import fill_exports
from edge_tuner.gui.bars.pickers.devices import fill_devices
from edge_tuner.gui.bars.pickers.engines import fill_engines
from edge_tuner.gui.bars.pickers.models import ModelMenu
from edge_tuner.gui.bars.pickers.services import fill_services
from edge_tuner.gui.commands.export_commands import ExportCommands
from edge_tuner.gui.commands.machine_commands import MachineCommands
from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.widgets.building_blocks import (
    GAP,
    ElidedLabel,
    attach_menu,
    button,
    label,
    row,
    set_tip,
    set_tone,
)
from edge_tuner.gui.widgets.notices import SIGNS
from edge_tuner.gui.widgets.picker import WIDEST_PICKER, Picker
from edge_tuner.planning.power_modes import title_with_mode
from edge_tuner.schema.run.running import Running

_VERDICT_WIDTH = 300  # what a verdict may take from the names beside it
_NAME_WIDTH_BESIDE_SERVICE = 185  # of the device and the model, which leaves the verdict its room


class _VerdictPill(ElidedLabel):
    """Shows the verdict. The end of a long one gives way before the device's and the model's names do."""

    def __init__(self) -> None:
        super().__init__("pill", Qt.AlignmentFlag.AlignHCenter)
        self.setFixedHeight(26)
        self.setMinimumWidth(120)

    def show_verdict(self, shown: Verdict) -> None:
        self.setText(f"{SIGNS[shown.tone]} {shown.text}")
        set_tone(self, shown.tone)
        self.setMaximumWidth(max(self.minimumWidth(), super().sizeHint().width()))

    def sizeHint(self) -> QSize:
        return super().sizeHint().boundedTo(QSize(_VERDICT_WIDTH, self.height()))


class TopBar(QFrame):
    """Shows the set-up's device, model, engine and verdict. The main window makes it.

    With several services, the model and the engine are the selected one's, and the verdict is on them all.
    """

    def __init__(
        self,
        context: PageContext,
        machines: MachineCommands,
        on_run: Callable[[], object],
        exports: ExportCommands,
        side_bar_width: int,
    ) -> None:
        super().__init__()
        self.setObjectName("topBar")
        self._document = document = context.document
        self._runner = runner = context.runner
        self._link = context.link
        brand = label("Edge Tuner", "brand")
        brand.setFixedWidth(side_bar_width - 10)  # so that the pickers line up with the page
        models = ModelMenu(self, document)
        self.device = Picker("Device", partial(fill_devices, self, document, machines))
        self.service = Picker("Service", partial(fill_services, self, document), least_width=78)
        self.model = Picker("Model", models.fill)
        self.engine = Picker("Engine", partial(fill_engines, self, document, models), least_width=100)
        self.verdict = _VerdictPill()
        self.run = button(
            "", "Start the engines and replay the workload, or stop doing so (Ctrl+R).", on_run, "primary"
        )
        self.run.setMinimumWidth(84)
        self.export = button("", "", exports.export, "large")
        self.other_exports = button(
            "", "Export for Compose, Ansible or Kubernetes, or check devices.", lambda: None, "large"
        )
        self.other_exports.setAccessibleName("Other exports")
        self.other_exports.setFixedWidth(26)
        menu = QMenu(self)
        attach_menu(self.other_exports, menu)
        fill_exports(menu, exports)
        export_buttons = row(self.export, self.other_exports, spacing=2)
        pickers = (self.device, self.service, self.model, self.engine)
        layout = row(brand, *pickers, self.verdict, None, self.run, export_buttons, spacing=10)
        layout.setStretchFactor(self.verdict, 1000)  # so that it takes the free width before the gap does
        layout.setContentsMargins(GAP, 7, GAP, 8)
        self.setLayout(layout)
        document.changed.connect(self._refresh)
        self._link.changed.connect(self._refresh_device)
        runner.changed.connect(self._refresh_run)
        self._refresh()
        self._refresh_run()

    def _refresh(self) -> None:
        setup = self._document.setup
        model = setup.plan.model
        self._refresh_device()
        self.model.show_value(model.name, f"The model to serve: {model.location}. {model.source}")
        in_container = setup.plan.image and setup.running is Running.STARTED
        engine = f"{setup.engine_label} · container" if in_container else setup.engine_label
        self.engine.show_value(engine, "What Run starts, or attaches to.")
        for picker in (self.device, self.model):
            picker.setMaximumWidth(_NAME_WIDTH_BESIDE_SERVICE if self._document.service else WIDEST_PICKER)
        self.service.setVisible(bool(self._document.service))
        self.service.show_value(self._document.service, "The service that the menus and the pages are about.")
        services = self._document.services
        self.export.setText(usual_export_label(self._document.whole))
        written = (
            "one folder that serves all services" if services else "the file that each engine starts from"
        )
        set_tip(self.export, f"Write {written} (Ctrl+E).")
        shown = services_verdict(services) if services else verdict(setup)
        reasons = services_verdict_reasons(services) if services else verdict_reasons(setup)
        self.verdict.show_verdict(shown)
        set_tip(self.verdict, " ".join((f"{shown.text}.", *reasons)))

    def _refresh_device(self) -> None:
        setup = self._document.setup
        machine = setup.host.machine
        title = setup.plan.device.title
        tip = f"The device to plan for: {title_with_mode(setup.plan.device)}."
        if machine.is_local:
            self.device.show_value(title if setup.resolved.other_device else f"This machine · {title}", tip)
            self.device.show_state(setup.plan.device.power_mode)
            return
        self.device.show_value(f"{machine.label} · {title}", f"{tip} Every page works on {machine.address}.")
        is_up = self._link.is_up
        self.device.show_state("over SSH" if is_up else "no link", is_amiss=not is_up)

    def _refresh_run(self) -> None:
        if self._runner.stopping:
            self.run.setText("Stopping…")
        elif self._runner.running:
            self.run.setText("■ Stop")
        else:
            self.run.setText("▶ Run")
