"""Reads a project's models again, after files have come to its machine or gone from it."""

from functools import partial

from edge_tuner.app.project.services.setup import AnySetup, read_and_set_up
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument


def read_models_again(document: ProjectDocument) -> None:
    """The user did not ask for this reading, so it makes no undo step and displaces no other reading."""
    before = document.whole
    background = Background(document)

    def done(setup: AnySetup) -> None:
        background.deleteLater()
        if document.whole.project == before.project:
            document.attempt(partial(document.adopt, setup))
        else:
            read_models_again(document)

    def failed(problem: str) -> None:
        background.deleteLater()
        document.failed.emit(problem)

    background.start("models", partial(read_and_set_up, before.project, before.host), done, failed)
