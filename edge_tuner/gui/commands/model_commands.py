"""The ways to the Models page from menus and notices."""

from typing import TYPE_CHECKING, cast

from PySide6.QtWidgets import QWidget

if TYPE_CHECKING:
    from edge_tuner.gui.pages.models.page import ModelsPage
    from edge_tuner.gui.shell.window import MainWindow


def find_models(parent: QWidget, words: str = "") -> None:
    _opened_page(parent).search_for(words)


def show_variants(parent: QWidget) -> None:
    """Lists the quantizations of the project's model."""
    _opened_page(parent).show_own_files()


def _opened_page(parent: QWidget) -> "ModelsPage":
    window = cast("MainWindow", parent.window())
    window.show_page(window.models_page)
    return window.models_page
