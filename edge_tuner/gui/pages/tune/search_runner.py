"""Starts the Tune page's searches, and holds the state of the one that the window's runner follows."""

import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning import readiness, searches, tuning
from edge_tuner.app.tuning.capacity import predict_capacity
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.runner import Runner
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.trials import Capacity
from edge_tuner.schema.search_messages import (
    CALIBRATION,
    CAPACITY,
    QUALITY,
    TUNING,
    AnySearchOrder,
    SearchStatus,
)
from edge_tuner.search.rig import StopFlag

_PREDICTING = "predicting"


class SearchRunner(QObject):
    """The Tune page makes it, and shows its state. A search that another window started is shown alike."""

    changed = Signal()
    ended = Signal()
    failed = Signal(str)

    def __init__(self, runner: Runner, parent: QObject) -> None:
        super().__init__(parent)
        self.activity = ""  # the kind of the search that is being prepared or is going on
        self.tuning: tuning.StoredTuning | None = None
        self.capacity: Capacity | None = None
        self._swept_project = Project()
        self._runner = runner
        self._background = Background(self)
        self._followed: searches.SearchProgress | None = None
        self._given_up = StopFlag()  # ends the work that is done on this computer
        self._status = SearchStatus("")
        self._began_s = 0.0
        self._due_s = 0.0
        runner.changed.connect(self._notice_unsent_search)
        runner.searched.connect(self._show_search)
        if runner.search:  # The page is made on first use, which may come after Follow.
            self._show_search(runner.search)

    def progress(self) -> tuple[str, float | None, float | None]:
        """Returns what is being done, and the seconds left and the share done where they are known."""
        if not self._due_s:
            return self._status.text, None, None
        now = time.monotonic()
        return (
            self._status.text,
            max(0, self._due_s - now),
            min(1, (now - self._began_s) / (self._due_s - self._began_s)),
        )

    def capacity_of(self, project: Project) -> Capacity | None:
        return self.capacity if tuning.are_same_for_tuning(project, self._swept_project) else None

    def calibrate(self, setup: AnySetup) -> None:
        self._start(CALIBRATION, setup, searches.calibration_order)

    def tune(self, setup: AnySetup, *, resume: bool) -> None:
        self.tuning = self.tuning if resume else None
        self._start(TUNING, setup, partial(searches.tuning_order, resume=resume))

    def sweep(self, setup: AnySetup) -> None:
        self.capacity = None
        self._swept_project = setup.project
        if not readiness.is_for_another_device(setup):
            self._start(CAPACITY, setup, searches.sweep_order)
            return
        self._begin(CAPACITY, SearchStatus("Predicting"))
        work = partial(predict_capacity, setup, self._given_up)
        self._background.start(_PREDICTING, work, self._show_prediction, self._end)

    def forget(self) -> None:
        """Drops the results of searches that have ended, which were those of another project."""
        if not self.activity:
            self.tuning = None
            self.capacity = None

    def stop(self) -> None:
        if self._background.busy(_PREDICTING):
            self._end()
        else:
            self._runner.stop()

    def _start(self, kind: str, setup: AnySetup, order_for: Callable[[AnySetup], AnySearchOrder]) -> None:
        def show(progress: Progress) -> None:
            if not given_up.is_set:
                self._show_status(SearchStatus(str(progress)))

        def tell(progress: Progress) -> None:
            self._background.post(partial(show, progress))

        def sent_order(ready: AnySetup) -> AnySearchOrder:
            order = order_for(ready)
            return searches.with_files_sent(order, ready, on_progress=tell, cancelled=lambda: given_up.is_set)

        given_up = StopFlag()
        self._runner.prepare_job(setup, sent_order)
        if self._runner.preparing:
            self._begin(kind, searches.PREPARING)
            self._given_up = given_up

    def _begin(self, kind: str, status: SearchStatus) -> None:
        self._give_up()
        self._given_up = StopFlag()
        self.activity = kind
        self._began_s = time.monotonic()
        self._show_status(status)

    def _give_up(self) -> None:
        self._given_up.set()
        self._background.cancel(_PREDICTING)

    def _notice_unsent_search(self) -> None:
        """A search that was stopped or refused while it was being prepared has no end of its own."""
        if self.activity and not (self._runner.running or self._background.busy(_PREDICTING)):
            self._end()

    def _show_search(self, search: searches.SearchProgress) -> None:
        if search.kind == QUALITY:  # The Models page shows that.
            return
        if search is not self._followed:
            self._followed = search
            self._begin(search.kind, search.status)
        self.tuning = search.tuning or self.tuning
        if search.capacity:
            self.capacity = search.capacity
            self._swept_project = search.project
        if search.ended:
            self._end(str(search.error or ""))
        else:
            self._show_status(search.status)

    def _show_prediction(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self._end()

    def _show_status(self, status: SearchStatus) -> None:
        if status != self._status:
            self._status = status
            self._due_s = time.monotonic() + status.left_s if status.left_s else 0
        self.changed.emit()

    def _end(self, error: str = "") -> None:
        self._give_up()
        self.activity = ""
        self.ended.emit()
        self.changed.emit()
        if error:
            self.failed.emit(error)
