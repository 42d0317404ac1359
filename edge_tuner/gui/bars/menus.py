"""The menu bar. Every command of the window is in it, with its keys."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAction, QActionGroup, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QLineEdit, QMenu, QMenuBar

from edge_tuner.app.deploying.exports import usual_export_label
from edge_tuner.gui.bars.export_menu import fill_exports
from edge_tuner.gui.commands import service_commands
from edge_tuner.gui.dialogs.help import copy_diagnostics, show_about, show_log
from edge_tuner.gui.dialogs.installing import open_installer
from edge_tuner.gui.dialogs.reserving import open_reserve_dialog
from edge_tuner.gui.pages.table import PAGES
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import no_mnemonic
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.results.folder import runs_folder
from edge_tuner.storage.window_state import change_state, read_state

if TYPE_CHECKING:
    from edge_tuner.gui.dialogs.manual import ManualDialog
    from edge_tuner.gui.shell.window import MainWindow

_Key = QKeySequence.StandardKey
_THEMES = {"system": "&System theme", "light": "&Light theme", "dark": "&Dark theme"}


def _enable_if(action: QAction, why_not: str, is_possible: bool) -> None:
    enable_unless(action, "" if is_possible else why_not)


class MenuBar(QMenuBar):
    """Forwards each command to the part of the window that carries it out. The main window makes it."""

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        self._background = Background(self)
        self.manual: ManualDialog | None = None
        self.setAccessibleName("Menu bar")
        self._fill_file(self._add_menu("&File"))
        self._fill_edit(self._add_menu("&Edit"))
        self._fill_view(self._add_menu("&View"))
        self._fill_run(self._add_menu("&Run"))
        self._fill_help(self._add_menu("&Help"))

    def _add_menu(self, title: str, under: QMenu | None = None) -> QMenu:
        menu = QMenu(title, self)
        (under or self).addMenu(menu)
        return menu

    def _add(self, menu: QMenu, text: str, run: Callable[[], object], *keys: _Key | str) -> QAction:
        action = QAction(text, menu)
        bindings = (
            QKeySequence.keyBindings(key) if isinstance(key, _Key) else [QKeySequence(key)] for key in keys
        )
        # Qt ignores a shortcut that is given twice, as ambiguous.
        unique = {shortcut.toString(): shortcut for binding in bindings for shortcut in binding}
        action.setShortcuts(list(unique.values()))
        action.triggered.connect(self._window.commit_typing)
        action.triggered.connect(lambda: run())
        menu.addAction(action)
        return action

    def _fill_file(self, menu: QMenu) -> None:
        window = self._window
        self._add(menu, "&New project", window.files.new, _Key.New)
        self._add(menu, "New &voice assistant", window.files.new_assistant, "Ctrl+Shift+N")
        self._add(menu, "&Open…", window.opener.choose, _Key.Open)
        self.recent = self._add_menu("Open &recent", menu)
        self.recent.aboutToShow.connect(self._list_recent)
        menu.addSeparator()
        self._add(menu, "&Save", window.files.save, _Key.Save)
        self._add(menu, "Save &as…", window.files.save_as, "Ctrl+Shift+S")
        menu.addSeparator()
        export = self._add(menu, "&Export", window.exports.export, "Ctrl+E")
        others = self._add_menu("E&xport as", menu)
        others.aboutToShow.connect(window.commit_typing)
        fill_exports(others, window.exports)
        menu.addSeparator()
        self._add(menu, "&Quit", window.close, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)

        def refresh() -> None:
            export.setText(f"&{usual_export_label(window.document.whole)}…")

        window.document.changed.connect(refresh)
        refresh()

    def _list_recent(self) -> None:
        self.recent.clear()
        paths = list(map(Path, read_state().recent))
        for number, path in enumerate(paths, 1):
            folder = self.fontMetrics().elidedText(str(path.parent), Qt.TextElideMode.ElideMiddle, 320)
            text = f"&{number % 10}  {no_mnemonic(f'{path.name}  ·  {folder}')}"
            self._add(self.recent, text, partial(self._window.opener.open, path))
        self.recent.addSeparator()
        clear = self._add(
            self.recent, "&Clear this list" if paths else "No projects yet", partial(change_state, recent=())
        )
        enable_unless(clear, "" if paths else "Projects appear here once you have opened or saved them.")

    def _fill_edit(self, menu: QMenu) -> None:
        history = self._window.document.history
        undo = self._add(menu, "&Undo", history.undo, _Key.Undo)
        redo = self._add(menu, "&Redo", history.redo, "Ctrl+Shift+Z", _Key.Redo)
        for action, changed, why_not in (
            (undo, history.canUndoChanged, "There is no change to undo."),
            (redo, history.canRedoChanged, "Nothing has been undone."),
        ):
            enable_unless(action, why_not)
            changed.connect(partial(_enable_if, action, why_not))
        menu.addSeparator()
        for text, method, key in (
            ("Cu&t", "cut", _Key.Cut),
            ("&Copy", "copy", _Key.Copy),
            ("&Paste", "paste", _Key.Paste),
        ):
            action = self._add(menu, text, partial(self._edit_text, method), key)
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)  # controls handle these keys
            menu.aboutToShow.connect(partial(self._enable_if_possible, action, method))
        menu.addSeparator()
        self._add_service_commands(menu)

    def _add_service_commands(self, menu: QMenu) -> None:
        window = self._window
        document = window.document
        additions = self._add_menu("&Add a service", menu)
        for text, add in service_commands.additions(document).items():
            self._add(additions, text, add)
        rename = self._add(
            menu, "Re&name the service…", partial(service_commands.rename_service, window, document)
        )
        remove = self._add(menu, "Remo&ve the service", partial(service_commands.remove_service, document))
        self._add(menu, "Reserve &memory…", partial(open_reserve_dialog, window, document))

        def refresh() -> None:
            enable_unless(rename, service_commands.why_not_renamed(document))
            enable_unless(remove, service_commands.why_not_removed(document))

        document.changed.connect(refresh)
        refresh()

    def _text_in_focus(self) -> object:
        focused = self._window.focusWidget()
        return focused.findChild(QLineEdit) if isinstance(focused, QAbstractSpinBox) else focused

    def _enable_if_possible(self, action: QAction, method: str) -> None:
        _enable_if(action, "Click in a text first.", hasattr(self._text_in_focus(), method))

    def _edit_text(self, method: str) -> None:
        if edit := getattr(self._text_in_focus(), method, None):
            edit()

    def _fill_view(self, menu: QMenu) -> None:
        window = self._window
        for number, title in enumerate(PAGES, 1):
            self._add(menu, f"&{number}  {title}", partial(window.go_to, title), f"Ctrl+{number}")
        menu.addSeparator()
        themes = QActionGroup(self)
        for name, text in _THEMES.items():
            action = self._add(menu, text, partial(window.document.host_state.change_settings, theme=name))
            action.setCheckable(True)
            action.setChecked(name == window.document.setup.host.settings.theme)
            themes.addAction(action)
        menu.addSeparator()
        self._add(menu, "&Full screen", self._toggle_full_screen, _Key.FullScreen, "F11")

    def _toggle_full_screen(self) -> None:
        self._window.setWindowState(self._window.windowState() ^ Qt.WindowState.WindowFullScreen)

    def _fill_run(self, menu: QMenu) -> None:
        context = self._window.context
        runner = self._window.runner
        run = self._add(menu, "&Run", self._window.launcher.run_or_stop, "Ctrl+R")
        serve = self._add(menu, "&Serve…", context.serve)
        stop_engines = self._add(menu, "Stop &engines", runner.stop_engines)
        self._add(menu, "&Check devices…", self._window.exports.check_devices)
        menu.addSeparator()
        self._add(menu, "&Install an engine…", partial(open_installer, self._window, context.document))
        self._add(menu, "Show the &folder of runs", self._show_runs)

        def refresh() -> None:
            run.setText("Stop the &run" if runner.running else "&Run")
            enable_unless(serve, runner.why_busy)
            enable_unless(stop_engines, runner.why_nothing_to_stop)

        runner.changed.connect(refresh)
        refresh()

    def _show_runs(self) -> None:
        folder = runs_folder()
        if not (folder.is_dir() and QDesktopServices.openUrl(QUrl.fromLocalFile(folder))):
            self._window.report(Notice("plain", f"Runs are stored in {folder}"))

    def _fill_help(self, menu: QMenu) -> None:
        window = self._window
        self._add(menu, "&Manual", self._show_manual, "F1", _Key.HelpContents)
        menu.addSeparator()
        self._add(menu, "Show the &log", lambda: show_log(window, window.document.setup))
        self._add(menu, "&Copy diagnostics", self._copy_diagnostics)
        menu.addSeparator()
        about = self._add(menu, "&About Edge Tuner", lambda: show_about(window, window.document.setup))
        about.setMenuRole(QAction.MenuRole.AboutRole)

    def _show_manual(self) -> None:
        from edge_tuner.gui.dialogs.manual import ManualDialog, manual_pages

        if not manual_pages():
            self._window.report(Notice("caution", "This copy was installed without its manual."))
            return
        self.manual = self.manual or ManualDialog(self._window)
        self.manual.show()
        self.manual.activateWindow()

    def _copy_diagnostics(self) -> None:
        copied = Notice("good", "The diagnostics are on the clipboard. They hold no key.")
        copy_diagnostics(self._background, self._window.document.setup, lambda: self._window.report(copied))
