"""Exporting, with the questions that come before it and the steps that come after."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from edge_tuner.app.deploying.exports import (
    EXPORTS,
    NO_OPTIONS,
    Export,
    Exported,
    export_summary,
    options_to_ask,
    usual_format,
    written_sentence,
)
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.services.verdict import services_misfit_message
from edge_tuner.app.project.verdict import consent_blocker, misfit_message, remote_code_blocker
from edge_tuner.deploy.description.shipment import ExportOptions
from edge_tuner.deploy.paths import export_paths
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.shipping.next_steps import NextStepsDialog
from edge_tuner.gui.dialogs.shipping.options import OptionsDialog
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.storage.window_state import change_state

if TYPE_CHECKING:
    from edge_tuner.gui.dialogs.shipping.checking import CheckDialog

_EXPORTING = "exporting"


class ExportCommands:
    """Carries out Export and Check devices. The main window makes it for the File menu and the top bar."""

    def __init__(
        self, parent: QWidget, document: ProjectDocument, runner: Runner, report: Callable[[Notice], None]
    ) -> None:
        self.check_dialog: CheckDialog | None = None
        self._parent = parent
        self._document = document
        self._runner = runner
        self._report = report
        self._background = Background(parent)

    @property
    def exporting(self) -> bool:
        return self._background.busy(_EXPORTING)

    def export(self, format_name: str = "") -> None:
        """Without a format, it writes the usual one for the project."""
        export = EXPORTS[format_name or usual_format(self._document.whole)]
        if not (self._confirm_fit(export) and self._confirm_consents(export)):
            return
        setup = self._setup_for(export)
        if options_to_ask(export, setup):
            OptionsDialog(self._parent, export, setup, partial(self._write, export)).open()
        else:
            self._write(export, NO_OPTIONS)

    def check_devices(self) -> None:
        from edge_tuner.gui.dialogs.shipping.checking import CheckDialog  # which the start need not load

        self.check_dialog = self.check_dialog or CheckDialog(self._parent, self._runner)
        self.check_dialog.open()

    def release(self) -> None:
        if self.check_dialog:
            self.check_dialog.reject()

    def _setup_for(self, export: Export) -> AnySetup:
        """An export holds either all services, or the selected one."""
        return self._document.whole if export.covers_all_services else self._document.setup

    def _confirm_fit(self, export: Export) -> bool:
        setup = self._setup_for(export)
        if setup.fits or not export.writes_engine_files:
            return True
        if isinstance(setup, ServicesSetup):
            misfit = services_misfit_message(setup, has_remedies=True)
        else:
            misfit = misfit_message(setup)
        return questions.ask(self._parent, misfit, "Export anyway") is not None

    def _confirm_consents(self, export: Export) -> bool:
        document = self._document
        services = list(document.whole.services) if export.covers_all_services else [document.service]
        return not export.starts_engines or all(map(self._confirm_consents_of, services))

    def _confirm_consents_of(self, service: str) -> bool:
        document = self._document
        grants = (
            (consent_blocker, lambda: document.host_state.allow(document.setup.missing_consents)),
            (remote_code_blocker, document.allow_remote_code),
        )
        for find, grant in grants:
            if needed := find(document.whole.services[service]):
                question = with_service_name(service, needed.message)
                answer = questions.ask(self._parent, question, "Allow", "Export without")
                if answer is None:
                    return False
                if answer == "Allow":
                    document.select(service)
                    grant()
        return True

    def _choose_target(self, export: Export) -> Path | None:
        setup = self._document.setup
        file_count = len(setup.plan.engines) if export.writes_engine_files else 1
        suffix = export.suffix(setup)
        if not suffix:
            folder = questions.choose_folder_to_fill(self._parent, "Choose an empty folder for the export")
            return folder if folder and questions.may_fill(self._parent, folder) else None
        if file_count == 1:
            name = "engine-0" if export.writes_engine_files else "class-table"
            return questions.choose_new_file(self._parent, f"Export: {export.label}", Path(name + suffix))
        title = f"Choose a folder for the {file_count} engines' files"
        folder = questions.choose_folder_to_fill(self._parent, title)
        is_free = folder and questions.may_replace(self._parent, export_paths(folder, file_count, suffix))
        return folder if is_free else None

    def _write(self, export: Export, options: ExportOptions) -> None:
        if target := self._choose_target(export):
            setup = self._setup_for(export)
            self._background.start(
                _EXPORTING,
                partial(export.write, setup, target, options),
                partial(self._show_outcome, export, setup, target),
                lambda problem: self._report(Notice("bad", problem)),
            )

    def _show_outcome(self, export: Export, setup: AnySetup, target: Path, exported: Exported) -> None:
        if export.covers_all_services:
            change_state(folder_to_check=str(target.absolute()))
        if any(step.command for step in exported.steps):
            written = written_sentence(exported)
            NextStepsDialog(self._parent, target, written, exported.steps, self.check_devices).open()
        else:
            self._report(Notice("good", export_summary(export, setup, target, exported)))
