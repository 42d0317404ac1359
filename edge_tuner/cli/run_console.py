"""The run controller as a command sees it: progress is printed, and a signal means stop."""

import math
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from edge_tuner.app.runs.controller import RunController
from edge_tuner.app.runs.executor import SynchronousExecutor
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.progress import RunProgress
from edge_tuner.app.tuning.rig import SearchCallbacks, StopFlag
from edge_tuner.cli.output import tell
from edge_tuner.schema.units import format_seconds
from edge_tuner.schema.worker_messages import EngineStatus, Event, RunEnded, StartRun, with_service_name
from edge_tuner.search.rig import SearchStatus

INTERRUPTED_STATUS = 130
_REPORT_EVERY_S = 3


class RunConsole(RunListener):
    """Each command that runs engines makes one. Its worker starts at once, to load while plans are made."""

    def __init__(self) -> None:
        self._executor = SynchronousExecutor()
        self._controller = RunController(self._executor, self, RunProgress)
        self._stop_search = StopFlag()
        self._is_searching = False
        self._reported_at = -math.inf
        self._told_phases: dict[tuple[str, int], str] = {}  # by service and engine, in this run
        self._controller.start_worker()

    @property
    def folders(self) -> list[Path]:
        return self._controller.folders

    def close(self) -> None:
        self._controller.shut_down()

    def run_in_turn(self, orders: Sequence[StartRun], rounds: int = 1) -> RunEnded:
        """Returns the end of the last run that was made."""
        self._controller.run_in_turn(orders, rounds)
        self._stop_on_signals()
        self._executor.wait_until(lambda: not self._controller.running)
        last_run = self._controller.live
        assert last_run is not None
        assert last_run.ended is not None
        return last_run.ended

    def search_callbacks(self) -> SearchCallbacks:
        """Lends the worker to a search, whose own status is printed in place of each run's progress."""
        self._is_searching = True
        self._stop_on_signals()
        return SearchCallbacks(self._controller.lend(self._stop_search), _tell_status, self._stop_search)

    def began(self) -> None:
        self._reported_at = -math.inf
        self._told_phases.clear()
        if self._controller.repeating:
            tell(f"Run {len(self.folders) + 1} of {self._controller.runs_asked}")

    def progressed(self, event: Event) -> None:
        run = self._controller.live
        if not run or (self._is_searching and not run.download):
            return
        if isinstance(event, EngineStatus) and event.state in ("starting", "serving"):
            self._tell_phase(event)
        elif (run.replay or run.download) and time.monotonic() - self._reported_at > _REPORT_EVERY_S:
            self._reported_at = time.monotonic()
            activity, how_far, _ = run.progress()
            tell(f"{activity}: {how_far}")

    def learning_failed(self, message: str) -> None:
        tell(f"Warning: the measured memory was not kept. {message}")

    def _tell_phase(self, status: EngineStatus) -> None:
        """An engine announces itself again if it was started early, to speak the workload's sentences."""
        engine = status.service, status.engine
        if self._told_phases.get(engine) != status.phase:
            self._told_phases[engine] = status.phase
            tell(with_service_name(status.service, f"Engine {status.engine}: {status.phase}"))

    def _stop_on_signals(self) -> None:
        def stop(*_: object) -> None:
            self._stop_search.set()  # A search that is simulating does not wait, so it sees no posted call.
            self._executor.post(self._controller.stop)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)


def _tell_status(status: SearchStatus) -> None:
    if status.left_s is None:
        tell(status.text)
    else:
        tell(f"{status.text} (about {format_seconds(status.left_s)} left)")


def report_outcome(ended: RunEnded) -> int:
    """Prints the run's error, if it has one, and returns the command's exit status."""
    if ended.error:
        where = f"\nThe run and its logs are in {ended.folder}" if ended.folder else ""
        tell(f"Error: {ended.error}{where}")
    return INTERRUPTED_STATUS if ended.run and ended.run.state == "stopped" else ended.exit_status
