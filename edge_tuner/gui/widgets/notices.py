"""Messages that say what happened, and offer the change as a button."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QGridLayout, QWidget

from edge_tuner.gui.widgets.basics import button, column, label, row, set_tone

SIGNS = {"good": "✓", "caution": "⚠", "bad": "✕", "plain": "•"}
_LETTERS_A_BUTTON = 11  # with more, the buttons go below the text


class Offer(NamedTuple):
    text: str
    accept: Callable[[], object]


class Message(NamedTuple):
    tone: str
    text: str
    offers: Sequence[Offer] = ()


class _Notice(QFrame):
    def __init__(self, across: int) -> None:
        super().__init__()
        self._across = across
        self.setObjectName("notice")
        self._sign, self._text, self._buttons = label(), label(wrap=True), QGridLayout()
        self._offers: Sequence[Offer] = ()
        self._line = row(self._sign, self._text, spacing=8)
        self._line.setStretch(1, 1)
        self._body = column(self._line, spacing=6)
        self._body.setContentsMargins(12, 8, 12, 8)
        self._holder = QWidget(self)
        self._holder.setLayout(self._buttons)
        self._buttons.setContentsMargins(0, 0, 0, 0)
        self.setLayout(self._body)

    def show_message(self, message: Message) -> None:
        for widget in (self, self._sign, self._text):
            set_tone(widget, message.tone)
        self._sign.setText(SIGNS[message.tone])
        self._text.setText(message.text)
        same = [offer.text for offer in message.offers] == [offer.text for offer in self._offers]
        self._offers = message.offers
        self._holder.setVisible(bool(message.offers))
        if not same:
            self._make_buttons()

    def _make_buttons(self) -> None:
        while (item := self._buttons.takeAt(0)) and (old := item.widget()):
            old.hide()
            old.deleteLater()
        self._buttons.setColumnStretch(self._across, 1)
        for index, offer in enumerate(self._offers):
            made = button(offer.text, f"{offer.text}.", partial(self._accept, index))
            self._buttons.addWidget(made, *divmod(index, self._across))
        short = sum(len(offer.text) for offer in self._offers) < _LETTERS_A_BUTTON * self._across
        (self._line if short else self._body).addWidget(self._holder)

    def _accept(self, index: int) -> None:
        self._offers[index].accept()


class Notices(QWidget):
    """Takes no room while it has nothing to say."""

    def __init__(self, buttons_across: int = 2) -> None:
        super().__init__()
        self._buttons_across = buttons_across
        self.messages: Sequence[Message] = ()
        self._notices: list[_Notice] = []
        self._column = column(spacing=6)
        self.setLayout(self._column)
        self.hide()

    def show_messages(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        while len(self._notices) < len(messages):
            self._notices.append(_Notice(self._buttons_across))
            self._column.addWidget(self._notices[-1])
        for index, notice in enumerate(self._notices):
            if index < len(messages):
                notice.show_message(messages[index])
            notice.setVisible(index < len(messages))
        self.setVisible(bool(messages))

    def show_until_answered(self, message: Message) -> None:
        def take(offer: Offer) -> None:
            self.show_messages([])
            offer.accept()

        choices = [Offer(offer.text, partial(take, offer)) for offer in message.offers]
        self.show_messages([message._replace(offers=choices)])
