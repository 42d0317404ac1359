"""The pages."""

from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtWidgets import QButtonGroup, QFrame

from edge_tuner.gui.widgets.basics import button, column

SIDE_BAR_WIDTH = 112


class SideBar(QFrame):
    def __init__(self, titles: Iterable[str], on_page: Callable[[str], object]) -> None:
        super().__init__()
        self.setObjectName("sideBar")
        self.setFixedWidth(SIDE_BAR_WIDTH)
        self.buttons = {
            title: button(title, f"Show the {title} page (Ctrl+{number}).", partial(on_page, title), "page")
            for number, title in enumerate(titles, 1)
        }
        group = QButtonGroup(self)
        for entry in self.buttons.values():
            entry.setCheckable(True)
            group.addButton(entry)
        layout = column(*self.buttons.values(), None, spacing=2)
        layout.setContentsMargins(8, 10, 8, 8)
        self.setLayout(layout)
