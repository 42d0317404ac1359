"""Saving and exporting, with the questions that go with them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from edge_tuner.app.deploying.exports import EXPORTS, Export, export_summary, usual_format
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.services.verdict import services_misfit_message
from edge_tuner.app.project.verdict import consent_blocker, misfit_message, remote_code_blocker
from edge_tuner.deploy.folder import DEPLOYMENT_FILE
from edge_tuner.deploy.paths import export_paths
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.storage.projects import PROJECT_SUFFIXES

_EXPORTING = "exporting"


class FileCommands:
    """Carries out New, Save and Export. The main window makes it for the File menu and the top bar."""

    def __init__(self, parent: QWidget, document: ProjectDocument, report: Callable[[Notice], None]) -> None:
        self._parent = parent
        self._document = document
        self._report = report
        self._background = Background(parent)

    @property
    def exporting(self) -> bool:
        return self._background.busy(_EXPORTING)

    def new(self) -> None:
        if self.may_discard():
            self._document.new()

    def new_assistant(self) -> None:
        if self.may_discard():
            self._document.new_assistant()

    def save(self) -> bool:
        return self._document.save(self._document.path) if self._document.path else self.save_as()

    def save_as(self) -> bool:
        suggestion = self._document.path or Path(f"project{PROJECT_SUFFIXES[0]}")
        path = questions.choose_new_file(self._parent, "Save the project", suggestion, PROJECT_SUFFIXES)
        return path is not None and self._document.save(path)

    def may_discard(self) -> bool:
        """Asks about unsaved changes, and returns whether the project may now be replaced."""
        if not self._document.modified:
            return True
        name = self._document.path.name if self._document.path else "this project"
        answer = questions.ask(self._parent, f"Save the changes to {name}?", "Save", "Discard")
        return self.save() if answer == "Save" else answer is not None

    def export(self, format_name: str = "") -> None:
        """Without a format, it writes the usual one for the project."""
        format_name = format_name or usual_format(self._document.whole)
        export = EXPORTS[format_name]
        if not self._confirm_export(format_name) or not (target := self._choose_target(export)):
            return
        setup = self._exported(format_name)
        self._background.start(
            _EXPORTING,
            lambda: export_summary(export, setup, target, export.write(setup, target)),
            lambda summary: self._report(Notice("good", summary)),
            lambda problem: self._report(Notice("bad", problem)),
        )

    def _exported(self, format_name: str) -> AnySetup:
        """A deployment folder holds all services. Any other export is the selected one's."""
        return self._document.whole if EXPORTS[format_name].covers_all_services else self._document.setup

    def _confirm_export(self, format_name: str) -> bool:
        document = self._document
        exported = self._exported(format_name)
        if EXPORTS[format_name].writes_engine_files and not exported.fits:
            if isinstance(exported, ServicesSetup):
                misfit = services_misfit_message(exported, has_remedies=True)
            else:
                misfit = misfit_message(exported)
            if not questions.ask(self._parent, misfit, "Export anyway"):
                return False
        if not EXPORTS[format_name].starts_engines:
            return True
        services = list(exported.services) if format_name == "folder" else [document.service]
        return all(map(self._confirm_consents, services))

    def _confirm_consents(self, service: str) -> bool:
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

    def _choose_folder(self, title: str, files_in: Callable[[Path], list[Path]]) -> Path | None:
        folder = questions.choose_folder_to_fill(self._parent, title)
        return folder if folder and questions.may_replace(self._parent, files_in(folder)) else None

    def _choose_target(self, export: Export) -> Path | None:
        setup = self._document.setup
        file_count = len(setup.plan.engines) if export.writes_engine_files else 1
        suffix = export.suffix(setup)
        if not suffix:
            title = "Choose an empty folder for the deployment"
            return self._choose_folder(title, lambda folder: [folder / DEPLOYMENT_FILE])
        if file_count == 1:
            name = "engine-0" if export.writes_engine_files else "class-table"
            return questions.choose_new_file(self._parent, f"Export: {export.label}", Path(name + suffix))
        title = f"Choose a folder for the {file_count} engines' files"
        return self._choose_folder(title, lambda folder: export_paths(folder, file_count, suffix))
