"""The window's worker, and the run that it is doing or last did."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from edge_tuner.app.live import LiveRun
from edge_tuner.app.progress import About
from edge_tuner.app.runs import run_order
from edge_tuner.app.setup import Setup, checked
from edge_tuner.app.workloads import load_workload
from edge_tuner.gui.background import Background
from edge_tuner.schema.protocol import Event, RunEnded, StartRun, StopEngines, StopRun
from edge_tuner.schema.records import RunInfo
from edge_tuner.worker.client import WorkerClient, WorkerGone

_PREPARING = "preparing"


class Runner(QObject):
    changed = Signal()
    began = Signal()  # a run, of which `live` now tells
    started = Signal(object)  # a set-up, as planned with what its engine can do
    ended = Signal(object)  # the stored run
    repeated = Signal(object)  # the folders of runs that were made in turn
    failed = Signal(str)  # before there was a run to show

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.live: LiveRun | None = None
        self.stopping = False
        self.orders: list[StartRun] = []  # of the runs that were last asked for together
        self.folders: list[Path] = []  # of those that have ended
        self._worker: WorkerClient | None = None
        self._background = Background(self)

    @property
    def preparing(self) -> bool:
        return self._background.busy(_PREPARING)

    @property
    def running(self) -> bool:
        return self.preparing or bool(self.live and not self.live.ended)

    @property
    def repeating(self) -> bool:
        return len(self.orders) > 1

    @property
    def has_engines(self) -> bool:
        return bool(
            self.live
            and any(each.state in ("starting", "serving", "stopping") for each in self.live.engines.values())
        )

    def start(self, *setups: Setup, force: bool = False, rounds: int = 1) -> None:
        """Runs the set-ups in turn. Each is planned once, whatever its earlier runs teach."""

        def prepare(setup: Setup) -> tuple[Setup, StartRun]:
            workload = load_workload(setup.project.workload, speech=setup.plan.model.speech)
            return (ready := checked(setup)), run_order(ready, workload, force=force)

        def begin(prepared: list[tuple[Setup, StartRun]]) -> None:
            for setup, _ in prepared:
                self.started.emit(setup)
            self.orders, self.folders = [order for _, order in prepared] * rounds, []
            self._send(self.orders[0])

        if not self.running:
            self._background.start(_PREPARING, lambda: list(map(prepare, setups)), begin, self._refuse)
            self.changed.emit()

    def stop(self) -> None:
        self._end(StopRun())

    def stop_engines(self) -> None:
        self._end(StopEngines())

    def shut_down(self) -> None:
        """Returns when the worker and every engine have gone."""
        self._background.cancel(_PREPARING)
        if self._worker:
            self._worker.close()
            self._worker = None

    def _end(self, command: StopRun | StopEngines) -> None:
        self._background.cancel(_PREPARING)
        if self._worker:
            self._worker.send(command)
        self.stopping = self.running
        self.changed.emit()

    def _send(self, order: StartRun) -> None:
        self._worker = self._worker or WorkerClient(
            lambda event: self._background.post(partial(self._take, event))
        )
        self._worker.send(order)
        self.live = LiveRun(About.of(order))
        self.began.emit()
        self.changed.emit()

    def _go_on(self, run: RunInfo, folder: Path) -> None:
        self.folders.append(folder)
        if self.repeating and not (run.partial or self.stopping):
            if len(self.folders) < len(self.orders):
                self._send(self.orders[len(self.folders)])
            else:
                self.repeated.emit(self.folders)

    def _refuse(self, message: str) -> None:
        self.changed.emit()
        self.failed.emit(message)

    def _take(self, event: Event | WorkerGone) -> None:
        assert self.live is not None
        if isinstance(event, WorkerGone):
            self._worker = None
            for status in list(self.live.engines.values()):  # their guardians have ended them
                self.live.take(replace(status, state="stopped", phase="Stopped"))
            if not self.live.ended:
                self.live.take(RunEnded(error=event.error, exit_status=1))
        else:
            self.live.take(event)
        if isinstance(event, RunEnded) and event.run:
            self.ended.emit(event.run)
            self._go_on(event.run, Path(event.folder))
        self.stopping &= self.running
        self.changed.emit()
