"""Labels, buttons and cards. Text is plain: model names and engine output must not be read as markup."""

import html
from collections.abc import Callable

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QScrollArea,
    QToolTip,
    QVBoxLayout,
    QWidget,
)

GAP = 12


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    if wrap:
        widget.setWordWrap(True)
        widget.setMinimumWidth(1)  # a long path must not widen the window
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return widget


class ElidedLabel(QLabel):
    """One line that gives way when there is no room for it. It is then whole in the tooltip."""

    def __init__(self, role: str = "", alignment: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setAlignment(alignment | Qt.AlignmentFlag.AlignVCenter)

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.drawFrame(painter)
            painter.drawText(self.contentsRect(), self.alignment(), self._shown_text())

    def event(self, event: QEvent) -> bool:
        if is_tip_request(event) and self._shown_text() != self.text():
            return show_whole_text(self, event, self.text())
        return super().event(event)

    def _shown_text(self) -> str:
        room = self.contentsRect().width() + 1
        return self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, room)


def button(text: str, tip: str, on_click: Callable[[], object], role: str = "") -> QPushButton:
    widget = QPushButton(no_mnemonic(text))
    widget.setProperty("role", role)
    widget.setCursor(Qt.CursorShape.PointingHandCursor)
    widget.clicked.connect(lambda: on_click())
    set_tip(widget, tip)
    return widget


def attach_menu(menu_button: QPushButton, menu: QMenu) -> None:
    """Gives a button its menu, so that it looks neither focused nor pointed at after a click.

    While a menu is open, Qt does not tell its button that the pointer has left.
    """

    def forget_pointer() -> None:
        menu_button.setAttribute(Qt.WidgetAttribute.WA_UnderMouse, False)
        menu_button.update()

    menu_button.setMenu(menu)
    menu_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    menu.aboutToHide.connect(forget_pointer)


def no_mnemonic(text: str) -> str:
    return text.replace("&", "&&")


def as_tip(text: str) -> str:
    """Returns markup that makes a tooltip show the text as it is."""
    return f"<p>{html.escape(text).replace(chr(10), '<br>')}</p>" if text else ""


def set_tip(widget: QWidget, text: str) -> None:
    widget.setToolTip(as_tip(text))


def is_tip_request(event: QEvent) -> bool:
    return event.type() == QEvent.Type.ToolTip


def show_whole_text(widget: QWidget, request: QEvent, text: str) -> bool:
    """Answers a request for a tooltip with a text that is cut off, above the tip that is usual there."""
    assert isinstance(request, QHelpEvent)
    holder = widget
    while not holder.toolTip() and not holder.isWindow() and (parent := holder.parentWidget()):
        holder = parent
    usual = holder.toolTip()
    is_said = html.escape(text) in usual
    QToolTip.showText(request.globalPos(), usual if is_said else as_tip(text) + usual, widget)
    return True


def set_tone(widget: QWidget, tone: str) -> None:
    """Colours a widget as good, caution or bad, through the style sheet."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def _fill(layout: QBoxLayout, items: tuple[QWidget | QBoxLayout | None, ...], spacing: int) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)


def row(*items: QWidget | QBoxLayout | None, spacing: int = 6) -> QHBoxLayout:
    """Lays the items out from left to right. None stands for a stretch."""
    layout = QHBoxLayout()
    _fill(layout, items, spacing)
    return layout


def column(*items: QWidget | QBoxLayout | None, spacing: int = GAP) -> QVBoxLayout:
    """Lays the items out from top to bottom. None stands for a stretch."""
    layout = QVBoxLayout()
    _fill(layout, items, spacing)
    return layout


def dialog_form(dialog: QWidget) -> QFormLayout:
    form = QFormLayout(dialog)
    form.setContentsMargins(18, 16, 18, 14)
    form.setHorizontalSpacing(GAP)
    form.setVerticalSpacing(8)
    return form


def _update_layouts(widget: QWidget) -> None:
    """Lays out from the inside, at once. Qt would take a turn of the event loop for each level."""
    for child in widget.children():
        if isinstance(child, QWidget):
            _update_layouts(child)
    if layout := widget.layout():
        layout.activate()


def grow_to_fit(dialog: QWidget) -> None:
    """Makes room for wrapped text, which does not make a window grow by itself."""
    _update_layouts(dialog)
    if layout := dialog.layout():
        dialog.resize(dialog.width(), max(dialog.height(), layout.totalHeightForWidth(dialog.width())))


def scrolling(layout: QBoxLayout, width: int = 0) -> QScrollArea:
    """Returns a scroll area whose bar is the gap to its right, so that nothing moves when it appears."""
    area = QScrollArea()
    content = QWidget()
    content.setLayout(layout)
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
    bar = area.verticalScrollBar()
    bar.setEnabled(False)
    bar.setRange(0, 0)
    bar.rangeChanged.connect(lambda _, most: bar.setEnabled(most > 0))
    if width:
        area.setFixedWidth(width + GAP)
    return area


class Card(QFrame):
    """A rounded panel with an optional heading, which pages are built from. Content goes into `body`."""

    def __init__(self, title: str | QWidget = "", *beside: QWidget) -> None:
        super().__init__()
        self.setObjectName("card")
        self.body = column(spacing=4)
        self.body.setContentsMargins(14, 10, 14, 12)
        self.setLayout(self.body)
        if title:
            self.heading = row(label(title, "title") if isinstance(title, str) else title, None, *beside)
            self.body.addLayout(self.heading)
            self.body.addSpacing(2)

    def add(self, *widgets: QWidget) -> None:
        for widget in widgets:
            self.body.addWidget(widget)
