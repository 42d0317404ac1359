"""The run controller as a command sees it: progress is printed, and a signal means stop."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.machines.hosts import keep_measurements
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.controller import RunController
from edge_tuner.app.runs.executor import SynchronousExecutor
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.progress import RunProgress
from edge_tuner.app.tuning.searches import PREPARING, SearchProgress, with_files_sent
from edge_tuner.cli.far_jobs import jobs_advice, tell_of_mirrors, wait_for_link
from edge_tuner.cli.output import tell
from edge_tuner.cli.search_output import tell_of_fetched_searches
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.search_messages import AnySearchOrder
from edge_tuner.schema.units import format_seconds
from edge_tuner.schema.worker_messages import (
    EngineStatus,
    Event,
    JobEnded,
    JobOrder,
    ReplayStarted,
    RunEnded,
    StartRun,
    WorkerState,
    with_service_name,
)

INTERRUPTED_STATUS = 130
_REPORT_EVERY_S = 3


class RunConsole(RunListener):
    """Each command that runs engines makes one.

    With `preload`, this machine's worker starts at once, to load while plans are made.
    """

    def __init__(self, *, preload: bool = True) -> None:
        self._executor = SynchronousExecutor()
        self._controller = RunController(self._executor, self, RunProgress)
        self.fetched: list[Path] = []  # the mirrors of runs and searches that had ended without this command
        self._job_end: JobEnded | None = None
        self._stop_was_asked = False
        self._is_ending_job = False  # of another client, whose progress is then of no interest
        self._told_status = PREPARING
        self._told_addresses: ReplayStarted | None = None
        self._reported_at = -math.inf
        self._told_phases: dict[tuple[str, int], str] = {}  # by service and engine, in this run
        if preload:
            self._controller.start_worker()

    @property
    def folders(self) -> list[Path]:
        return self._controller.folders

    def close(self) -> None:
        self._controller.shut_down()
        keep_measurements(self._controller.machine)

    def look_at(self, machine: Machine) -> WorkerState:
        """Turns to a machine, and returns what its worker is doing. That of this machine is always idle."""
        controller = self._controller
        controller.use(machine)
        if not machine.is_local:
            self._wait_until(lambda: controller.worker_state or not controller.has_worker)
            if not controller.worker_state:
                raise EdgeTunerError(f"The worker on {machine.label} ended unexpectedly.")
        return controller.worker_state or WorkerState()

    def use(self, machine: Machine) -> None:
        """Turns to a machine, and raises if it is busy. Call it before a plan's fit is judged."""
        if job := self.look_at(machine).job:
            raise EdgeTunerError(f"{machine.label} is busy with {job.description}. {jobs_advice(machine)}")

    def run_in_turn(self, orders: Sequence[StartRun], rounds: int = 1) -> RunEnded:
        """Returns the end of the last run that was made."""
        self._stop_on_signals()
        self._controller.run_in_turn(orders, rounds)
        self._wait_for_job()
        return self._last_run()

    def search(self, order: AnySearchOrder, setup: AnySetup) -> SearchProgress:
        """Returns the search once it has ended on the machine in `use`. Only its own status is printed."""
        order = with_files_sent(order, setup, on_progress=self._tell_of_sending, cancelled=lambda: False)
        return self.carry_out(order)

    def carry_out(self, order: JobOrder) -> SearchProgress:
        """Does what `search` does, for an order that needs no file sent, such as a measurement of quality."""
        self._stop_on_signals()
        self._controller.start_job(order)
        self._wait_for_job()
        assert self._controller.search is not None
        return self._controller.search

    def follow(self) -> SearchProgress | RunEnded:
        """Follows the job that `look_at` found to its end. A signal ends only the following."""
        self._controller.follow()
        self._wait_for_job()
        return self._controller.search or self._last_run()

    def stop_whatever_runs(self) -> None:
        """Stops the job that `look_at` found, if any, and the engines."""
        self._stop_was_asked = self._is_ending_job = True
        self._controller.follow()
        self._controller.stop_engines()
        self._wait_for_job()

    def job_ended(self, job: OpenJob, ended: JobEnded) -> None:
        self._job_end = ended

    def mirrored(self, folders: list[Path], problems: list[str]) -> None:
        self.fetched += folders
        tell_of_mirrors(self._controller.machine, folders, problems)

    def searches_mirrored(self, folders: list[Path], problems: list[str]) -> None:
        self.fetched += folders
        tell_of_fetched_searches(self._controller.machine, folders, problems)

    def searched(self, search: SearchProgress) -> None:
        status = search.status
        is_too_soon = status.share is not None and time.monotonic() - self._reported_at < _REPORT_EVERY_S
        if status != self._told_status and not is_too_soon:
            self._told_status = status
            self._reported_at = time.monotonic()
            left = "" if status.left_s is None else f" (about {format_seconds(status.left_s)} left)"
            tell(status.text + left)

    def began(self) -> None:
        self._reported_at = -math.inf
        self._told_phases.clear()
        if self._controller.repeating:
            tell(f"Run {len(self.folders) + 1} of {self._controller.runs_asked}")

    def progressed(self, event: Event) -> None:
        run = self._controller.live
        if self._is_ending_job:
            return
        if not run or (self._controller.search and not run.download):
            return
        if isinstance(event, EngineStatus) and event.state in ("starting", "serving"):
            self._tell_phase(event)
        elif isinstance(event, ReplayStarted) and event.url:
            self._tell_addresses(event)
        elif (run.replay or run.download) and time.monotonic() - self._reported_at > _REPORT_EVERY_S:
            self._reported_at = time.monotonic()
            tell(_progress_line(run))

    def learning_failed(self, message: str) -> None:
        tell(f"Warning: what the run measured was not kept for later plans. {message}")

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

    def _tell_addresses(self, started: ReplayStarted) -> None:
        """A far gateway's are announced again after each reconnect."""
        if started == self._told_addresses:
            return
        self._told_addresses = started
        for service, url in started.wyoming_urls.items():
            tell(with_service_name(service, f"Wyoming at {url}"))
        tell(f"Serving at {started.url}")
        if started.about_reach:
            tell(started.about_reach)

    def _last_run(self) -> RunEnded:
        """A job that failed between two runs gives the last one its error."""
        live = self._controller.live
        ended = (live and live.ended) or RunEnded()
        if self._job_end and self._job_end.error and not ended.error:
            ended = replace(ended, error=self._job_end.error, exit_status=self._job_end.exit_status)
        if self._controller.found and ended.error and not ended.folder:  # Another client was quicker.
            ended = replace(ended, error=f"{ended.error} {jobs_advice(self._controller.machine)}")
        return ended

    def _wait_for_job(self) -> None:
        controller = self._controller
        self._wait_until(lambda: not controller.running)
        run = controller.live and controller.live.ended and controller.live.ended.run
        was_stopped = (self._job_end and self._job_end.stopped) or (run and run.state == "stopped")
        if was_stopped and not (self._stop_was_asked or controller.machine.is_local):
            tell(f"It was stopped by another client, or on {controller.machine.label} itself.")

    def _wait_until(self, condition: Callable[[], object]) -> None:
        self._executor.wait_until(lambda: condition() or self._controller.link_down)
        while not condition():
            wait_for_link(self._controller, self._executor)
            self._executor.wait_until(lambda: condition() or self._controller.link_down)

    def _stop_on_signals(self) -> None:
        def stop(*_: object) -> None:
            self._stop_was_asked = True
            self._executor.post(self._controller.stop)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)


def _progress_line(run: RunProgress) -> str:
    """A download names its model, since a run of several services may fetch one for each."""
    if run.download and run.download.total_bytes:
        return str(run.download)
    activity, how_far, _ = run.progress()
    return f"{activity}: {how_far}"


def report_outcome(ended: RunEnded) -> int:
    """Prints the run's error, if it has one, and returns the command's exit status."""
    if ended.error:
        where = f"\nThe run and its logs are in {ended.folder}" if ended.folder else ""
        tell(f"Error: {ended.error}{where}")
    return INTERRUPTED_STATUS if ended.run and ended.run.state == "stopped" else ended.exit_status
