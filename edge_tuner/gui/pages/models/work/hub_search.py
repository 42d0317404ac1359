"""Searches Hugging Face while the user types."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event

from msgspec.structs import replace
from PySide6.QtCore import QObject, QTimer, Signal

from edge_tuner.app.models.offers.merging import merged
from edge_tuner.app.models.offers.search import search_hub
from edge_tuner.gui.state.background import Background
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.models.hub_search import HubQuery, HubResult
from edge_tuner.schema.models.offer import ModelOffer, Skipped

_TOPIC = "searching"
_TYPING_PAUSE_MS = 300
_FEWEST_LETTERS = 2


class HubSearch(QObject):
    """Holds one search and its pages. A new one cancels the last. The Models page makes it."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.query: HubQuery | None = None
        self.offers: list[ModelOffer] = []
        self.skipped: list[Skipped] = []
        self.trouble = ""
        self._machine: Machine | None = None
        self._page_due: str | None = None  # the page to ask for; None after the last
        self._is_wanted = False  # that page has been asked for, and has not arrived
        self._background = Background(self)
        self._cancelled = Event()
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive() or self._background.busy(_TOPIC)

    @property
    def has_more(self) -> bool:
        """Whether there is a further page, or one that failed, to ask for."""
        return self._page_due is not None and not self.is_busy

    def search(self, machine: Machine, query: HubQuery) -> None:
        """Begins once the typing pauses. Asking for the same again only takes up a paused search."""
        wanted = query if len(query.text) >= _FEWEST_LETTERS else None
        if wanted != self.query or machine is not self._machine:
            self.pause()
            self.query = wanted
            self.offers = []
            self.skipped = []
            self.trouble = ""
            self._machine = machine
            self._page_due = "" if wanted else None
            self._is_wanted = bool(wanted)
        if self._is_wanted and not self.is_busy:
            self._timer.start(_TYPING_PAUSE_MS)

    def fetch_more(self) -> None:
        if self.has_more:
            self.trouble = ""
            self._is_wanted = True
            self._start()
            self.changed.emit()

    def pause(self) -> None:
        self._timer.stop()
        self._cancelled.set()
        self._background.cancel(_TOPIC)

    def _start(self) -> None:
        assert self.query
        assert self._machine
        self._cancelled = cancelled = Event()
        query = replace(self.query, page=self._page_due)
        work = partial(
            search_hub,
            self._machine,
            query,
            on_offers=self._batch_teller(cancelled),
            cancelled=cancelled.is_set,
        )
        self._background.start(_TOPIC, work, self._take_page, self._fail)

    def _batch_teller(self, cancelled: Event) -> Callable[[Sequence[ModelOffer]], None]:
        """Returns what the search's thread calls with the offers whose headers it has read."""

        def take(offers: Sequence[ModelOffer]) -> None:
            if not cancelled.is_set():
                self.offers = merged(self.offers, offers)
                self.changed.emit()

        return lambda offers: self._background.post(partial(take, offers))

    def _take_page(self, result: HubResult) -> None:
        self.offers = merged(self.offers, result.offers)
        self.skipped += [skipped for skipped in result.skipped if skipped not in self.skipped]
        if result.trouble:
            self._fail(result.trouble.message)
            return
        self._is_wanted = False
        self._page_due = result.next_page or None
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self._is_wanted = False
        self.trouble = problem
        self.changed.emit()
