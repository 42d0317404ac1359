"""The window's worker, and the run that it is doing or last did."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from edge_tuner.app.live import LiveRun
from edge_tuner.app.runs import load_workload, run_order
from edge_tuner.app.setup import Setup, checked
from edge_tuner.gui.background import Background
from edge_tuner.schema.protocol import Event, RunEnded, StartRun, StopEngines, StopRun
from edge_tuner.worker.client import WorkerClient, WorkerGone

_PREPARING = "preparing"


class Runner(QObject):
    changed = Signal()
    started = Signal(object)  # the set-up, as planned with what its engine can do
    ended = Signal(object)  # the stored run
    failed = Signal(str)  # before there was a run to show

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.live: LiveRun | None = None
        self.stopping = False
        self._worker: WorkerClient | None = None
        self._background = Background(self)

    @property
    def preparing(self) -> bool:
        return self._background.busy(_PREPARING)

    @property
    def running(self) -> bool:
        return self.preparing or bool(self.live and not self.live.ended)

    @property
    def has_engines(self) -> bool:
        return bool(
            self.live
            and any(each.state in ("starting", "serving", "stopping") for each in self.live.engines.values())
        )

    def start(self, setup: Setup, *, force: bool = False) -> None:
        def prepare() -> tuple[Setup, StartRun]:
            workload, ready = load_workload(setup.project.workload), checked(setup)
            return ready, run_order(ready, workload, force=force)

        if not self.running:
            self._background.start(_PREPARING, prepare, lambda prepared: self._send(*prepared), self._refuse)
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

    def _send(self, setup: Setup, order: StartRun) -> None:
        self.started.emit(setup)
        self._worker = self._worker or WorkerClient(
            lambda event: self._background.post(partial(self._take, event))
        )
        self._worker.send(order)
        self.live = LiveRun(order)
        self.changed.emit()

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
        self.stopping &= self.running
        self.changed.emit()
