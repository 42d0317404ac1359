"""Takes the window to a device over SSH, as a user would."""

from PySide6.QtWidgets import QApplication

from tests.support.window import PATIENCE_MS, choose_in, click


def wait(qtbot, condition):
    qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)


def menu_texts(picker):
    picker.menu().aboutToShow.emit()
    return [action.text() for action in picker.menu().actions()]


def dialog_of(qtbot, kind, is_wanted=lambda _: True):
    """Waits until a dialog of this class is in front, and returns it."""
    wait(qtbot, lambda: isinstance(front := QApplication.activeModalWidget(), kind) and is_wanted(front))
    return QApplication.activeModalWidget()


def start_connecting(window, typed):
    choose_in(window.top_bar.device, "Connect over SSH…")
    dialog = QApplication.activeModalWidget()
    dialog.address.setEditText(typed)
    click(dialog.proceed)
    return dialog


def connect(qtbot, window, device):
    start_connecting(window, device.address.removeprefix("ssh://"))
    wait(qtbot, lambda: window.document.setup.host.machine.address == device.address)
