"""Keeps the page's ranking up to date with the project, and with the models that are found."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from edge_tuner.app.models.offers.merging import merged
from edge_tuner.app.models.offers.offline import family_offers, offline_offers
from edge_tuner.app.models.ranking.grounds import Grounds, read_grounds
from edge_tuner.app.models.ranking.ranker import rank_devices, rank_models
from edge_tuner.app.models.ranking.rows import Ranking, Row
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.gui.state.background import Background
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.search.rig import StopFlag

_TOPIC = "ranking"
_SETTLE_MS = 60  # so that a held arrow key starts one ranking


class Question(NamedTuple):
    """What is to be ranked."""

    setup: AnySetup
    service: str
    is_of_devices: bool

    def has_subject_of(self, other: "Question") -> bool:
        """Whether the other's rows may stay in view, and be acted on, while this one is being answered."""
        return self._subject() == other._subject()

    def has_conditions_of(self, other: "Question") -> bool:
        """Whether the user has asked nothing new, and so expects the rows to stay where they are."""
        return self.has_subject_of(other) and self._conditions() == other._conditions()

    def _subject(self) -> object:
        task = self.setup.services[self.service].task
        return self.setup.host.machine, self.service, task, self.is_of_devices

    def _conditions(self) -> object:
        project = self.setup.services[self.service].project
        varied = project.model if self.is_of_devices else (project.device, project.power_mode)
        return varied, project.workload, project.targets


class _Reading(NamedTuple):
    """What the machine has said."""

    offers: list[ModelOffer]
    note: str
    grounds: Grounds


class BackgroundRanker(QObject):
    """Reads the offers, ranks them, and then ranks only what a search adds. The Models page makes it."""

    changed = Signal()
    progressed = Signal(float)  # the share that is done

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.ranking: Ranking | None = None  # It may be that of an earlier question.
        self.answered: Question | None = None  # what `ranking` is about
        self.problem = ""
        self._asked: Question | None = None
        self._reading: _Reading | None = None
        self._read_for: object = None
        self._found: Sequence[ModelOffer] = ()
        self._ranked: dict[str, ModelOffer] | None = None  # None until the question has its own rows
        self._background = Background(self)
        self._superseded = StopFlag()
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._advance)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive() or self.is_working

    @property
    def is_working(self) -> bool:
        return self._background.busy(_TOPIC)

    @property
    def is_outdated(self) -> bool:
        """Whether the ranking is for another device or other traffic than is now asked about."""
        return bool(self._asked and self.answered and not self._asked.has_conditions_of(self.answered))

    @property
    def offers(self) -> list[ModelOffer]:
        """Those of every task, with what the search has found."""
        return merged(self._reading.offers if self._reading else (), self._found)

    @property
    def note(self) -> str:
        """Why the list may lack models."""
        return self._reading.note if self._reading else ""

    @property
    def rows(self) -> list[Row]:
        """The ranking's rows, without those of a search that is over."""
        if not (self.ranking and self.answered):
            return []
        if self.answered.is_of_devices:
            return list(self.ranking.rows)
        offered = {offer.reference for offer in self.offers}
        return [row for row in self.ranking.rows if row.offer.reference in offered]

    def ask(self, question: Question) -> None:
        if not self._asked or not _is_same(question, self._asked):
            self.pause()
            self._asked = question
            self._ranked = None
            self.problem = ""
            if self.answered and not question.has_subject_of(self.answered):
                self.ranking = None
                self.answered = None
        if not self.is_busy:
            self._timer.start(_SETTLE_MS)

    def add_found(self, offers: Sequence[ModelOffer]) -> None:
        """Takes all that the search now has. Only those that are new get ranked."""
        self._found = offers
        if not self.is_busy:
            self._timer.start(0)

    def forget_reading(self) -> None:
        """Has the next `ask` read the machine again, whose files, runs or measurements may have changed."""
        self.pause()
        self._read_for = None
        self.problem = ""

    def pause(self) -> None:
        """Ends the work that is going on. The next `ask` takes it up again."""
        self._timer.stop()
        self._superseded.set()
        self._background.cancel(_TOPIC)

    def _advance(self) -> None:
        """Starts the next piece of work, if there is any."""
        question = self._asked
        if question and not self.problem:
            if self._read_for != _sources_of(question):
                take = partial(self._take_reading, question)
                self._background.start(_TOPIC, partial(_read, question), take, self._fail)
            elif self._ranked is None or self._unranked(question):
                self._rank(question)
        self.changed.emit()

    def _unranked(self, question: Question) -> list[ModelOffer]:
        ranked = self._ranked or {}
        offers = [] if question.is_of_devices else self.offers
        return [offer for offer in offers if ranked.get(offer.reference) != offer]

    def _take_reading(self, question: Question, reading: _Reading) -> None:
        if self._reading and reading.grounds != self._reading.grounds:
            self._ranked = None
        self._reading = reading
        self._read_for = _sources_of(question)
        self._advance()

    def _rank(self, question: Question) -> None:
        assert self._reading
        self._superseded = superseded = StopFlag()
        offers = self._unranked(question)
        grounds = self._reading.grounds
        tell = self._progress_teller(superseded)

        def work() -> Ranking:
            setup, service, is_of_devices = question
            if is_of_devices:
                return rank_devices(setup, grounds, service=service, check=superseded.check, on_progress=tell)
            return rank_models(
                setup, offers, grounds, service=service, check=superseded.check, on_progress=tell
            )

        self._background.start(_TOPIC, work, partial(self._take_ranking, question, offers), self._fail)

    def _progress_teller(self, superseded: StopFlag) -> Callable[[float], None]:
        """Returns what the ranking's thread calls. It passes on only each tenth, to spare the GUI thread."""
        told = set()

        def show(share: float) -> None:
            if not superseded.is_set:
                self.progressed.emit(share)

        def tell(share: float) -> None:
            if (tenth := round(share, 1)) not in told:
                told.add(tenth)
                self._background.post(partial(show, tenth))

        return tell

    def _take_ranking(self, question: Question, offers: list[ModelOffer], ranking: Ranking) -> None:
        ranked_now = {offer.reference: offer for offer in offers}
        if self.ranking and self._ranked is not None:
            earlier = (row for row in self.ranking.rows if row.offer.reference not in ranked_now)
            skipped = (*self.ranking.skipped, *ranking.skipped)
            ranking = self.ranking._replace(rows=(*earlier, *ranking.rows), skipped=skipped)
        self.ranking = ranking
        self.answered = question
        self._ranked = (self._ranked or {}) | ranked_now
        self._advance()

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self.ranking = None
        self.answered = None
        self._ranked = None
        self.changed.emit()


def _is_same(one: Question, other: Question) -> bool:
    return (
        one.has_subject_of(other)
        and one.setup.project == other.setup.project
        and one.setup.host is other.setup.host
    )


def _sources_of(question: Question) -> object:
    """Returns what a reading depends on."""
    host = question.setup.host
    project = question.setup.services[question.service].project
    return host.machine, host.off_note, project.device, project.power_mode, project.model


def _read(question: Question) -> _Reading:
    setup = question.setup.services[question.service]
    machine = setup.host.machine
    offline = offline_offers(machine)
    own: list[ModelOffer] = []
    with suppress(EdgeTunerError):  # The project's model may be only a server's name, or have been deleted.
        own = family_offers(machine, setup.project.model, setup.project.engine)
    offers = merged(offline.offers, own)
    return _Reading(offers, offline.note, read_grounds(question.setup, offers))
