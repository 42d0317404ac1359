"""Opens the window, and takes it down in order."""

import signal
import sys
from pathlib import Path

from PySide6.QtCore import QEvent
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from edge_tuner.app.example import example
from edge_tuner.app.sources import read_host
from edge_tuner.gui.widgets.notices import Message
from edge_tuner.gui.window import MainWindow
from edge_tuner.results.stored import find_run, is_run
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.places import bundled
from edge_tuner.storage.settings import Settings, read_settings


def open_window(project: Path | None) -> MainWindow:
    """A broken file is reported in the window: after a double-click there is no terminal to read."""
    try:
        settings, problem = read_settings(), ""
    except BadInputError as error:
        settings, problem = Settings(), f"{error} Default settings are used until it is mended."
    window = MainWindow(example(read_host(settings=settings)))
    window.show()
    if project and is_run(project):
        window.stored.open(find_run(str(project)))
    elif project:
        window.document.open(project)
    if problem:
        window.report(Message("bad", problem))
    return window


def show_window(project: Path | None) -> int:
    application = QApplication(sys.argv[:1])
    application.setApplicationName("Edge Tuner")
    application.setDesktopFileName("edge-tuner")
    application.setWindowIcon(QIcon(str(bundled("resources/icons/edge-tuner.svg"))))
    window = open_window(project)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit(0))
    window.closed.connect(lambda: application.exit(0))  # Qt does not quit for a window that hid first
    status = application.exec()
    window.release()
    window.deleteLater()
    application.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return status
