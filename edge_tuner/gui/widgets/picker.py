"""A button in the top bar that shows a choice under its caption, and opens a menu of the others."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QMenu, QPushButton, QSizePolicy

from edge_tuner.gui.shell.theme import colors, sized_font
from edge_tuner.gui.widgets.building_blocks import (
    attach_menu,
    is_tip_request,
    no_mnemonic,
    set_tip,
    show_whole_text,
)
from edge_tuner.gui.widgets.disabling import enable_unless

WIDEST_PICKER = 240

_PADDING = 34


class Picker(QPushButton):
    """One of the top bar's choices. A module of `bars.pickers` fills its menu."""

    def __init__(self, caption: str, fill: Callable[["Picker"], None], least_width: int = 130) -> None:
        """`fill` adds the choices, each time that the menu opens."""
        super().__init__()
        self.value = ""
        self._caption = caption
        self._state = ""
        self._is_amiss = False
        self._least_width = least_width
        self.setAccessibleName(caption)
        self._menu = QMenu(self)
        self.submenus: dict[str, QMenu] = {}
        self._menu.aboutToShow.connect(self._menu.clear)
        self._menu.aboutToShow.connect(lambda: fill(self))
        attach_menu(self, self._menu)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)

    def add(
        self,
        text: str,
        choose: Callable[[], object],
        *,
        chosen: bool = False,
        why_disabled: str = "",
        under: QMenu | None = None,
    ) -> None:
        action = (under or self._menu).addAction(no_mnemonic(text))
        action.setCheckable(chosen)
        action.setChecked(chosen)
        enable_unless(action, why_disabled)
        action.triggered.connect(lambda: choose())

    def add_submenu(self, text: str, *, why_disabled: str = "") -> QMenu:
        """Adds an empty submenu. It is kept and used again, since clearing a menu deletes no submenu."""
        if text not in self.submenus:
            self.submenus[text] = QMenu(no_mnemonic(text), self)
        submenu = self.submenus[text]
        submenu.clear()
        enable_unless(self._menu.addMenu(submenu), why_disabled)
        return submenu

    def add_separator(self) -> None:
        self._menu.addSeparator()

    def show_value(self, value: str, tip: str) -> None:
        set_tip(self, tip)
        if value != self.value:
            self.value = value
            self.setAccessibleName(f"{self._caption}: {value}")
            self.updateGeometry()
            self.update()

    def show_state(self, state: str, *, is_amiss: bool = False) -> None:
        """Puts a few words after the caption, where they take no room from the other pickers."""
        if state != self._state:
            self._state = state
            self._is_amiss = is_amiss
            self.setAccessibleDescription(state)
            self.update()

    def sizeHint(self) -> QSize:
        wanted = self.fontMetrics().horizontalAdvance(self.value) + _PADDING + 2
        return QSize(min(WIDEST_PICKER, max(self._least_width, wanted)), 40)

    def minimumSizeHint(self) -> QSize:
        return QSize(min(110, self._least_width), 40)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.drawText(11, 32, self._shown_value())
            painter.setFont(sized_font(11))
            painter.setPen(colors().caution if self._is_amiss else colors().muted)
            painter.drawText(11, 15, " · ".join(filter(None, (self._caption, self._state))))

    def event(self, event: QEvent) -> bool:
        if is_tip_request(event) and self._shown_value() != self.value:
            return show_whole_text(self, event, self.value)
        return super().event(event)

    def _shown_value(self) -> str:
        return self.fontMetrics().elidedText(self.value, Qt.TextElideMode.ElideRight, self.width() - _PADDING)
