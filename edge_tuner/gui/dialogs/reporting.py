"""Writes a report off the GUI thread, and shows how far it is."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QProgressBar, QProgressDialog, QWidget

from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.schema.errors import EdgeTunerError

_DELAY_MS = 400  # a quicker report shows no dialog
_STEPS = 1000


def written_notice(target: Path, notify: Callable[[Notice], object]) -> Notice:
    """Returns the news of a report, with buttons that hand it or its folder to the system."""

    def open_path(path: Path) -> None:
        if not path.exists():
            notify(Notice("bad", f"{path} is no longer there."))
        elif not QDesktopServices.openUrl(QUrl.fromLocalFile(path.absolute())):
            notify(Notice("caution", f"This system has no program that opens {path}."))

    actions = [
        NoticeAction("Open", partial(open_path, target)),
        NoticeAction("Show its folder", partial(open_path, target.parent)),
    ]
    return Notice("good", f"Wrote {target}", actions)


class ReportProgress(QProgressDialog):
    """`StoredRuns` makes one for each report. It leaves the window usable, and deletes itself at the end."""

    def __init__(
        self,
        window: QWidget,
        folders: Sequence[Path],
        target: Path,
        chart: str,
        notify: Callable[[Notice], object],
    ) -> None:
        super().__init__("Starting", "Cancel", 0, _STEPS, window)
        self._target = target
        self._notify = notify
        self._cancelled = threading.Event()
        self._background = Background(self)
        bar = QProgressBar(self)
        bar.setRange(0, _STEPS)
        bar.setTextVisible(False)  # The theme's bar is too thin for it.
        self.setBar(bar)
        self.setWindowTitle(f"Writing {target.name}")
        self.setMinimumWidth(380)
        self.setMinimumDuration(_DELAY_MS)
        self.setAutoReset(False)
        self.setValue(0)
        # Not the signal `canceled` alone, which the Escape key does not send.
        self.rejected.connect(self._cancelled.set)
        self.canceled.connect(self._cancelled.set)
        self._background.start(
            "report",
            partial(self._write, folders, chart),
            lambda _: self._end(written_notice(target, notify)),
            lambda problem: self._end(Notice("plain" if self._cancelled.is_set() else "bad", problem)),
        )

    def _write(self, folders: Sequence[Path], chart: str) -> None:
        from edge_tuner.app.runs.reports import report_on  # which loads numpy

        report_on(folders, self._target, chart, self._take_progress)

    def _take_progress(self, doing: str, share: float) -> None:
        """The writing thread calls this."""
        if self._cancelled.is_set():
            raise EdgeTunerError(f"{self._target.name} was not written, since you cancelled it.")
        self._background.post(partial(self._show_progress, doing, share))

    def _show_progress(self, doing: str, share: float) -> None:
        if not self._cancelled.is_set():
            self.setLabelText(doing)
            self.setValue(round(share * _STEPS))

    def _end(self, notice: Notice) -> None:
        self.reset()
        self.hide()
        self.deleteLater()
        self._notify(notice)
