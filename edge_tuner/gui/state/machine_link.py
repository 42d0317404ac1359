"""The link to the project's machine, as the window sees it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from edge_tuner.app.machines.links import link_of, listen_to
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.machine.far.link import LinkState


class MachineLink(QObject):
    """Emits `changed` when the link's state does, and when the project goes to another machine.

    The main window makes it, for its bars and pages. This machine's link is always up.
    """

    changed = Signal()

    def __init__(self, document: ProjectDocument) -> None:
        super().__init__(document)
        self.machine = document.whole.host.machine
        self._document = document
        self._background = Background(self)
        self._stop_listening = self._listen()
        document.changed.connect(self._follow_document)

    @property
    def state(self) -> LinkState:
        return link_of(self.machine)

    @property
    def is_up(self) -> bool:
        return self.state.status == "up"

    def _listen(self) -> Callable[[], None]:
        post_change = partial(self._background.post, self._note_state)
        return listen_to(self.machine, lambda _: post_change())

    def _note_state(self) -> None:
        self.changed.emit()

    def _follow_document(self) -> None:
        if (machine := self._document.whole.host.machine) is not self.machine:
            self._stop_listening()
            self.machine = machine
            self._stop_listening = self._listen()
            self.changed.emit()
