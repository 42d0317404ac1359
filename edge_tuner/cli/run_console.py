"""The run controller as a command sees it: progress is printed, and a signal means stop."""

import math
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.controller import RunController
from edge_tuner.app.runs.executor import SynchronousExecutor
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.progress import RunProgress
from edge_tuner.app.tuning.searches import PREPARING, SearchProgress, with_files_sent
from edge_tuner.cli.output import tell
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.search_messages import AnySearchOrder
from edge_tuner.schema.units import format_seconds
from edge_tuner.schema.worker_messages import EngineStatus, Event, RunEnded, StartRun, with_service_name

INTERRUPTED_STATUS = 130
_REPORT_EVERY_S = 3


class RunConsole(RunListener):
    """Each command that runs engines makes one. Its worker starts at once, to load while plans are made."""

    def __init__(self) -> None:
        self._executor = SynchronousExecutor()
        self._controller = RunController(self._executor, self, RunProgress)
        self._told_status = PREPARING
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

    def search(self, order: AnySearchOrder, setup: AnySetup) -> SearchProgress:
        """Returns the search once it has ended. Its own status is printed in place of each run's progress."""
        self._controller.use(setup.host.machine)
        order = with_files_sent(order, setup, on_progress=self._tell_of_sending, cancelled=lambda: False)
        self._stop_on_signals()
        self._controller.start_job(order)
        self._executor.wait_until(lambda: not self._controller.running)
        assert self._controller.search is not None
        return self._controller.search

    def searched(self, search: SearchProgress) -> None:
        status = search.status
        if status != self._told_status:
            self._told_status = status
            left = "" if status.left_s is None else f" (about {format_seconds(status.left_s)} left)"
            tell(status.text + left)

    def began(self) -> None:
        self._reported_at = -math.inf
        self._told_phases.clear()
        if self._controller.repeating:
            tell(f"Run {len(self.folders) + 1} of {self._controller.runs_asked}")

    def progressed(self, event: Event) -> None:
        run = self._controller.live
        if not run or (self._controller.search and not run.download):
            return
        if isinstance(event, EngineStatus) and event.state in ("starting", "serving"):
            self._tell_phase(event)
        elif (run.replay or run.download) and time.monotonic() - self._reported_at > _REPORT_EVERY_S:
            self._reported_at = time.monotonic()
            activity, how_far, _ = run.progress()
            tell(f"{activity}: {how_far}")

    def learning_failed(self, message: str) -> None:
        tell(f"Warning: the measured memory was not kept. {message}")

    def _tell_of_sending(self, progress: Progress) -> None:
        if time.monotonic() - self._reported_at > _REPORT_EVERY_S:
            self._reported_at = time.monotonic()
            tell(str(progress))

    def _tell_phase(self, status: EngineStatus) -> None:
        """An engine announces itself again if it was started early, to speak the workload's sentences."""
        engine = status.service, status.engine
        if self._told_phases.get(engine) != status.phase:
            self._told_phases[engine] = status.phase
            tell(with_service_name(status.service, f"Engine {status.engine}: {status.phase}"))

    def _stop_on_signals(self) -> None:
        def stop(*_: object) -> None:
            self._executor.post(self._controller.stop)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)


def report_outcome(ended: RunEnded) -> int:
    """Prints the run's error, if it has one, and returns the command's exit status."""
    if ended.error:
        where = f"\nThe run and its logs are in {ended.folder}" if ended.folder else ""
        tell(f"Error: {ended.error}{where}")
    return INTERRUPTED_STATUS if ended.run and ended.run.state == "stopped" else ended.exit_status
