"""The pages, and below them the project's own commands."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QButtonGroup, QFrame, QMenu, QPushButton

from edge_tuner.gui.widgets.basics import button, column

SIDE_BAR_WIDTH = 112


class SideBar(QFrame):
    def __init__(
        self, titles: Sequence[str], on_page: Callable[[int], object], actions: Sequence[QAction], more: QMenu
    ) -> None:
        super().__init__()
        self.setObjectName("sideBar")
        self.setFixedWidth(SIDE_BAR_WIDTH)
        self.pages = QButtonGroup(self)
        for index, title in enumerate(titles):
            entry = button(
                title, f"Show the {title} page (Ctrl+{index + 1}).", partial(on_page, index), "page"
            )
            entry.setCheckable(True)
            self.pages.addButton(entry, index)
        menu_button: QPushButton = button(
            "More…",
            "New project, Save as, and the theme.",
            lambda: more.popup(menu_button.mapToGlobal(menu_button.rect().topRight())),
            "page",
        )
        layout = column(*self.pages.buttons(), None, *map(_button_for, actions), menu_button, spacing=2)
        layout.setContentsMargins(8, 10, 8, 8)
        self.setLayout(layout)


def _button_for(action: QAction) -> QPushButton:
    made = button(
        action.text(), f"{action.toolTip()} ({action.shortcut().toString()}).", action.trigger, "page"
    )
    made.setEnabled(action.isEnabled())
    action.enabledChanged.connect(made.setEnabled)
    return made
