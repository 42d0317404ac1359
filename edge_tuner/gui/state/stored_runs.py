"""What can be done with stored runs, from whichever page shows them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.app.runs.housekeeping import delete_run, deletion_outcome, deletion_question
from edge_tuner.app.runs.live import LiveRun
from edge_tuner.app.runs.repeats import ModelElsewhereError, restored, restored_in_turn
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.labelling import LabelDialog
from edge_tuner.gui.dialogs.reporting import ReportProgress
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.results.comparisons.noise import LEAST_PAIRS
from edge_tuner.results.folder import WORKLOAD_FILE
from edge_tuner.results.labels import label_or_problem
from edge_tuner.results.stored import open_run, read_listed_run
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.files.atomic import write_files


class StoredRuns(QObject):
    """Opens, names, restores, repeats, reports and deletes stored runs.

    The main window makes it for the Run and Compare pages, and acts on its signals.
    """

    opened = Signal(object)  # a run to show
    run_wanted = Signal()  # of the project as it now is
    notified = Signal(object)  # a notice for the window to show
    labelled = Signal(object, object)  # a run's folder, and its new label
    deleted = Signal(object)  # the folder that a run was in

    def __init__(self, document: ProjectDocument, runner: Runner, parent: QWidget) -> None:
        super().__init__(parent)
        self._document = document
        self._runner = runner
        self._window = parent

    def open(self, folder: Path) -> None:
        self._document.read(folder.name, lambda: LiveRun.of_stored(open_run(folder)), self.opened.emit)

    def edit_label(self, folder: Path) -> None:
        label, problem = label_or_problem(folder)
        if problem:
            self.notified.emit(Notice("bad", problem))
            return
        dialog = LabelDialog(self._window, folder, label)
        dialog.accepted.connect(partial(self._note_label, folder))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def delete(self, folder: Path) -> None:
        try:
            if not questions.ask(self._window, deletion_question(folder), questions.DELETE):
                return
            kept = delete_run(folder)
        except EdgeTunerError as error:
            self.notified.emit(Notice("bad", str(error)))
            return
        if self._runner.live and self._runner.live.is_stored_in(folder):
            self._runner.forget_run()
        self.deleted.emit(folder)
        self.notified.emit(Notice("caution" if kept else "good", deletion_outcome(folder, kept)))

    def restore(self, folder: Path) -> None:
        name = label_or_problem(folder)[0].name or folder.name
        done = Notice("good", f"The project now has the settings of {name}. Undo brings back its own.")
        self._restore(folder, partial(self.notified.emit, done))

    def run_again(self, folder: Path) -> None:
        if self._is_free():
            self._restore(folder, lambda: self.run_wanted.emit() if self._is_free() else None)

    def repeat_in_turn(self, folders: Sequence[Path]) -> None:
        host = self._document.setup.host
        if self._is_free():
            self._document.read(
                "the runs' settings",
                lambda: restored_in_turn(folders, host),
                lambda setups: self._runner.start(*setups, rounds=LEAST_PAIRS),
            )

    def report(self, folders: Sequence[Path], name: str, chart: str = "") -> None:
        if target := questions.choose_new_file(self._window, "Save", Path(name)):
            ReportProgress(self._window, folders, target, chart, self.notified.emit)

    def save_workload(self, folder: Path) -> None:
        if target := questions.choose_new_file(self._window, "Save the workload", Path(WORKLOAD_FILE)):
            try:
                with protecting([self._document.project], may_replace="a saved workload"):
                    write_files({target: (folder / WORKLOAD_FILE).read_bytes()})
            except (OSError, EdgeTunerError) as error:
                self.notified.emit(Notice("bad", str(error)))
            else:
                self.notified.emit(Notice("good", f"Wrote {target}"))

    def _restore(self, folder: Path, then: Callable[[], object], model: str = "") -> None:
        host = self._document.setup.host

        def work() -> AnySetup | Notice:
            try:
                return restored(folder, host, model)
            except ModelElsewhereError as error:
                plan = read_listed_run(folder).info.plan
                was_file = plan is not None and bool(plan.model.file)
                choose = questions.choose_file if was_file else questions.choose_folder
                return Notice("bad", str(error), [NoticeAction("Locate it…", partial(locate, choose))])

        def locate(choose: Callable[[QWidget, str], Path | None]) -> None:
            if path := choose(self._window, "Choose the run's model"):
                self._restore(folder, then, str(path))

        def done(found: AnySetup | Notice) -> None:
            if isinstance(found, Notice):
                self.notified.emit(found)
            else:
                self._document.adopt(found)
                then()

        self._document.read(folder.name, work, done)

    def _note_label(self, folder: Path) -> None:
        label, _ = label_or_problem(folder)
        if self._runner.live and self._runner.live.is_stored_in(folder):
            self._runner.live.label = label
        self.labelled.emit(folder, label)

    def _is_free(self) -> bool:
        if self._runner.running:
            self.notified.emit(Notice("caution", "A run is going on. Stop it first, or wait for its end."))
        return not self._runner.running
