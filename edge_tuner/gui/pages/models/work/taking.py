"""Takes a row into the project, as one step that can be undone."""

from edge_tuner.app.models.ranking.rows import Row
from edge_tuner.app.models.ranking.taking import (
    Taken,
    is_current,
    take_device,
    take_model,
    without_example_engines,
)
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.rereading import read_models_again
from edge_tuner.schema.project.project import Project

_LONGEST_NAME = 6  # of a service that a button has room to name


def setup_to_rank(document: ProjectDocument) -> AnySetup:
    """Returns the open set-up, without the second engine that the unsaved example was given."""
    return document.whole if document.path else without_example_engines(document.whole)


def engines_note(document: ProjectDocument) -> str:
    """Returns why the project's own row differs from the Plan page, or nothing if it does not."""
    is_as_planned = setup_to_rank(document).project == document.whole.project
    return "" if is_as_planned else "Rows are for one engine, where the example has several."


class RowTaker:
    """The page makes it for its two Take buttons and its table, and tells it which question is asked."""

    def __init__(self, document: ProjectDocument) -> None:
        self.is_of_devices = False
        self.news = ""  # about the last row that was taken
        self._document = document
        self._taken_project: Project | None = None

    def is_taken(self, row: Row) -> bool:
        """Asks the project, since the row's own word is out of date until the next ranking."""
        if self.is_of_devices:
            setup = self._document.setup
            # The project may have a short name for the device, or its file's path.
            has_other_name = row.is_current and row.device_title == setup.whole_device.title
            return row.device == setup.project.device or has_other_name
        return is_current(self._document.setup, row.offer)

    def was_just_taken(self, row: Row) -> bool:
        """Whether the project is still as taking this row left it."""
        is_last_step = (
            self._document.whole.project == self._taken_project and self._document.history.canUndo()
        )
        return is_last_step and self.is_taken(row)

    def button_text(self, row: Row, usual: str) -> str:
        if self.is_taken(row):
            return "✓ Taken"
        service = "" if self.is_of_devices else self._document.service
        return f"Take for {service}" if 0 < len(service) <= _LONGEST_NAME else usual

    def why_not(self, row: Row) -> str:
        return "The project has it already." if self.is_taken(row) else ""

    def take(self, row: Row) -> None:
        document = self._document
        if self.is_taken(row):
            return
        setup = setup_to_rank(document)
        is_local = setup.host.machine.is_local
        if not self.is_of_devices:
            document.attempt(lambda: self._adopt(take_model(setup, row.offer, document.service)))
            if not is_local:  # Only the device knows whether it can fetch the model, or must be sent it.
                read_models_again(document)
        elif is_local:
            document.attempt(lambda: self._adopt(take_device(setup, row.device)))
        else:
            document.choose(row.device_title, device=row.device)

    def undo(self) -> None:
        self._document.history.undo()

    def _adopt(self, taken: Taken) -> None:
        self.news = " ".join(("Taken. The Plan page has its settings.", *taken.notes))
        self._taken_project = taken.setup.project
        self._document.adopt(taken.setup)
