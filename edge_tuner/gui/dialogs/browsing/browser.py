"""The dialog that browses a far machine's folders."""

import posixpath
import re
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QHeaderView,
    QLineEdit,
    QStyle,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import ElidedLabel, as_tip, button, column, row, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeAction, NoticeArea
from edge_tuner.gui.widgets.tables import style_table
from edge_tuner.gui.widgets.tunable_form import CONTROL_HEIGHT
from edge_tuner.machine.folders import FolderEntry, FolderListing
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.units import count_of, format_bytes

_LISTING = "listing"


class FolderBrowser(QDialog):
    """Lets the user pick a file or a folder, which is then in `chosen`. It never waits for the machine.

    `choose_file_on` and `choose_folder_on` make it.
    """

    def __init__(
        self, parent: QWidget, machine: Machine, title: str, *, filters: str = "", wants_folder: bool = False
    ) -> None:
        super().__init__(parent)
        self.chosen: str | None = None
        self.listing = FolderListing(folder="", entries=[])
        self._machine = machine
        self._wants_folder = wants_folder
        self._background = Background(self)

        self.up = button("Up", "Go to the folder above (Backspace).", self._go_up)
        self.home = button("Home", "Go to the home folder (Alt+Home).", partial(self._open, "~"))
        self.path = QLineEdit()
        self.path.setAccessibleName("Path")
        set_tip(self.path, f"Type a path of {machine.label}, and press Enter (Ctrl+L).")
        self.table = _entry_table()
        self.notice_area = NoticeArea()
        self.status = ElidedLabel("muted")
        self.hidden = QCheckBox("Hidden files")
        set_tip(self.hidden, "Also show the names that begin with a dot (Ctrl+H).")
        self.filter = QComboBox()
        self.filter.setAccessibleName("Type of file")
        set_tip(self.filter, "Which files are shown.")
        self.filter.addItems(filters.split(";;"))
        self.choose = button("Choose", "Take what is selected.", self._choose, "primary")
        cancel = button("Cancel", "Choose nothing.", self.reject, "large")
        for control in (self.up, self.home, self.choose, cancel):
            control.setAutoDefault(False)  # Enter belongs to the path and to the list.
        for field in (self.path, self.filter):
            field.setFixedHeight(CONTROL_HEIGHT)

        layout = column(
            row(self.up, self.home, self.path),
            self.table,
            self.status,
            self.notice_area,
            row(self.hidden, self.filter, None, cancel, self.choose, spacing=10),
            spacing=8,
        )
        layout.setContentsMargins(18, 16, 18, 14)
        self.setLayout(layout)
        self.filter.setVisible(bool(filters))
        self.setWindowTitle(f"{title} · {machine.label}")
        self.resize(680, 480)
        self._connect()
        self._refresh_buttons()

    @property
    def is_reading(self) -> bool:
        return self._background.busy(_LISTING)

    def begin_at(self, folder: str) -> None:
        """Opens a folder, or the home folder if that one has gone."""
        self._list(folder, self._show, lambda _problem: self._open("~"))

    def _connect(self) -> None:
        self.path.returnPressed.connect(self._open_typed)
        self.path.textEdited.connect(self.table.clearSelection)
        self.path.textChanged.connect(self._refresh_buttons)
        self.table.doubleClicked.connect(self._enter_selected)
        self.table.itemSelectionChanged.connect(self._refresh_buttons)
        self.hidden.toggled.connect(self._read_again)
        self.filter.currentIndexChanged.connect(self._read_again)
        for widget, key, action in (
            (self.table, "Return", self._enter_selected),
            (self.table, "Enter", self._enter_selected),
            (self.table, "Backspace", self._go_up),
            (self, "Alt+Up", self._go_up),
            (self, "Alt+Home", self.home.click),
            (self, "Ctrl+H", self.hidden.toggle),
            (self, "Ctrl+L", self._edit_path),
            (self, "F5", self._read_again),
        ):
            shortcut = QShortcut(QKeySequence(key), widget)
            shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            shortcut.activated.connect(action)

    def _selected(self) -> FolderEntry | None:
        rows = self.table.selectionModel().selectedRows()
        return self.listing.entries[rows[0].row()] if rows else None

    def _is_typing(self) -> bool:
        return self.path.text() not in ("", self.listing.folder)

    def _edit_path(self) -> None:
        self.path.setFocus()
        self.path.selectAll()

    def _go_up(self) -> None:
        if self.up.isEnabled():
            above, left = posixpath.split(self.listing.folder)
            self._open(above, partial(self._show, select=left))

    def _read_again(self) -> None:
        self._open(self.listing.folder or "~")

    def _open_typed(self) -> None:
        def arrive(listing: FolderListing) -> None:
            if listing.named_file and not self._wants_folder:
                self._finish(posixpath.join(listing.folder, listing.named_file))
            else:
                self._show(listing)

        typed = self.path.text()
        self._open(typed if typed.startswith("~") else posixpath.join(self.listing.folder, typed), arrive)

    def _enter_selected(self) -> None:
        entry = self._selected()
        if entry and entry.is_folder:
            self._open(posixpath.join(self.listing.folder, entry.name))
        else:
            self.choose.click()

    def _choose(self) -> None:
        entry = self._selected()
        if entry is None and self._is_typing():
            self._open_typed()
        elif entry and entry.is_folder == self._wants_folder:
            self._finish(posixpath.join(self.listing.folder, entry.name))
        elif self._wants_folder:
            self._finish(self.listing.folder)
        else:
            self._enter_selected()

    def _finish(self, path: str) -> None:
        self.chosen = path
        self.accept()

    def _open(self, path: str, arrive: Callable[[FolderListing], object] | None = None) -> None:
        """If that fails, the folder that was open stays in view, and so does what was typed."""

        def fail(problem: str) -> None:
            self.status.setText(_summary(self.listing))
            again = NoticeAction("Try again", partial(self._open, path, arrive))
            self.notice_area.show_notices([Notice("bad", problem, [again])])

        self._list(path, arrive or self._show, fail)

    def _list(
        self, path: str, arrive: Callable[[FolderListing], object], fail: Callable[[str], object]
    ) -> None:
        suffixes = tuple(re.findall(r"\*(\.[\w.]+)", self.filter.currentText()))
        self.status.setText(f"Reading {path}…")
        read = partial(self._machine.files.list_folder, path, suffixes, self.hidden.isChecked())
        self._background.start(_LISTING, read, arrive, fail)

    def _show(self, listing: FolderListing, select: str = "") -> None:
        self.table.setRowCount(0)
        self.listing = listing
        self.table.setRowCount(len(listing.entries))
        folder_icon = self.style().standardIcon(QStyle.StandardPixmap.SP_DirIcon)
        file_icon = self.style().standardIcon(QStyle.StandardPixmap.SP_FileIcon)
        for place, entry in enumerate(listing.entries):
            name = QTableWidgetItem(folder_icon if entry.is_folder else file_icon, entry.name)
            name.setToolTip(as_tip(entry.name))
            size = QTableWidgetItem("" if entry.is_folder else format_bytes(entry.size_bytes))
            self.table.setItem(place, 0, name)
            self.table.setItem(place, 1, size)
            # Where a folder is wanted, nothing is selected at first, so that Choose takes the open one.
            if entry.name == select or (place == 0 and not self._wants_folder):
                self.table.setCurrentCell(place, 0)
        self.path.setText(listing.folder)
        self.status.setText(_summary(listing))
        self.notice_area.show_notices([])
        self.table.setFocus()
        self._refresh_buttons()

    def _refresh_buttons(self) -> None:
        enable_unless(
            self.up, "There is no folder above this one." if self.listing.folder in ("", "/") else ""
        )
        has_folder = self._wants_folder and bool(self.listing.folder)
        has_choice = has_folder or self._is_typing() or self._selected() is not None
        enable_unless(self.choose, "" if has_choice else "Select an entry, or type its path.")


def _entry_table() -> QTableWidget:
    table = QTableWidget(0, 2)
    style_table(table, "Folders and files")
    table.setHorizontalHeaderLabels(["Name", "Size"])
    table.setWordWrap(False)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # A model's quantization is at its name's end.
    table.horizontalHeader().setStretchLastSection(False)
    table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table


def _summary(listing: FolderListing) -> str:
    if listing.left_out:
        total = len(listing.entries) + listing.left_out
        return f"The first {len(listing.entries):,} of {total:,} are shown. Type the path of any other."
    folders = sum(entry.is_folder for entry in listing.entries)
    files = len(listing.entries) - folders
    return f"{count_of(folders, 'folder')}, {count_of(files, 'file')}" if listing.folder else ""
