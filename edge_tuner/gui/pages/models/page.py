"""Lays out the Models page, and passes between its cards and its background work."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QSizePolicy, QWidget

from edge_tuner.app.models.listing import Narrowing, best_of_each_model, in_their_places
from edge_tuner.app.models.ranking.order import best_models_first
from edge_tuner.app.models.ranking.rows import Ranking, Row
from edge_tuner.app.models.ranking.taking import is_current
from edge_tuner.gui.pages.models.chart.card import ChartCard
from edge_tuner.gui.pages.models.conditions import ConditionsCard
from edge_tuner.gui.pages.models.details import DetailsCard
from edge_tuner.gui.pages.models.recommendation import RecommendationCard
from edge_tuner.gui.pages.models.table.card import TableCard
from edge_tuner.gui.pages.models.table.columns import RowFacts, TableColumn, device_columns, model_columns
from edge_tuner.gui.pages.models.table.emptiness import Emptiness, of_another_task, of_no_match
from edge_tuner.gui.pages.models.table.status import Status, devices_status, models_status
from edge_tuner.gui.pages.models.work.adviser import Adviser
from edge_tuner.gui.pages.models.work.downloads import Downloads
from edge_tuner.gui.pages.models.work.hub_search import HubSearch
from edge_tuner.gui.pages.models.work.measuring import QualityMeasurer
from edge_tuner.gui.pages.models.work.ranker import BackgroundRanker, Question
from edge_tuner.gui.pages.models.work.taking import RowTaker, engines_note, setup_to_rank
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.state.rereading import read_models_again
from edge_tuner.gui.widgets.building_blocks import GAP, column, row
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.schema.models.hub_search import HubQuery
from edge_tuner.schema.models.offer import ModelOffer

_SIDE_WIDTH = 310
_LEAST_SIDE_HEIGHT = 180


class ModelsPage(Page):
    """Answers which model to take, or which device is enough.

    What arrives by itself moves nothing that the user is pointing at: new rows go to the end, and the
    selection and the recommendation stay, until the pointer has left. What the user asks for shows at once.
    """

    title = "Models"

    def __init__(self, context: PageContext) -> None:
        super().__init__(context.document)
        self._report = context.report
        self._ranker = BackgroundRanker(self)
        self._adviser = Adviser(self)
        self._search = HubSearch(self)
        self._downloads = Downloads(self)
        self._measurer = QualityMeasurer(context.runner, self)
        self._taker = RowTaker(self.document)
        self._shown_question: Question | None = None
        self._narrowing = Narrowing()
        self._wants_own_files = False
        self._admitted: dict[str, Row] = {}  # by key, with the rows that are folded away
        self._listed: dict[str, Row] = {}
        self._unfolded: set[str] = set()
        self._advice: Ranking | None = None  # the ranking whose recommendation is shown
        self._is_advice_for_question = False  # Until it is, the pointer does not hold it.
        self._selected = ""
        self._is_users_selection = False
        self.conditions = ConditionsCard(self.document, self.refresh)
        self.recommendation = RecommendationCard(self._take)
        self.rows = TableCard(self._search.fetch_more)
        self.table = self.rows.table
        self.details = DetailsCard(context, self._taker, self._downloads, self.rows.narrow_to)
        self.chart = ChartCard(self.document, self._measurer, self._draw)
        self._lay_out()
        self._connect(context)

    @property
    def is_settled(self) -> bool:
        """Whether nothing is being read, ranked or searched."""
        return not (self._ranker.is_busy or self._adviser.is_busy or self._search.is_busy)

    def search_for(self, words: str) -> None:
        self.conditions.which_model.click()
        self.rows.narrow_to(None, words)
        self.rows.search.setFocus()

    def show_own_files(self) -> None:
        """Lists the quantizations of the project's model, once the offers have been read."""
        self.conditions.which_model.click()
        self._wants_own_files = True
        self._show_arrival()
        self.table.setFocus()

    def refresh(self) -> None:
        is_of_devices = self.conditions.which_device.isChecked()
        self._taker.is_of_devices = is_of_devices
        self.conditions.refresh()
        self.rows.show_question(is_of_devices=is_of_devices)
        self._ranker.ask(Question(setup_to_rank(self.document), self.document.service, is_of_devices))
        if (family := self.rows.family) and family.model.task != self.document.setup.task:
            self.rows.narrow_to(None)
        self._ask_hub()
        self._show_arrival()

    def restyle(self) -> None:
        self.table.forget_colors()
        self._draw()

    def release(self) -> None:
        self._ranker.pause()
        self._search.pause()
        self._downloads.cancel_all()

    def hideEvent(self, event: QHideEvent) -> None:
        self._ranker.forget_reading()  # Other programs add and delete models too.
        self._search.pause()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            QTimer.singleShot(0, self, self._show_arrival)  # by then, the next widget has been entered
        return False

    def _lay_out(self) -> None:
        main = column(self.recommendation, self.rows)
        main.setStretch(1, 1)
        side = column(self.details, self.chart)
        side.setStretch(0, 1)
        side.setStretch(1, 1)
        for card in (self.details, self.chart):  # Each gets half, whatever it holds.
            card.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Ignored)
            card.setMinimumHeight(_LEAST_SIDE_HEIGHT)
            card.setFixedWidth(_SIDE_WIDTH)
        layout = column(self.conditions, row(main, side, spacing=GAP))
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def _connect(self, context: PageContext) -> None:
        self._ranker.changed.connect(self._show_arrival)
        self._ranker.progressed.connect(self.recommendation.show_progress)
        self._adviser.changed.connect(self._draw)
        self._search.changed.connect(self._pass_on_found)
        self._downloads.progressed.connect(self._draw)
        self._downloads.ended.connect(self._note_files_changed)
        self._measurer.ended.connect(self._note_measured)
        context.runner.ended.connect(self._read_again)
        context.link.changed.connect(self._read_again)
        self.rows.changed.connect(self._show_request)
        self.table.picked.connect(self._select)
        self.table.confirmed.connect(self.details.take.click)
        self.chart.scatter.picked.connect(self._select)
        self.chart.measure.pressed.connect(self._keep_selection)
        for action in (self.details.take, self.details.download, self.details.delete):
            action.pressed.connect(self._keep_selection)
        for part in (self.table, self.recommendation, self.details, self.chart):
            part.installEventFilter(self)
        find = QShortcut(QKeySequence.StandardKey.Find, self)
        find.activated.connect(lambda: self.rows.search.setFocus(Qt.FocusReason.ShortcutFocusReason))

    # What is asked

    def _ask_hub(self) -> None:
        narrowing = self.rows.narrowing
        text = narrowing.words
        if (family := self.rows.family) and (family.model.hub_id or family.model.original_id):
            text = family.title  # The name of a file of the user's own stays on this computer.
        is_wanted = not (self._taker.is_of_devices or narrowing.is_on_device)
        query = HubQuery(text if is_wanted else "", self.document.setup.task)
        self._search.search(self.document.whole.host.machine, query)
        self._ranker.add_found(self._found_offers())

    def _found_offers(self) -> list[ModelOffer]:
        """A download keeps its row when the search that found it is over."""
        going = self._downloads.on(self.document.whole.host.machine).values()
        return [*self._search.offers, *(work.offer for work in going if work.is_download)]

    def _pass_on_found(self) -> None:
        self._ranker.add_found(self._found_offers())
        self._draw()

    def _read_again(self) -> None:
        self._ranker.forget_reading()
        self._refresh_if_shown()

    def _note_files_changed(self, offer: ModelOffer, tone: str, text: str) -> None:
        if any(is_current(setup, offer) for setup in self.document.whole.services.values()):
            read_models_again(self.document)
        is_in_view = self.isVisible() and self._selected == offer.reference
        if tone == "bad" or (tone == "good" and not is_in_view):
            self._report(Notice(tone, text))
        self._read_again()

    def _note_measured(self, error: str) -> None:
        if error:
            self._report(Notice("bad", error))
        self._read_again()

    # What is listed

    def _key(self, ranked: Row) -> str:
        return ranked.device if self._taker.is_of_devices else ranked.offer.reference

    def _show_request(self) -> None:
        if not self.isVisible():
            return
        if self.rows.narrowing != self._narrowing:
            self._narrowing = self.rows.narrowing
            self._unfolded.clear()
            self._is_users_selection = False
            self._ask_hub()
        self._list(is_requested=True)

    def _show_arrival(self) -> None:
        if not self.isVisible():
            return
        if self._wants_own_files and (own := self._own_offer()):
            self._wants_own_files = False
            self.rows.narrow_to(own)
        elif not self._ranker.is_busy:  # The model is gone, so all are listed.
            self._wants_own_files = False
        answered = self._ranker.answered
        is_new = not (answered and self._shown_question and answered.has_conditions_of(self._shown_question))
        self._shown_question = answered
        self._list(is_requested=is_new)

    def _own_offer(self) -> ModelOffer | None:
        return next((offer for offer in self._ranker.offers if is_current(self.document.setup, offer)), None)

    def _list(self, *, is_requested: bool) -> None:
        """Works out the rows and the selection, and draws them."""
        self._admitted = {self._key(one): one for one in self._admitted_rows()}
        if is_requested:
            self._is_advice_for_question = False
        keys = self._listed_keys()
        if not is_requested and self.table.underMouse():
            keys = in_their_places(self.table.keys, keys, self._admitted)
        self._listed = {key: self._admitted[key] for key in keys}
        is_in_use = any(_is_in_use(part) for part in (self.table, self.details, self.chart))
        may_follow = not self._is_users_selection and (is_requested or not is_in_use)
        earlier = self._selected
        if may_follow or self._selected not in self._listed:
            self._selected = next((key for key in self._admitted if key in self._listed), "")
        self._draw(reveal=is_requested or self._selected != earlier)

    def _admitted_rows(self) -> Sequence[Row]:
        """Returns the rows that the user wants to see, best first, and asks for advice on them."""
        ranking = self._ranker.ranking
        if not ranking or self._taker.is_of_devices:
            self._adviser.take(ranking)
            return self._ranker.rows
        found = {offer.reference for offer in self._search.offers}
        rows = best_models_first(
            [one for one in self._ranker.rows if self._narrowing.admits(one.offer, found)]
        )
        self._adviser.advise_on(ranking, rows)
        return rows

    def _listed_keys(self) -> list[str]:
        if not (ranking := self._ranker.ranking):
            return []
        rows = list(self._admitted.values())
        if self.rows.lists_each_model_once and not self._taker.is_of_devices:
            rows = best_of_each_model(rows, self._unfolded)
        return [self._key(one) for one in self.rows.in_order(rows, self._columns(ranking))]

    def _take_advice(self) -> None:
        """The Take button under the pointer keeps its row, for as long as that row is there."""
        shown = self.recommendation.row
        is_held = shown and self.recommendation.underMouse() and self._key(shown) in self._admitted
        if not (is_held and self._is_advice_for_question):
            self._advice = self._adviser.advice
            self._is_advice_for_question = not self._adviser.is_busy

    def _select(self, key: str) -> None:
        self._selected = key
        self._keep_selection()
        if key in self._listed:
            self._draw(reveal=True)
        else:
            self._list(is_requested=True)

    def _keep_selection(self) -> None:
        self._is_users_selection = True
        self._unfolded.add(self._selected)

    def _take(self, recommended: Row) -> None:
        self._select(self._key(recommended))
        self.table.setFocus()
        self._taker.take(recommended)

    # What is drawn

    def _columns(self, ranking: Ranking) -> list[TableColumn]:
        going = self._downloads.on(self.document.whole.host.machine)
        advised = self._advice and self._advice.recommended
        facts = RowFacts(
            recommended=self._admitted.get(self._key(advised)) if advised else None,
            is_taken=self._taker.is_taken,
            arriving={name: work.share or 0 for name, work in going.items() if work.is_download},
        )
        return (device_columns if self._taker.is_of_devices else model_columns)(ranking, facts)

    def _draw(self, *, reveal: bool = False) -> None:
        if not self.isVisible():
            return
        self._take_advice()
        ranking = self._ranker.ranking
        is_of_devices = self._taker.is_of_devices
        self.rows.show_rows(self._columns(ranking) if ranking else [], self._listed)
        self.table.show_selected(self._selected, reveal=reveal)
        self.details.show_row(ranking, self._listed.get(self._selected), is_of_devices=is_of_devices)
        if not self._listed:
            self.chart.show_nothing()
            self.rows.show_emptiness(*self._emptiness())
        elif is_of_devices:
            self.chart.show_devices(self._listed, self._selected)
        else:
            self.chart.show_models(self._admitted, self._listed, self._selected, self._ranker.offers)
        self._draw_recommendation()
        self.rows.show_status(self._status())

    def _draw_recommendation(self) -> None:
        card = self.recommendation
        card.show_busy(is_busy=self._ranker.is_working)
        if self._ranker.problem:
            card.show_none("Nothing can be ranked", self._ranker.problem, "bad")
        elif self._ranker.is_outdated:
            card.show_none("Working it out…", "Until then, the rows below are those from before your change.")
        elif not self._advice:
            card.show_none("Working it out…", "Each is planned for the device, and tried on the workload.")
        elif not self._advice.rows:
            card.show_none(
                "Nothing to recommend", "The recommendation is the best of the rows that are listed."
            )
        elif best := self._advice.recommended:
            name = best.device_title if self._taker.is_of_devices else best.offer.label
            card.show_ranking(
                self._advice, name, self._taker.button_text(best, "Take it"), self._taker.why_not(best)
            )
        else:
            is_narrowed = self._narrowing != Narrowing() and not self._taker.is_of_devices
            headline = "None of those listed is recommended" if is_narrowed else "None is recommended"
            card.show_why_none(headline, self._advice)

    def _status(self) -> Status:
        ranking = self._ranker.ranking
        if not ranking:
            return Status("")
        listed = list(self._listed.values())
        if self._taker.is_of_devices:
            return devices_status(listed, ranking.skipped)
        admitted = list(self._admitted.values())
        note = f"{self._ranker.note} {engines_note(self.document)}".strip()
        return models_status(listed, admitted, self._search, ranking.skipped, note)

    def _emptiness(self) -> Emptiness:
        if self._ranker.problem:
            return Emptiness("", NoticeAction("Try again", self._read_again))
        if not self._ranker.ranking:
            return Emptiness("Ranking…")
        if explained := of_another_task(self.document, self._ranker.offers, self._narrowing):
            return explained
        if self._search.is_busy or (self._search.offers and self._ranker.is_busy):
            return Emptiness("Searching Hugging Face…")
        return of_no_match(self._narrowing, self._search, partial(self.rows.narrow_to, None))


def _is_in_use(part: QWidget) -> bool:
    focused = part.window().focusWidget()
    return part.underMouse() or part is focused or (focused is not None and part.isAncestorOf(focused))
