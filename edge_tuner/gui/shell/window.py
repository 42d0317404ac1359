"""The main window: it puts the bars and the pages together, and opens and closes them in order."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QMainWindow, QWidget

from edge_tuner.app.project.example import example_setup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.sources import read_host
from edge_tuner.app.runs.live import LiveRun
from edge_tuner.gui.bars.menus import MenuBar
from edge_tuner.gui.bars.side_bar import SideBar
from edge_tuner.gui.bars.status_bar import StatusBar
from edge_tuner.gui.bars.top_bar import TopBar
from edge_tuner.gui.bars.window_notices import WindowNotices
from edge_tuner.gui.commands.export_commands import ExportCommands
from edge_tuner.gui.commands.file_commands import FileCommands
from edge_tuner.gui.commands.machine_commands import MachineCommands
from edge_tuner.gui.commands.path_opener import PathOpener
from edge_tuner.gui.commands.run_launcher import RunLauncher
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.pages.table import FIRST_PAGE, PAGES, make_page
from edge_tuner.gui.shell.garbage_collector import GarbageCollector
from edge_tuner.gui.shell.page_stack import PageStack
from edge_tuner.gui.shell.placement import WindowPlacement
from edge_tuner.gui.shell.recovery import RecoveryWriter
from edge_tuner.gui.shell.tab_order import follow_layout
from edge_tuner.gui.shell.theme import apply_theme
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.machine_link import MachineLink
from edge_tuner.gui.state.run_feedback import RunFeedback
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.state.stored_runs import StoredRuns
from edge_tuner.gui.widgets.banners import float_at, with_floating
from edge_tuner.gui.widgets.building_blocks import GAP, column, row
from edge_tuner.gui.widgets.editors import ParagraphEditor, TextEditor
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.gui.widgets.tunable_form import FORM_WIDTH
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.settings import Settings, read_settings

if TYPE_CHECKING:
    from edge_tuner.gui.pages.compare.page import ComparePage
    from edge_tuner.gui.pages.device.page import DevicePage
    from edge_tuner.gui.pages.models.page import ModelsPage
    from edge_tuner.gui.pages.plan.page import PlanPage
    from edge_tuner.gui.pages.playground.page import PlaygroundPage
    from edge_tuner.gui.pages.run.page import RunPage


class MainWindow(QMainWindow):
    """Owns the document, the runner and the pages, and connects them.

    `application.run` opens it for users, and `main.open_window` for tests and benchmarks.
    """

    closed = Signal()

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._theme = setup.host.settings.theme
        self._released = False
        self._collector = GarbageCollector(self)  # its ticks also let Python handle signals
        apply_theme(self._theme)
        self.document = document = ProjectDocument(setup, self)
        self.runner = runner = Runner(self)
        self.link = MachineLink(document)
        self.notice_area = WindowNotices(document)
        self.startup_notice_area = NoticeArea()
        self.stack = PageStack()
        self.report = self.notice_area.report
        self.files = FileCommands(self, document)
        self.exports = ExportCommands(self, document, runner, self.report)
        self.machines = MachineCommands(self, document, runner, self.report, self.go_to)
        self.recovery = RecoveryWriter(document)
        self.stored = StoredRuns(document, runner, self)
        self.launcher = launcher = RunLauncher(document, runner, self.notice_area, partial(self.go_to, "Run"))
        self.context = PageContext(
            document, runner, self.link, self.stored, self.report, launcher.may_start, launcher.serve
        )
        self.opener = PathOpener(self, self.context, self.files, self._open_workload)
        self.side_bar = SideBar(PAGES, self.go_to)
        self.menus = MenuBar(self)
        self.top_bar = TopBar(
            self.context, self.machines, launcher.run_or_stop, self.exports, self.side_bar.width()
        )
        self.status_bar = StatusBar(document, runner, self.link)
        RunFeedback(document, runner)
        self._lay_out()
        self._connect()
        self.placement = WindowPlacement(self)
        self.go_to(self.placement.page if self.placement.page in PAGES else FIRST_PAGE)
        self._refresh()

    @classmethod
    def open(cls, path: Path | None) -> "MainWindow":
        """Shows a window on the example project, and then opens `path` in it.

        A broken file is reported in the window, because after a double-click there is no terminal to read.
        """
        try:
            settings = read_settings()
            problem = ""
        except BadInputError as error:
            settings = Settings()
            problem = f"{error} Default settings are used until it is mended."
        window = cls(example_setup(read_host(LOCAL, settings=settings)))
        if unsaved := window.recovery.leftover_notice(window.files.may_discard):
            window.startup_notice_area.show_until_answered(unsaved)
        window.show()
        if path:
            window.opener.open(path)
        if problem:
            window.report(Notice("bad", problem))
        return window

    def page(self, title: str) -> Page:
        """Returns the page with this title, which is made on first use."""
        if title not in self.stack.pages:
            page = make_page(title, self.context)
            self.stack.add(page)
            self.placement.restore_splitters(page)
            self._collector.exempt_what_lives()
        return self.stack.pages[title]

    @property
    def device_page(self) -> "DevicePage":
        return cast("DevicePage", self.page("Device"))

    @property
    def models_page(self) -> "ModelsPage":
        return cast("ModelsPage", self.page("Models"))

    @property
    def plan_page(self) -> "PlanPage":
        return cast("PlanPage", self.page("Plan"))

    @property
    def run_page(self) -> "RunPage":
        return cast("RunPage", self.page("Run"))

    @property
    def compare_page(self) -> "ComparePage":
        return cast("ComparePage", self.page("Compare"))

    @property
    def playground_page(self) -> "PlaygroundPage":
        return cast("PlaygroundPage", self.page("Playground"))

    def go_to(self, title: str) -> None:
        self.show_page(self.page(title))

    def show_page(self, page: Page) -> None:
        entry = self.side_bar.buttons[page.title]
        if page is not self.stack.current:
            self.notice_area.withdraw_good_news()
            if self.stack.isAncestorOf(self.focusWidget()):
                entry.setFocus()  # or Qt gives it to the new page's first control, which may be a reset
        entry.setChecked(True)
        float_at(self._floating, page.banner_edge)
        self.stack.turn_to(page)

    def commit_typing(self) -> None:
        """Applies a value that is still being typed, which a shortcut would otherwise leave out."""
        if isinstance(focused := self.focusWidget(), QAbstractSpinBox):
            focused.interpretText()
        elif isinstance(focused, TextEditor | ParagraphEditor):
            focused.commit()

    def remember(self) -> None:
        """Stores the layout and any unsaved changes for the next start."""
        if not self._released:
            self.commit_typing()
            self.recovery.keep()
            self.placement.save(cast("Page", self.stack.current).title)

    def release(self) -> None:
        """Ends the worker, its engines and the links. A far job goes on. It is safe to call twice."""
        if not self._released:
            self._released = True
            self.hide()
            self.document.cancel_reading()
            self.exports.release()
            self.machines.release()
            for page in self.stack.pages.values():
                page.release()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._released:
            return
        self.commit_typing()
        settle_job = self.machines.ask_before_closing()
        if not settle_job or not self.files.may_discard():
            event.ignore()
        else:
            settle_job()
            self.remember()
            self.release()
            self.recovery.discard()
            self.closed.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.notice_area.dismiss()
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().urls():
            event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the source would delete the file
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.commit_typing()
        self.opener.open_dropped(event.mimeData())

    def focusNextPrevChild(self, forward: bool) -> bool:  # noqa: N802 (Qt's name)
        if central := self.centralWidget():
            follow_layout(central)
        return super().focusNextPrevChild(forward)

    def _lay_out(self) -> None:
        banners = (self.startup_notice_area, self.machines.notice_area, self.notice_area)
        # They leave a page's column of controls free.
        content = QWidget()
        self._floating = with_floating(self.stack, banners, Page.banner_edge, FORM_WIDTH + 2 * GAP)
        self._floating.setContentsMargins(GAP, GAP, GAP, GAP)
        content.setLayout(self._floating)
        central = QWidget()
        central.setLayout(column(self.top_bar, row(self.side_bar, content, spacing=0), spacing=0))
        self.setCentralWidget(central)
        self.setStatusBar(self.status_bar)
        self.setMenuBar(self.menus)
        self.setAcceptDrops(True)
        central.setFocus()

    def _connect(self) -> None:
        self.document.changed.connect(self._refresh)
        self.document.modified_changed.connect(self._refresh)
        self.runner.began.connect(self._show_first_run)
        self.runner.repeated.connect(self._show_repeats)
        self.document.remarked.connect(lambda text: self.report(Notice("caution", text)))
        self.stored.opened.connect(self._show_stored)
        self.stored.run_wanted.connect(self.launcher.run_or_stop)
        self.stored.notified.connect(self.report)
        self.top_bar.other_exports.menu().aboutToShow.connect(self.commit_typing)
        for source in (self.document, self.runner):
            source.failed.connect(self.notice_area.report_failure)
        QApplication.styleHints().colorSchemeChanged.connect(self._restyle)

    def _open_workload(self, path: Path) -> None:
        self.show_page(self.run_page)
        self.run_page.workload.choose_source(str(path))

    def _show_first_run(self) -> None:
        if self.runner.repeating and not self.runner.folders:
            self.show_page(self.run_page)

    def _show_repeats(self, folders: list[Path]) -> None:
        self.compare_page.runs.tick(folders)
        self.show_page(self.compare_page)

    def _show_stored(self, run: LiveRun) -> None:
        self.show_page(self.run_page)
        self.run_page.show_run(run)

    def _refresh(self) -> None:
        self.setWindowTitle(f"{self.document.name.replace('[*]', '[*][*]')}[*] – Edge Tuner")
        if self.isWindowModified() != self.document.modified:  # Each call is a message to the desktop.
            self.setWindowModified(self.document.modified)
        if self._theme != (theme := self.document.setup.host.settings.theme):
            self._theme = theme
            self._restyle()

    def _restyle(self) -> None:
        apply_theme(self._theme)
        for page in self.stack.pages.values():
            page.restyle()
