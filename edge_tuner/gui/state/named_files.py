"""Reads the files that a project's extra flags name, such as a draft model, so that the plan counts them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from edge_tuner.app.project.services.setup import read_files_by_service, with_files
from edge_tuner.gui.state.background import Background
from edge_tuner.schema.plan.extra_file import NamedFiles

if TYPE_CHECKING:
    from edge_tuner.gui.state.document import ProjectDocument


class NamedFileReader:
    """The document makes it, and calls `read_if_needed` after every change."""

    def __init__(self, document: "ProjectDocument") -> None:
        self._document = document
        self._background = Background(document)

    def read_if_needed(self) -> None:
        """A file that was missing is sought again, but not at every step of a drag."""
        document = self._document
        setups = document.whole.services.values()
        is_dragging = document.history.is_dragging
        if any(setup.has_unread_files if is_dragging else setup.lacks_named_files for setup in setups):
            self._read()

    def _read(self) -> None:
        """An answer for flags that have changed since is dropped."""
        document = self._document
        asked_for = document.whole.project

        def take(files: Mapping[str, NamedFiles]) -> None:
            before = document.whole
            if before.project == asked_for and (whole := with_files(before, files)) is not before:
                document.show_replanned(whole)

        self._background.start(
            "files",
            partial(read_files_by_service, document.whole),
            lambda files: document.attempt(lambda: take(files)),
            document.failed.emit,
        )
