"""The Tune page's card for the calibration."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from edge_tuner.app.tuning.calibrations import (
    CalibrationStatus,
    export_calibration,
    import_calibration,
    read_calibration_statuses,
    why_not_calibrated_here,
)
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.pages.tune.search_runner import SearchRunner
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import Card, button, label, row
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.gui.widgets.tables import TextTable
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.search.calibration.wording import cost_table

_CALIBRATE = "Measure what the engine's steps cost on this device, which takes a few minutes."


class CalibrationCard(Card):
    """Says whether the set-up is calibrated, and makes, exports or imports a calibration."""

    def __init__(self, context: PageContext, searches: SearchRunner) -> None:
        super().__init__("Calibration")
        self._context = context
        self._searches = searches
        self._background = Background(self)
        self.calibration_status = CalibrationStatus()
        self.text = label(role="small", wrap=True)
        self.calibrate = button("Calibrate", _CALIBRATE, self._calibrate)
        self.export_button = button(
            "Export…", "Save it as a file, to plan on another machine.", self._export, "quiet"
        )
        self.import_button = button(
            "Import…", "Take one that was made on another machine.", self._import, "quiet"
        )
        self.costs = TextTable("Calibrated costs")
        self.add(self.text)
        self.add(self.costs)
        self.costs.hide()
        self.body.addLayout(row(self.calibrate, None, self.export_button, self.import_button))

    def refresh(self) -> None:
        whole = self._context.document.whole
        self._background.start(
            "reading", lambda: read_calibration_statuses(whole), self._show, self.text.setText
        )
        self.refresh_buttons()

    def check_power_mode(self) -> None:
        """Reads it again, since the user may have changed it after the machine was probed."""
        document = self._context.document
        machine = document.whole.host.machine

        def take(reading: Reading) -> None:
            host = document.whole.host
            if host.machine is machine and host.power_mode != reading.power_mode:
                document.replace_host(dataclasses.replace(host, power_mode=reading.power_mode))

        if not document.whole.host.off_note:
            self._background.start("power mode", machine.hardware.read_sensors, take, lambda _problem: None)

    def refresh_buttons(self) -> None:
        reason = why_not_calibrated_here(self._context.document.setup)
        runner = self._context.runner
        enable_unless(self.calibrate, reason or (runner.why_busy if runner.running else ""))
        is_calibrated = self.calibration_status.calibration is not None
        enable_unless(self.export_button, "" if is_calibrated else "There is no calibration to export yet.")

    def _show(self, statuses: Mapping[str, CalibrationStatus]) -> None:
        """Services in the same state share a line. Export and Import are for the selected service."""
        document = self._context.document
        self.calibration_status = statuses.get(document.service, CalibrationStatus())
        names_by_text: dict[str, list[str]] = {}
        for name, setup in document.whole.services.items():
            status = statuses.get(name, CalibrationStatus())
            reason = status.problem or why_not_calibrated_here(setup) or "Tuning does it first."
            text = str(status) if status.calibration else f"Not calibrated. {reason}"
            names_by_text.setdefault(text, []).append(name)
        lines = (with_service_name(", ".join(names), text) for text, names in names_by_text.items())
        self.text.setText("\n".join(lines))
        self._show_costs(self.calibration_status.calibration)
        self.refresh_buttons()

    def _show_costs(self, calibration: Calibration | None) -> None:
        rows, header = cost_table(calibration) if calibration else ([], ())
        self.costs.setVisible(bool(rows))
        if rows:
            self.costs.show_rows(header, rows)
            self.costs.fit_height()

    def _calibrate(self) -> None:
        self._searches.calibrate(self._context.document.whole)

    def _export(self) -> None:
        if path := questions.choose_new_file(self, "Export the calibration", Path("calibration.yaml")):
            try:
                export_calibration(self.calibration_status.required(), path, self._context.document.setup)
            except EdgeTunerError as error:
                self._context.report(Notice("bad", str(error)))
            else:
                self._context.report(Notice("good", f"Wrote {path}."))

    def _import(self) -> None:
        document = self._context.document
        if not (path := questions.choose_file(self, "Import a calibration", "Calibrations (*.yaml *.yml)")):
            return
        self._background.start(
            "importing",
            partial(import_calibration, path, document.setup.host),
            self._tell_of_import,
            lambda problem: self._context.report(Notice("bad", problem)),
        )

    def _tell_of_import(self, imported: tuple[Calibration, str]) -> None:
        calibration, device = imported
        document = self._context.document
        title = calibration.device.title
        choose = partial(document.choose, title, device=device, power_mode=calibration.power_mode or "")
        plan_for_it = NoticeAction("Plan for that device", choose)
        actions = [plan_for_it] if device else []
        self._context.report(
            Notice("good", f"Kept the calibration of {calibration.model} on {title}.", actions)
        )
        self.refresh()
