"""Lays out the Plan page, and keeps its memory bar, core map, overrides and file in step."""

from PySide6.QtWidgets import QApplication

from edge_tuner.app.machines.sending import sendable
from edge_tuner.app.project.gpu_uses import gpu_uses
from edge_tuner.app.project.override_rows import override_rows
from edge_tuner.app.project.services.setup import ServicesSetup
from edge_tuner.app.project.services.verdict import services_warnings, share_rows
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.splits import toggled_core
from edge_tuner.app.project.verdict import blocker, consent_blocker, remote_code_blocker
from edge_tuner.deploy.native import file_name
from edge_tuner.gui.commands import fixes
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.pages.plan.controls import ClassTableCard, FittingCard, SplitCard
from edge_tuner.gui.pages.plan.memory import MemoryCard
from edge_tuner.gui.pages.plan.overrides import OverridesTable
from edge_tuner.gui.pages.plan.prediction import PredictionCard, WhatIfCard
from edge_tuner.gui.pages.plan.services import ServicesCard
from edge_tuner.gui.widgets.building_blocks import (
    Card,
    ElidedLabel,
    button,
    column,
    label,
    row,
    scrolling,
    set_tip,
)
from edge_tuner.gui.widgets.core_map import CoreMap
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.export_preview import ExportPreview
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.gui.widgets.tunable_form import FORM_WIDTH
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import format_bytes

_ONLY_A_NAME = (
    "Attached engines keep their own settings. Only the name of their model is known, so this plan is a "
    "guess. To plan an engine, choose its model and its kind above."
)
_CLASS_RULES_CHOOSE = "The class rules choose the cores. Set Rules to Fitted to choose them here."


