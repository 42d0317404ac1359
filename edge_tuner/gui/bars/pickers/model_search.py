"""The box at the top of the model menu, whose words lead to the Models page."""

from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLineEdit, QMenu, QWidget, QWidgetAction

from edge_tuner.gui.widgets.building_blocks import set_tip

_HEIGHT = 28


class ModelSearchEntry(QWidgetAction):
    """The model menu makes one, and adds it whenever it opens. It has the focus, so one can just type."""

    def __init__(self, parent: QWidget, on_search: Callable[[str], object]) -> None:
        super().__init__(parent)
        self._on_search = on_search
        self._menu: QMenu | None = None
        self.box = QLineEdit()
        self.box.setAccessibleName("Search for a model")
        self.box.setPlaceholderText("Search, as in: qwen3 8b")
        self.box.setFixedHeight(_HEIGHT)
        set_tip(self.box, "Return lists the models with these words, from here and from Hugging Face.")
        self.box.returnPressed.connect(self._search)
        self.setDefaultWidget(self.box)

    def add_to(self, menu: QMenu) -> None:
        self._menu = menu
        self.box.clear()
        menu.addAction(self)
        QTimer.singleShot(0, self, self._take_focus)  # The menu takes it as it opens.

    def _take_focus(self) -> None:
        if self._menu and self._menu.isVisible():
            self._menu.setActiveAction(self)
            self.box.setFocus()

    def _search(self) -> None:
        if self._menu:
            self._menu.close()
        self._on_search(self.box.text())
