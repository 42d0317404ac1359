"""The stored runs, and which of them are ticked."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QPushButton

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.compare.run_rows import LINES_ROLE, SIDE_ROLE, RunLines, RunRowDelegate
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.stored_runs import StoredRuns
from edge_tuner.gui.widgets.building_blocks import Card, as_tip, button, label, row
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.gui.widgets.stored_run_buttons import repeat_buttons
from edge_tuner.results.stored import ListedRun, find_run, list_runs, read_listed_run
from edge_tuner.schema.errors import BadInputError

_WIDTH = 300


def _listing_with(added: Collection[Path]) -> tuple[list[ListedRun], list[str]]:
    """Returns what `list_runs` does, with the runs in some other folders as they are now."""
    runs, problems = list_runs()
    own = {run.folder.resolve() for run in runs}
    for folder in added:
        try:
            runs += [] if folder.resolve() in own else [read_listed_run(folder)]
        except BadInputError as error:
            problems.append(str(error))
    return sorted(runs, key=lambda run: run.started, reverse=True), problems


class RunList(Card):
    """Lists the stored runs with a tick box each. The Compare page makes it, and reads `ticked`."""

    ticks_changed = Signal()

    def __init__(self, stored: StoredRuns) -> None:
        add = button("Add a folder…", "Open a run that was copied from another machine.", self._add, "quiet")
        clear = button("Untick", "Untick every run.", lambda: self.tick([]), "quiet")
        super().__init__("Runs", clear, add)
        self._stored = stored
        self._listed: list[ListedRun] = []
        self._added: set[Path] = set()
        self._ticked: set[Path] | None = None  # until the user ticks any, the newest two are
        self._selected: Path | None = None
        self._background = Background(self)
        self.list = QListWidget()
        self._problems = label(role="small", wrap=True)
        self.list.setAccessibleName("Stored runs")
        self.list.setItemDelegate(RunRowDelegate(self.list))
        self.list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.currentRowChanged.connect(self._note_selection)
        self.list.itemChanged.connect(self._note_tick)
        self.list.itemDoubleClicked.connect(lambda: stored.open(self._current()[0]))
        show = self._command("Open", "Show this run's charts and requests.", stored.open)
        name = self._command("Name and note…", "Name this run, or annotate it (F2).", stored.edit_label, "F2")
        delete = self._command("Delete…", "Delete this run, after asking (Del).", stored.delete, "Del")
        repeats = repeat_buttons(stored, self._current, "quiet")
        self._buttons = [show, *repeats, name, delete]
        self.add(self.list, self._problems)
        self.body.addLayout(row(show, *repeats, None, spacing=2))
        self.body.addLayout(row(name, delete, None, spacing=2))
        self.setFixedWidth(_WIDTH)
        stored.labelled.connect(self.refresh)
        stored.deleted.connect(self._forget)
        self._fill()

    @property
    def ticked(self) -> list[Path]:
        """The folders of the ticked runs, oldest first."""
        if self._ticked is None:
            with_requests = [
                run.folder for run in self._listed if not run.info.summary or run.info.summary.requests.total
            ]
            return list(reversed(with_requests[:2]))
        return [run.folder for run in reversed(self._listed) if run.folder in self._ticked]

    def refresh(self) -> None:
        work = partial(_listing_with, tuple(self._added))
        self._background.start(
            "listing", work, lambda found: self._show_listing(*found), self._problems.setText
        )

    def tick(self, folders: Collection[Path]) -> None:
        self._ticked = set(folders)
        self.refresh()

    def show_sides(self, sides: Mapping[Path, int]) -> None:
        """Marks each compared run with the letter of its set-up, which is given by its place."""
        with QSignalBlocker(self.list):
            for place, run in enumerate(self._listed):
                self.list.item(place).setData(SIDE_ROLE, sides.get(run.folder))

    def _command(self, text: str, tip: str, act: Callable[[Path], object], key: str = "") -> QPushButton:
        """Returns a button that acts on the selected run, and puts the same into the list's own menu."""

        def on_selected() -> None:
            if self._listed:
                act(*self._current())

        action = QAction(text, self.list)
        action.setShortcut(QKeySequence(key))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.triggered.connect(on_selected)
        self.list.addAction(action)
        return button(text, tip, on_selected, "quiet")

    def _forget(self, folder: Path) -> None:
        """The selection goes to the next run, and the ticks stay as they are."""
        self._added.discard(folder)
        self._ticked = set(self.ticked) - {folder}
        others = [run for run in self._listed if run.folder != folder]
        if others and [folder] == self._current():
            self._selected = others[min(self.list.currentRow(), len(others) - 1)].folder
        self._show_listing(others, [])
        self.refresh()

    def _show_listing(self, runs: list[ListedRun], problems: list[str]) -> None:
        self._listed = runs
        self._problems.setText("\n".join(problems[:3]))
        self._fill()
        self.ticks_changed.emit()

    def _fill(self) -> None:
        ticked = self.ticked
        folders = [run.folder for run in self._listed]
        place = folders.index(self._selected) if self._selected in folders else 0
        with QSignalBlocker(self.list):
            self.list.clear()
            for run in self._listed:
                lines = RunLines.of(run)
                item = QListWidgetItem("\n".join(filter(None, lines)), self.list)
                item.setData(LINES_ROLE, list(lines))
                item.setCheckState(Qt.CheckState.Checked if run.folder in ticked else Qt.CheckState.Unchecked)
                whole = (lines.title, lines.setup, lines.workload, run.label.note, str(run.folder))
                item.setToolTip(as_tip("\n".join(filter(None, whole))))
            self.list.setCurrentRow(place)
        self.list.scrollTo(self.list.currentIndex())
        self._problems.setVisible(bool(self._problems.text()))
        for run_button in self._buttons:
            enable_unless(run_button, "" if self._listed else "There are no runs yet. Press Run to make one.")

    def _current(self) -> list[Path]:
        return [self._listed[self.list.currentRow()].folder]

    def _note_selection(self, place: int) -> None:
        self._selected = self._listed[place].folder if place >= 0 else None

    def _note_tick(self, item: QListWidgetItem) -> None:
        self._ticked = set(self.ticked) ^ {self._listed[self.list.row(item)].folder}
        self.ticks_changed.emit()

    def _add(self) -> None:
        if folder := questions.choose_folder(self, "Choose a run's folder"):
            try:
                added = read_listed_run(find_run(str(folder))).folder
            except BadInputError as error:
                self._stored.notified.emit(Notice("bad", str(error)))
                return
            added = next((run.folder for run in self._listed if run.folder.resolve() == added), added)
            self._added.add(added)
            self._selected = added
            self.tick({*(self._ticked or self.ticked[-1:]), added})