class PlanPage(Page):
    """Answers whether the project fits, and with which settings."""

    title = "Plan"

    def __init__(self, context: PageContext) -> None:
        document = context.document
        super().__init__(document)
        self._previewed: tuple[Setup, int] | None = None
        self.services = ServicesCard(document)
        self.split = SplitCard(document)
        self.class_table = ClassTableCard(document)
        self.fitting_card = FittingCard(document)
        self.fitting = self.fitting_card.form
        self.prediction = PredictionCard(document)
        self.what_if = WhatIfCard(document)

        self.memory = MemoryCard(document)
        self._core_hint = ElidedLabel("muted")
        self.core_map = CoreMap(self._toggle_core)
        self._cores_title = label(role="title")
        cores = Card(self._cores_title, self._core_hint)
        cores.add(self.core_map)
        self.notice_area = NoticeArea()
        self.shares = OverridesTable("Shares of the device", ("Share", "Value", "Why"))
        self._shares_card = Card("How the device is shared")
        self._shares_card.add(self.shares)
        self.overrides = OverridesTable("Derived overrides", ("Setting", "Class rules", "Fitted", "Why"))
        self._engines = ChoiceEditor({}, self._show_engine, "quiet")
        self._overrides_title = ElidedLabel("title")
        overrides = Card(self._overrides_title, self._engines)
        overrides.add(self.overrides)
        overrides.body.addStretch()

        self.files = ChoiceEditor({}, self._show_engine, "title")
        self.export_preview = ExportPreview()
        for chooser in (self._engines, self.files):
            chooser.setAccessibleName("Engine shown")
            set_tip(chooser, "The engine whose settings and file are shown.")
        copy = button(
            "Copy",
            "Copy this file.",
            lambda: QApplication.clipboard().setText(self.export_preview.toPlainText()),
            "quiet",
        )
        preview = Card(self.files, copy)
        preview.add(self.export_preview)

        middle = column(self.memory, self.prediction, cores, self.notice_area, self._shares_card, overrides)
        middle.setStretchFactor(overrides, 1)
        self._controls = (self.services, self.split, self.class_table, self.fitting_card, self.what_if)
        controls = scrolling(column(*self._controls, None), FORM_WIDTH)
        layout = row(controls, scrolling(middle), preview, spacing=0)
        layout.setStretch(1, 17)
        layout.setStretch(2, 10)
        self.setLayout(layout)

    def refresh(self) -> None:
        setup = self.document.setup
        plan = setup.plan
        services = self.document.services
        self.prediction.refresh()  # First, since it stops a thread that would slow down the rest.
        for controls in self._controls:
            controls.refresh()
        self.memory.refresh()
        self._show_cores(setup)
        self.notice_area.show_notices(self._services_notices(services) if services else self._notices(setup))
        self._shares_card.setVisible(services is not None)
        if services:
            self.shares.show_rows(share_rows(services), column_in_force=1)
        of_service = f" of {self.document.service}" if services else ""
        self._overrides_title.setText(f"Derived overrides{of_service}")
        self._engines.set_choices({str(engine.index): f"Engine {engine.index}" for engine in plan.engines})
        self.files.set_choices({str(engine.index): file_name(plan, engine.index) for engine in plan.engines})
        self._show_engine(self.files.currentData())

    def restyle(self) -> None:
        self.shares.restyle()
        self.overrides.restyle()
        self.export_preview.restyle()

    def release(self) -> None:
        self.prediction.cancel()

    def _show_cores(self, setup: Setup) -> None:
        is_fitted = setup.plan.rules == "fit"
        enable_unless(self.core_map, "" if is_fitted else _CLASS_RULES_CHOOSE)
        gpus = gpu_uses(self.document.whole)
        self.core_map.show_gpus(gpus)
        self._cores_title.setText("Cores and GPU" if gpus else "Cores")
        if services := self.document.services:
            hint = f"click a core to give it to {self.document.service}, or take it away"
            self.core_map.show_services(services)
        else:
            hint = "click a core to use or spare it"
            self.core_map.show_plan(setup.plan)
        self._core_hint.setText(hint if is_fitted else "set by the class rules")

    def _services_notices(self, services: ServicesSetup) -> list[Notice]:
        notices = [] if services.fits else [fixes.misfit_notice(self, self.document)]
        if services.tight:
            notices.append(fixes.tight_notice(self.document))
        if blocked := fixes.first_blocker_notice(self, self.document):
            notices.append(blocked)
        notices += [Notice("caution", warning) for warning in services_warnings(services)]
        downloads = [
            f"{setup.plan.model.name} ({format_bytes(setup.download_bytes)})"
            for setup in services.services.values()
            if setup.download_bytes
        ]
        if downloads and not blocked:
            notices.append(Notice("plain", f"Run first downloads {' and '.join(downloads)}."))
        return notices

    def _notices(self, setup: Setup) -> list[Notice]:
        if (
            setup.attached and not setup.plan.model.file_bytes
        ):  # the plan's warnings would only say this twice
            blocked = blocker(setup)
            fix = [fixes.blocker_notice(self, self.document, blocked)] if blocked else []
            return [Notice("plain", _ONLY_A_NAME), *fix]
        notices = [] if setup.plan.fits else [fixes.misfit_notice(self, self.document)]
        if setup.plan.tight:
            notices.append(fixes.tight_notice(self.document))
        if setup.attached:
            notices.insert(
                0, Notice("plain", "Attached engines keep their own settings. This plan is only for export.")
            )
        notices += [Notice("bad", refusal) for refusal in setup.plan.refusals]
        # A kind's own obstacle and the plan's refusals are already among the messages.
        stopped = None if setup.kind.obstacle(setup.plan.device) or setup.plan.refusals else blocker(setup)
        unconsented = consent_blocker(setup) or remote_code_blocker(setup)
        for obstacle in dict.fromkeys(filter(None, (stopped, unconsented))):
            notices.append(fixes.blocker_notice(self, self.document, obstacle))
        notices += [Notice("caution", warning) for warning in setup.plan.warnings]
        if setup.download_bytes and not blocker(setup):
            size = format_bytes(setup.download_bytes)
            instead = fixes.send_actions(self, self.document, sendable(setup))
            notices.append(
                Notice("plain", f"Run first downloads {setup.plan.model.location}, {size}.", instead)
            )
        return notices

    def _show_engine(self, chosen: str) -> None:
        setup = self.document.setup
        index = int(chosen)
        for chooser in (self._engines, self.files):
            chooser.show_value(chosen)
        rows = override_rows(setup.plan.engines[index])
        self.overrides.show_rows(rows, column_in_force=2 if setup.plan.rules == "fit" else 1)
        before, index_before = self._previewed or (setup, -1)
        if before is not setup or index_before != index:
            self._previewed = setup, index
            try:
                text = setup.native_file(index)
            except BadInputError as error:
                text = f"# {error}\n"
            is_comparable = (
                before.plan.model == setup.plan.model and before.project.device == setup.project.device
            )
            self.export_preview.show_text(text, mark_changes=index_before == index and is_comparable)

    def _toggle_core(self, cpu: int) -> None:
        self.document.edit("", **toggled_core(self.document.setup, cpu))
