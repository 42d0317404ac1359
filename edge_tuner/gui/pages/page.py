"""What the pages share: each redraws when the document changes, but not while it is hidden."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.machine_link import MachineLink
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.state.stored_runs import StoredRuns
from edge_tuner.gui.widgets.notices import Notice


class PageContext(NamedTuple):
    """What the main window gives each page when it makes it."""

    document: ProjectDocument
    runner: Runner
    link: MachineLink
    stored: StoredRuns
    report: Callable[[Notice], None]  # in the window's banner
    may_start: Callable[[], bool]  # if not, it says what is in the way
    serve: Callable[[], None]


class Page(QWidget):
    """The base of the pages. `pages.table` makes them, and the main window calls these methods."""

    title = ""
    banner_edge = Qt.AlignmentFlag.AlignBottom  # where the window's banners hide least

    def __init__(self, document: ProjectDocument) -> None:
        super().__init__()
        self.document = document
        document.changed.connect(self._refresh_if_shown)

    def refresh(self) -> None:
        raise NotImplementedError

    def restyle(self) -> None:
        """Recolours what the style sheet does not reach, after a change of theme."""

    def release(self) -> None:
        """Stops timers and deletes plots, before the window goes."""

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def _refresh_if_shown(self) -> None:
        if self.isVisible():
            self.refresh()
