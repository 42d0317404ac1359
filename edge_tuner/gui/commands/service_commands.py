"""Adding, renaming and removing services, for the Edit menu, the top bar and the Plan page."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.app.project.services.composition import (
    with_added_service,
    with_renamed_service,
    without_service,
)
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE

_ADDABLE = {TRANSCRIBE: "Speech to text", CHAT: "Language model", SPEAK: "Text to speech"}
_ONE_MODEL = "This project has one model. Add a service first."


def additions(document: ProjectDocument) -> dict[str, Callable[[], None]]:
    """Returns the command that adds each sort of service, by its text in a menu."""
    return {
        text: partial(document.recompose, partial(with_added_service, task=task))
        for task, text in _ADDABLE.items()
    }


def rename_service(parent: QWidget, document: ProjectDocument) -> None:
    old = document.service
    if new := questions.ask_text(parent, "Rename the service", f"The new name of {old}:", old):
        document.recompose(lambda whole: (with_renamed_service(whole.project, old, new), new))


def remove_service(document: ProjectDocument) -> None:
    """Removes the selected service. It asks nothing, since Undo brings the service back."""
    name = document.service
    document.recompose(lambda whole: (without_service(whole.project, name), ""))


def why_not_renamed(document: ProjectDocument) -> str:
    return "" if document.service else _ONE_MODEL


def why_not_removed(document: ProjectDocument) -> str:
    if not document.service:
        return _ONE_MODEL
    return "" if len(document.whole.project.services) > 1 else "It is the only service."
