"""The main window."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QActionGroup, QCloseEvent, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QMainWindow, QMenu, QStackedWidget, QWidget

from edge_tuner.app.live import LiveRun
from edge_tuner.app.setup import Setup
from edge_tuner.app.verdict import blocker
from edge_tuner.gui import dialogs, offers
from edge_tuner.gui.document import Document
from edge_tuner.gui.files import Files
from edge_tuner.gui.garbage import Collector
from edge_tuner.gui.pages.device.page import DevicePage
from edge_tuner.gui.pages.page import Page
from edge_tuner.gui.pages.plan.page import PlanPage
from edge_tuner.gui.runner import Runner
from edge_tuner.gui.serving import ServeDialog
from edge_tuner.gui.side_bar import SideBar
from edge_tuner.gui.stored_runs import StoredRuns
from edge_tuner.gui.theme import apply_theme
from edge_tuner.gui.top_bar import TopBar
from edge_tuner.gui.widgets.basics import GAP, ElidedLabel, column, row
from edge_tuner.gui.widgets.editors import TextEditor
from edge_tuner.gui.widgets.notices import Message, Notices, Offer

if TYPE_CHECKING:
    from edge_tuner.gui.pages.compare.page import ComparePage
    from edge_tuner.gui.pages.playground.page import PlaygroundPage
    from edge_tuner.gui.pages.run.page import RunPage

P = TypeVar("P", bound=Page)

_TITLES = ("Device", "Plan", "Run", "Compare", "Playground")
_Key = QKeySequence.StandardKey
_DISMISS = Offer("Dismiss", lambda: None)


class MainWindow(QMainWindow):
    closed = Signal()

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._theme = setup.host.settings.theme
        self._released = False
        self._collector = Collector(self)  # its ticks also let Python handle signals
        self._refused: Setup | None = None  # what the notice above the pages is about
        apply_theme(self._theme)
        self.document, self.runner = Document(setup, self), Runner(self)
        self.files = Files(self, self.document, self.report)
        self.top_bar = TopBar(self.document, self.runner, self._run_or_stop, self.files.export)
        self.stored = StoredRuns(self.document, self.runner, self)
        self._pages: list[Page] = []  # that have been made
        self.side_bar = self._make_side_bar()
        self.notices, self._stack = Notices(), QStackedWidget()
        self._lay_out()
        self._connect()
        self.show_page(self.plan_page)
        self._refresh()

    # A page is made when it is first needed. The last three, and the plotting library, would add half a
    # second to the start.

    @cached_property
    def device_page(self) -> DevicePage:
        return self._adopt(DevicePage(self.document, self.runner))

    @cached_property
    def plan_page(self) -> PlanPage:
        return self._adopt(PlanPage(self.document))

    @cached_property
    def run_page(self) -> "RunPage":
        from edge_tuner.gui.pages.run.page import RunPage

        return self._adopt(RunPage(self.document, self.runner, self.stored, self._serve))

    @cached_property
    def compare_page(self) -> "ComparePage":
        from edge_tuner.gui.pages.compare.page import ComparePage

        return self._adopt(ComparePage(self.document, self.runner, self.stored))

    @cached_property
    def playground_page(self) -> "PlaygroundPage":
        from edge_tuner.gui.pages.playground.page import PlaygroundPage

        return self._adopt(PlaygroundPage(self.document, self.runner, self._may_start, self._serve))

    def _adopt(self, page: P) -> P:
        self._pages.append(page)
        self._stack.addWidget(page)
        self._collector.exempt_what_lives()
        return page

    def show_page(self, page: Page) -> None:
        self.side_bar.pages.button(_TITLES.index(page.title)).setChecked(True)
        self._stack.setCurrentWidget(page)

    def _show_page_at(self, index: int) -> None:
        self.show_page(getattr(self, f"{_TITLES[index].lower()}_page"))

    def report(self, message: Message) -> None:
        """Shown above every page, until it is dismissed or one of its offers is taken."""

        self._refused = None

        def take(offer: Offer) -> None:
            self.notices.show_messages([])
            offer.accept()

        choices = [Offer(offer.text, partial(take, offer)) for offer in (*message.offers, _DISMISS)]
        self.notices.show_messages([message._replace(offers=choices)])

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._released:
            return
        self._commit_typing()
        keep_running = self.runner.running and not dialogs.ask(
            self, "A run is going on. Closing stops it.", "Stop and close"
        )
        if keep_running or not self.files.may_discard():
            event.ignore()
        else:
            self.release()
            self.closed.emit()

    def release(self) -> None:
        """Ends the worker and its engines. Safe to call twice."""
        if not self._released:
            self._released = True
            self.hide()
            self.document.cancel_reading()
            self.runner.shut_down()
            for page in self._pages:
                page.release()

    def _lay_out(self) -> None:
        content = column(self.notices, self._stack)
        content.setContentsMargins(GAP, GAP, GAP, GAP)
        content.setStretch(1, 1)
        central = QWidget()
        central.setLayout(column(self.top_bar, row(self.side_bar, content, spacing=0), spacing=0))
        self.setCentralWidget(central)
        self._file_status, self._run_status = (
            ElidedLabel("small"),
            ElidedLabel("small", Qt.AlignmentFlag.AlignRight),
        )
        status = self.statusBar()
        status.setSizeGripEnabled(False)
        status.setContentsMargins(GAP - 2, 0, GAP - 2, 0)
        status.addWidget(self._file_status)
        status.addPermanentWidget(self._run_status, 1)
        self.resize(1280, 720)
        central.setFocus()

    def _connect(self) -> None:
        self.document.changed.connect(self._refresh)
        self.document.history.cleanChanged.connect(self._refresh)
        self.document.reading.connect(self._show_reading)
        self.runner.changed.connect(self._refresh_run)
        self.runner.started.connect(self._note_report)
        self.runner.ended.connect(self.document.learn)
        self.runner.began.connect(self._show_first_run)
        self.runner.repeated.connect(self._show_repeats)
        self.stored.opened.connect(self._show_stored)
        self.stored.run_wanted.connect(self._run_or_stop)
        self.stored.said.connect(self.report)
        for source in (self.document, self.runner):
            source.failed.connect(lambda text: self.report(Message("bad", text)))
        QApplication.styleHints().colorSchemeChanged.connect(self._restyle)

    def _action(self, text: str, tip: str, keys: _Key | str, do: Callable[[], object]) -> QAction:
        action = QAction(text, self)
        action.setToolTip(tip)
        action.setShortcuts(
            QKeySequence.keyBindings(keys) if isinstance(keys, _Key) else [QKeySequence(keys)]
        )
        action.triggered.connect(self._commit_typing)
        action.triggered.connect(lambda: do())
        self.addAction(action)
        return action

    def _make_side_bar(self) -> SideBar:
        history = self.document.history
        undo = self._action("Undo", "Undo the last change", _Key.Undo, history.undo)
        redo = self._action("Redo", "Redo what was undone", _Key.Redo, history.redo)
        for action, possible in ((undo, history.canUndoChanged), (redo, history.canRedoChanged)):
            action.setEnabled(False)
            possible.connect(action.setEnabled)
        opening = self._action("Open…", "Open a project", _Key.Open, self.files.open)
        saving = self._action("Save", "Save the project", _Key.Save, self.files.save)
        for index, title in enumerate(_TITLES):
            self._action(title, "", f"Ctrl+{index + 1}", partial(self._show_page_at, index))
        self._action("Run", "", "Ctrl+R", self._run_or_stop)
        self._action("Export", "", "Ctrl+E", self.files.export)
        more = QMenu(self)
        more.addAction(self._action("New project", "", _Key.New, self.files.new))
        more.addAction(self._action("Save as…", "", "Ctrl+Shift+S", self.files.save_as))
        more.addSeparator()
        themes = QActionGroup(self)
        for name in ("system", "light", "dark"):
            action = themes.addAction(
                self._action(
                    f"{name.title()} theme", "", "", partial(self.document.change_settings, theme=name)
                )
            )
            action.setCheckable(True)
            action.setChecked(name == self._theme)
        more.addActions(themes.actions())
        more.addSeparator()
        more.addAction(self._action("Quit", "", "Ctrl+Q", self.close))
        return SideBar(_TITLES, self._show_page_at, (undo, redo, opening, saving), more)

    def _commit_typing(self) -> None:
        """A shortcut does not move the focus, so a number that is being typed would be left out."""
        if isinstance(focused := self.focusWidget(), QAbstractSpinBox):
            focused.interpretText()
        elif isinstance(focused, TextEditor):
            focused.commit()

    def _run_or_stop(self) -> None:
        if self.runner.running:
            self.runner.stop()
        elif self._may_start(partial(self._start, force=True)):
            self._start()

    def _may_start(self, anyway: Callable[[], object] | None = None) -> bool:
        """If not, it says what is in the way. `anyway` is offered for a plan that does not fit."""
        setup = self.document.setup
        if blocked := blocker(setup):
            self.report(offers.blocked(self, self.document, blocked))
        elif not (setup.plan.fits or setup.kind.attached):
            misfit = offers.misfit(self, self.document)
            self.report(
                misfit._replace(offers=[*misfit.offers, *([Offer("Run anyway", anyway)] if anyway else [])])
            )
        else:
            return True
        self._refused = setup
        return False

    def _start(self, *, force: bool = False) -> None:
        self.notices.show_messages([])
        self.show_page(self.run_page)
        self.runner.start(self.document.setup, force=force)

    def _serve(self) -> None:
        if self._may_start():
            dialog = ServeDialog(self, self.document)
            dialog.accepted.connect(lambda: self.runner.serve(self.document.setup, dialog.exposure))
            dialog.accepted.connect(lambda: self.show_page(self.run_page))
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()

    def _show_first_run(self) -> None:
        if self.runner.repeating and not self.runner.folders:
            self.show_page(self.run_page)

    def _show_repeats(self, folders: list[Path]) -> None:
        self.compare_page.runs.tick(folders)
        self.show_page(self.compare_page)

    def _show_stored(self, run: LiveRun) -> None:
        self.show_page(self.run_page)
        self.run_page.show_run(run)

    def _show_reading(self, what: str) -> None:
        reading = [Message("plain", f"Reading {what}…", [Offer("Cancel", self.document.cancel_reading)])]
        self.notices.show_messages(reading if what else [])

    def _note_report(self, setup: Setup) -> None:
        if report := setup.host.reports.get(setup.installation.key):
            self.document.note_report(setup.installation.key, report)

    def _refresh(self) -> None:
        if self._refused not in (None, self.document.setup):
            self.notices.show_messages([])
            self._refused = None
        name = self.document.path.name if self.document.path else "Untitled project"
        self.setWindowTitle(f"{name} – Edge Tuner")
        self._file_status.setText(f"{name} · edited" if self.document.modified else name)
        if self._theme != (theme := self.document.setup.host.settings.theme):
            self._theme = theme
            self._restyle()

    def _refresh_run(self) -> None:
        if live := self.runner.live:
            self._run_status.setText(live.status_line())
            if live.replay and live.about.plan and not live.about.simulated:
                self.document.note_weights_here(live.about.plan.model)

    def _restyle(self) -> None:
        apply_theme(self._theme)
        for page in self._pages:
            page.restyle()
