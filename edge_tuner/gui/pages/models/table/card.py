"""The table with the controls that narrow and sort it, and the line that says how the search stands."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QStackedLayout, QWidget

from edge_tuner.app.models.listing import Narrowing
from edge_tuner.app.models.ranking.rows import Row
from edge_tuner.gui.pages.models.table.columns import TableColumn, sorted_rows
from edge_tuner.gui.pages.models.table.status import Status
from edge_tuner.gui.pages.models.table.view import RankingTable
from edge_tuner.gui.widgets.building_blocks import Card, button, column, label, no_mnemonic, row, set_tip
from edge_tuner.gui.widgets.clamped_label import ClampedLabel
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.notices import NoticeAction
from edge_tuner.schema.models.offer import ModelOffer

_BEST_OF_EACH = "best"
_EVERY_FILE = "every"
_ON_DEVICE = "here"
_BEST_FIRST = ""
_CONTROL_HEIGHT = 26
_LONGEST_SEARCH = 300


class _SearchBox(QLineEdit):
    left = Signal()  # towards the rows

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Down, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.left.emit()
        elif event.key() == Qt.Key.Key_Escape:
            self.clear()
        else:
            super().keyPressEvent(event)


class TableCard(Card):
    """Holds what the user has asked to see. When it emits `changed`, the page lists the rows again."""

    changed = Signal()

    def __init__(self, on_more: Callable[[], object]) -> None:
        super().__init__()
        self.family: ModelOffer | None = None  # a file of the one model that is listed
        self._is_reversed = False
        self._on_advice: Callable[[], object] = lambda: None
        self.table = RankingTable()
        self.search = _SearchBox()
        self.search.setAccessibleName("Search")
        self.search.setMaxLength(_LONGEST_SEARCH)
        self.search.setPlaceholderText("Search here and on Hugging Face: qwen3 8b")
        set_tip(self.search, "Words of a model's name, a quantization, or a Hugging Face id (Ctrl+F).")
        self.all_models = button("All models", "List all models again.", lambda: self.narrow_to(None), "chip")
        self.all_models.hide()
        self.listed = ChoiceEditor({}, lambda _: self.changed.emit())
        self.listed.setAccessibleName("Files to list")
        set_tip(self.listed, "A model comes in several files. The files that you have are always listed.")
        self.order = ChoiceEditor({_BEST_FIRST: "Best first"}, self._choose_order)
        self.order.setAccessibleName("Order")
        set_tip(self.order, "The order of the rows. A click on a column's title also sorts.")
        for control, width in ((self.listed, 160), (self.order, 136)):
            control.setFixedWidth(width)
        for part in (self.search, self.all_models, self.listed, self.order):
            part.setFixedHeight(_CONTROL_HEIGHT)
        self.emptiness = label(role="muted", wrap=True)
        self.emptiness.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.advice = button("List all models", "Do as the text above says.", lambda: self._on_advice())
        self.status = ClampedLabel(2)
        self.more = button("More results", "Ask Hugging Face for the next models.", on_more)
        self._lay_out()
        self._offer_listings()
        self.search.textChanged.connect(self._note_typing)
        self.search.left.connect(self.table.setFocus)
        self.table.sort_wanted.connect(self._sort_by)

    @property
    def narrowing(self) -> Narrowing:
        return Narrowing(
            words=self.search.text().strip(),
            family=self.family.family if self.family else "",
            is_on_device=self.listed.currentData() == _ON_DEVICE,
        )

    @property
    def lists_each_model_once(self) -> bool:
        return self.listed.currentData() == _BEST_OF_EACH and not self._is_narrowed

    def narrow_to(self, offer: ModelOffer | None, words: str = "") -> None:
        """Lists every file of the offer's model, or else those that have the words, or else all."""
        self.search.setText(words)
        self.family = offer
        self.listed.show_value(_BEST_OF_EACH)
        self._note_narrowing()

    def show_question(self, *, is_of_devices: bool) -> None:
        why_unused = "This is for the list of models. Every device is listed." if is_of_devices else ""
        for control in (self.search, self.listed, self.all_models):
            enable_unless(control, why_unused)

    def in_order(self, rows: Sequence[Row], columns: Sequence[TableColumn]) -> Sequence[Row]:
        """Returns the rows in the order that the user has chosen, among those that these columns allow."""
        by_column = {
            part.title: f"By {part.title if part.title.isupper() else part.title.lower()}" for part in columns
        }
        self.order.set_choices({_BEST_FIRST: "Best first", **by_column})
        chosen = next((part for part in columns if part.title == self.order.currentData()), None)
        return sorted_rows(rows, chosen, is_reversed=self._is_reversed) if chosen else rows

    def show_rows(self, columns: Sequence[TableColumn], rows: dict[str, Row]) -> None:
        self.table.show_rows(columns, rows)
        self.table.show_headings(self.order.currentData(), is_reversed=self._is_reversed)
        if rows:
            self._stack.setCurrentWidget(self.table)

    def show_emptiness(self, text: str, advice: NoticeAction | None = None) -> None:
        self.emptiness.setText(text)
        self.advice.setVisible(bool(advice))
        if advice:
            self.advice.setText(no_mnemonic(advice.text))
            self._on_advice = advice.run
        self._stack.setCurrentIndex(1)

    def show_status(self, status: Status) -> None:
        self.status.show_text(status.text, status.tone, status.tip)
        if not status.button and self.more.hasFocus():
            self.table.setFocus()
        self.more.setText(status.button or "More results")
        self.more.setVisible(bool(status.button))

    @property
    def _is_narrowed(self) -> bool:
        return bool(self.family or self.search.text().strip())

    def _lay_out(self) -> None:
        empty = QWidget()
        empty.setLayout(column(None, self.emptiness, row(None, self.advice, None), None))
        holder = QWidget()
        self._stack = QStackedLayout(holder)
        self._stack.addWidget(self.table)
        self._stack.addWidget(empty)
        foot = row(self.status, self.more)
        foot.setStretch(0, 1)
        self.body.setContentsMargins(10, 10, 10, 6)
        self.body.addLayout(row(self.all_models, self.search, self.listed, self.order))
        self.body.addWidget(holder, 1)
        self.body.addLayout(foot)

    def _note_typing(self) -> None:
        self.family = None
        self._note_narrowing()

    def _note_narrowing(self) -> None:
        if self.family:
            title = self.fontMetrics().elidedText(self.family.title, Qt.TextElideMode.ElideRight, 200)
            self.all_models.setText(no_mnemonic(f"Files of {title}  ✕"))
        elif self.all_models.hasFocus():
            self.search.setFocus()
        self.all_models.setVisible(bool(self.family))
        self._offer_listings()
        self.changed.emit()

    def _offer_listings(self) -> None:
        """Someone who looks for one model wants to see all of its files."""
        usual = {_BEST_OF_EACH: "Best of each model", _EVERY_FILE: "Every file"}
        first = {_BEST_OF_EACH: "Every file"} if self._is_narrowed else usual
        self.listed.set_choices({**first, _ON_DEVICE: "Downloaded"})

    def _choose_order(self, _title: str) -> None:
        self._is_reversed = False
        self.changed.emit()

    def _sort_by(self, title: str) -> None:
        """A first click sorts, a second reverses, and a third goes back to the ranking's own order."""
        is_again = title == self.order.currentData()
        self.order.show_value(_BEST_FIRST if is_again and self._is_reversed else title)
        self._is_reversed = is_again and not self._is_reversed
        self.changed.emit()
