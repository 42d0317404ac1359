"""The models that the project's machine has, read ahead so that opening a menu waits for nothing."""

from contextlib import suppress
from functools import partial

from PySide6.QtCore import QObject

from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.kinds.kind import StoredModel
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.messages import SentCopy
from edge_tuner.schema.errors import UnreachableError
from edge_tuner.schema.models.offer import ModelOffer

_Lists = tuple[dict[str, int], dict[str, list[StoredModel]], list[ModelOffer], list[SentCopy]]


class ModelLists(QObject):
    """The model menu makes it. It follows the project to another machine, and notices a model's arrival."""

    def __init__(self, parent: QObject, document: ProjectDocument) -> None:
        super().__init__(parent)
        self.cached_sizes: dict[str, int] = {}
        self.stored: dict[str, list[StoredModel]] = {}  # by the name of their kind
        self.in_lm_studio: list[ModelOffer] = []
        self.sent: list[SentCopy] = []
        self._document = document
        self._background = Background(self)
        self._machine = document.setup.host.machine
        self._signs: object = None
        document.changed.connect(self._follow)
        self._follow()

    def read(self) -> None:
        self._background.start("lists", partial(_read, self._machine), self._take, self._document.failed.emit)

    def _follow(self) -> None:
        setup = self._document.setup
        if setup.host.machine is not self._machine:
            self._machine = setup.host.machine
            self._take(({}, {}, [], []))
        signs = (self._machine, setup.host.off_note, setup.weights_here)
        if signs != self._signs:
            self._signs = signs
            self.read()

    def _take(self, lists: _Lists | None) -> None:
        if lists:
            self.cached_sizes, self.stored, self.in_lm_studio, self.sent = lists


def _read(machine: Machine) -> _Lists | None:
    """Returns None while the link is down, which the window already says."""
    with suppress(UnreachableError):
        models = machine.models
        return models.cached(), models.stored(), machine.offers.in_lm_studio(), machine.files.sent()
    return None
