"""Puts the window, and its splitters, back as the user left them."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QMainWindow, QSplitter, QWidget

from edge_tuner.storage.window_state import change_state, read_state

_FIRST_SIZE = 1280, 720
_FRAME = QSize(8, 48)  # at most. X11 tells the real one only some time after the window is shown


def _splitters(parent: QWidget) -> list[QSplitter]:
    return list(parent.findChildren(QSplitter))


class WindowPlacement:
    """Restores the window's size, page and splitters, and stores them again. The main window makes it."""

    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        self._state = read_state()
        self.page = self._state.page
        window.resize(*_FIRST_SIZE)
        self._restored = window.restoreGeometry(self._state.geometry)  # on a screen that is still there

    def fit_screen(self) -> None:
        room = self._window.screen().availableSize()
        size = self._window.frameSize() if self._restored else self._window.size() + _FRAME
        if size.width() > room.width() or size.height() > room.height():
            self._window.showMaximized()

    def restore_splitters(self, page: QWidget) -> None:
        """Restores a new page's splitters, which are known by their object names."""
        for splitter in _splitters(page):
            splitter.restoreState(self._state.splitters.get(splitter.objectName(), b""))

    def save(self, page: str) -> None:
        splitters = {
            splitter.objectName(): bytes(splitter.saveState().data()) for splitter in _splitters(self._window)
        }
        change_state(
            geometry=bytes(self._window.saveGeometry().data()),
            page=page,
            splitters=self._state.splitters | splitters,
        )
