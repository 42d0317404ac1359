"""Opening, saving and exporting, with the questions that go with them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from edge_tuner.app.verdict import misfit_message, remote_code_blocker
from edge_tuner.deploy.native import export_paths, file_name, write_native
from edge_tuner.gui import dialogs
from edge_tuner.gui.document import Document
from edge_tuner.gui.widgets.notices import Message
from edge_tuner.schema.errors import EdgeTunerError


class Files:
    def __init__(self, parent: QWidget, document: Document, report: Callable[[Message], None]) -> None:
        self._parent, self._document, self._report = parent, document, report

    def new(self) -> None:
        if self.may_discard():
            self._document.new()

    def open(self) -> None:
        if self.may_discard() and (
            path := dialogs.choose_file(self._parent, "Open a project", dialogs.YAML_FILES)
        ):
            self._document.open(path)

    def save(self) -> bool:
        return self._document.save(self._document.path) if self._document.path else self.save_as()

    def save_as(self) -> bool:
        path = dialogs.choose_new_yaml(
            self._parent, "Save the project", self._document.path or Path("project.yaml")
        )
        return path is not None and self._document.save(path)

    def may_discard(self) -> bool:
        if not self._document.modified:
            return True
        answer = dialogs.ask(self._parent, "The project has changes that are not saved.", "Save", "Discard")
        return self.save() if answer == "Save" else answer is not None

    def export(self) -> None:
        if not self._confirm_export() or not (target := self._choose_target()):
            return
        setup = self._document.setup
        try:
            paths = write_native(setup.plan, setup.specs(), target)
        except EdgeTunerError as error:
            self._report(Message("bad", str(error)))
        else:
            names = ", ".join(path.name for path in paths)
            wrote = f"Wrote {names} for {setup.inputs.kind.label} in {paths[0].parent}."
            self._report(Message("good", f"{wrote} Each header has its launch line."))

    def _confirm_export(self) -> bool:
        setup = self._document.setup
        if not setup.plan.fits and not dialogs.ask(self._parent, misfit_message(setup), "Export anyway"):
            return False
        if needed := remote_code_blocker(setup):
            answer = dialogs.ask(self._parent, needed.message, "Allow", "Export without")
            if answer == "Allow":
                self._document.allow_remote_code()
            return answer is not None
        return True

    def _choose_target(self) -> Path | None:
        engines = len(self._document.setup.plan.engines)
        if engines == 1:
            return dialogs.choose_new_yaml(self._parent, "Export deploy YAML", Path(file_name(0)))
        folder = dialogs.choose_folder(self._parent, f"Choose a folder for the {engines} engines' files")
        return folder if folder and dialogs.may_replace(self._parent, export_paths(folder, engines)) else None
