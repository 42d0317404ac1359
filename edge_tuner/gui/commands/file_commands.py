"""New and Save, with the questions that go with them."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.storage.projects import PROJECT_SUFFIXES


class FileCommands:
    """Carries out New and Save. The main window makes it for the File menu."""

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        self._parent = parent
        self._document = document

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
