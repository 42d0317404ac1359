"""The run controller as the window sees it: on the GUI thread, and with signals."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.controller import RunController
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.live import LiveRun
from edge_tuner.app.tuning.searches import SearchProgress
from edge_tuner.gui.state.background import Background
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.worker_messages import AskEnded, Replied, TurnReplied


class _Signals(QObject):
    """`_SignalEmitter` ties each signal to a method of `RunListener`, which says when it is emitted."""

    changed = Signal()
    started = Signal(object)
    failed = Signal(str)
    job_found = Signal(object)
    searched = Signal(object)
    searches_mirrored = Signal()
    began = Signal()
    mirrored = Signal()
    ended = Signal(object)
    repeated = Signal(object)
    learned = Signal()
    learning_failed = Signal(str)
    replied = Signal(object)
    turn_replied = Signal(object)
    answered = Signal(object)


class _SignalEmitter(RunListener):
    def __init__(self, signals: _Signals) -> None:
        self._signals = signals

    def changed(self) -> None:
        self._signals.changed.emit()

    def prepared(self, setup: AnySetup) -> None:
        self._signals.started.emit(setup)

    def refused(self, message: str) -> None:
        self._signals.failed.emit(message)

    def job_found(self, job: OpenJob) -> None:
        self._signals.job_found.emit(job)

    def mirrored(self, folders: list[Path], problems: list[str]) -> None:
        if folders:
            self._signals.mirrored.emit()
        if problems:
            self._signals.failed.emit(problems[0])

    def searched(self, search: SearchProgress) -> None:
        self._signals.searched.emit(search)

    def searches_mirrored(self, folders: list[Path], problems: list[str]) -> None:
        self._signals.searches_mirrored.emit()
        self.mirrored([], problems)

    def began(self) -> None:
        self._signals.began.emit()

    def stored(self, run: RunInfo) -> None:
        self._signals.ended.emit(run)

    def repeated(self, folders: list[Path]) -> None:
        self._signals.repeated.emit(folders)

    def learned(self) -> None:
        self._signals.learned.emit()

    def learning_failed(self, message: str) -> None:
        self._signals.learning_failed.emit(message)

    def replied(self, reply: Replied) -> None:
        self._signals.replied.emit(reply)

    def turn_replied(self, reply: TurnReplied) -> None:
        self._signals.turn_replied.emit(reply)

    def answered(self, ended: AskEnded) -> None:
        self._signals.answered.emit(ended)


class Runner(RunController[LiveRun]):
    """The main window makes one, and its pages share it. Its signals live as long as `parent` does."""

    def __init__(self, parent: QObject) -> None:
        signals = _Signals(parent)
        super().__init__(Background(parent), _SignalEmitter(signals), LiveRun)
        self.changed = signals.changed
        self.started = signals.started
        self.failed = signals.failed
        self.job_found = signals.job_found
        self.mirrored = signals.mirrored
        self.searched = signals.searched
        self.searches_mirrored = signals.searches_mirrored
        self.began = signals.began
        self.ended = signals.ended
        self.repeated = signals.repeated
        self.learned = signals.learned
        self.learning_failed = signals.learning_failed
        self.replied = signals.replied
        self.turn_replied = signals.turn_replied
        self.answered = signals.answered

    @property
    def why_busy(self) -> str:
        """What a control says while it must wait for the engines. It is empty while they are free."""
        if self.running:
            return "Wait for the run to end, or stop it."
        return "Wait for the Playground's answer, or stop it." if self.asking else ""

    @property
    def why_nothing_to_stop(self) -> str:
        return "" if self.has_engines else "No engine is running."
