"""What a client knows of a machine's worker: its job, the job's runs, its engines and the link to it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from msgspec.structs import replace

from edge_tuner.app.runs.executor import Executor
from edge_tuner.app.runs.following.worker_connection import WorkerConnection
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.mirror import mirror_new_runs
from edge_tuner.app.runs.progress import RunDescription, RunProgress
from edge_tuner.app.tuning.mirror import mirror_searches
from edge_tuner.app.tuning.searches import SearchProgress
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import ChildGone, LinkChanged, Machine
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.search_messages import SEARCH_KINDS, SearchEvent
from edge_tuner.schema.worker_messages import (
    AskEnded,
    EngineStatus,
    Event,
    JobEnded,
    ReplayStarted,
    Replied,
    RunBegan,
    RunEnded,
    RunUpdate,
    ServiceOrder,
    TurnReplied,
    WorkerState,
)

Tracker = TypeVar("Tracker", bound=RunProgress)


class JobFollower(Generic[Tracker]):
    """The half of `RunController` that takes in the worker's events, and tells the listener of them."""

    def __init__(
        self, executor: Executor, listener: RunListener, track: Callable[[RunDescription], Tracker]
    ) -> None:
        self.machine: Machine = LOCAL
        self.job: OpenJob | None = None  # the one that this client has started, or follows
        self.search: SearchProgress | None = None  # of the latest job, if that is a search
        self.worker_state: WorkerState | None = None  # as a far worker last told it
        self.live: Tracker | None = None  # the run that is going on, or else the last one
        self.session: RunProgress | None = None  # that run, or else the playground's start of engines
        self.stopping = False
        self.asking = False
        self.runs_asked = 0  # by the latest job. It is 0 for a search
        self.folders: list[Path] = []  # of those that have ended
        self._executor = executor
        self._listener = listener
        self._track = track
        self._worker: WorkerConnection | None = None
        self._services: Sequence[ServiceOrder] = ()  # those that the worker last used for this client
        self._run_number: int | None = None  # of `live`, among the job's runs
        self._prompts_are_unsent = False

    @property
    def found(self) -> OpenJob | None:
        """Another client's job, which keeps the machine busy."""
        return self.worker_state.job if self.worker_state and not self.job else None

    @property
    def link(self) -> LinkChanged:
        return self._worker.link if self._worker else LinkChanged()

    @property
    def link_down(self) -> str:
        """Why the link to the machine is down, or nothing while it is up."""
        return self.link.problem

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    @property
    def repeating(self) -> bool:
        return self.runs_asked > 1

    @property
    def has_engines(self) -> bool:
        statuses = self.session.statuses if self.session else ()
        return any(status.state in ("starting", "serving", "stopping") for status in statuses)

    def _connection(self) -> WorkerConnection:
        if not self._worker:
            self._worker = WorkerConnection(self.machine, self._executor, self._receive)
        return self._worker

    def _begin_job(self, job: OpenJob) -> None:
        self.job = job
        self.runs_asked = job.runs
        self.folders = []
        self._run_number = None
        self.search = SearchProgress(job, self.machine) if job.kind in SEARCH_KINDS else None
        self._listener.job_began(job)
        if self.search:
            self._listener.searched(self.search)

    def _begin_run(self, number: int, project: Project, services: Sequence[ServiceOrder]) -> None:
        if number != self._run_number:
            self._run_number = number
            self._services = services
            self.live = self._track(RunDescription.of(project, services))
            self.session = self.live
            self._listener.began()

    def _receive(self, event: Event | ChildGone | LinkChanged) -> None:
        if isinstance(event, ChildGone):
            self._lose_worker(event.error)
        elif isinstance(event, LinkChanged):
            if event.problem:
                self._end_sent_prompts(event.problem)
        elif isinstance(event, WorkerState):
            self._take_worker_state(event)
        elif isinstance(event, Replied):
            self._listener.replied(event)
        elif isinstance(event, TurnReplied):
            self._listener.turn_replied(event)
        elif isinstance(event, AskEnded):
            self._end_prompts(event)
        elif isinstance(event, EngineStatus | Progress | ReplayStarted | RunUpdate):
            self._show(event)
        elif self.job:
            self._take_job_event(self.job, event)
        self._listener.changed()

    def _take_job_event(self, job: OpenJob, event: Event) -> None:
        if isinstance(event, RunBegan):
            self._begin_run(event.number, event.project, event.services)
        elif isinstance(event, RunEnded):
            self._end_run(job, event)
        elif isinstance(event, JobEnded):
            if event.id == job.id:
                self._end_job(job, event)
        elif self.search and isinstance(event, SearchEvent):
            self.search.take(event)
            self._listener.searched(self.search)

    def _show(self, event: Event) -> None:
        if self.session and (self.session is self.live or isinstance(event, EngineStatus | Progress)):
            self.session.take(event)
            self._listener.progressed(event)

    def _take_worker_state(self, state: WorkerState) -> None:
        found_before = self.found
        self.worker_state = state
        self._show_engines(state.engines)
        if self.found and self.found != found_before:
            self._listener.job_found(self.found)
        if not self.machine.is_local:
            self._mirror_new_runs()
            if not (self.job or self.found):
                self._mirror_searches()

    def _mirror_new_runs(self) -> None:
        def done(outcome: tuple[list[Path], list[str]]) -> None:
            if any(outcome):
                self._listener.mirrored(*outcome)

        # It fails only with the link, and is tried again when that is back.
        self._executor.start("mirroring", partial(mirror_new_runs, self.machine), done, lambda _error: None)

    def _mirror_searches(self) -> None:
        def done(outcome: tuple[list[Path], list[str]]) -> None:
            self._listener.searches_mirrored(*outcome)

        work = partial(mirror_searches, self.machine)
        self._executor.start("mirroring searches", work, done, lambda _error: None)

    def _show_engines(self, statuses: Sequence[EngineStatus]) -> None:
        """Any engine that is not among these has gone."""
        now = {(status.service, status.engine): status for status in statuses}
        for shown in self.session.statuses if self.session else []:
            status = now.get((shown.service, shown.engine), replace(shown, state="stopped", phase="Stopped"))
            if status != shown:
                self._show(status)

    def _end_run(self, job: OpenJob, ended: RunEnded) -> None:
        self._show(ended)
        is_whole = bool(ended.run and not (ended.run.partial or ended.error))
        if ended.run:
            self.folders.append(Path(ended.folder))
        is_last = self._run_number == job.runs - 1
        if job.runs and (is_last or (ended.run and not is_whole)):
            # `JobEnded` is on its way, but whoever hears of the run may start the next job at once.
            self._end_job(job, JobEnded(id=job.id, stopped=self.stopping))
        if ended.learning_error:
            self._listener.learning_failed(ended.learning_error)
        if ended.learned:
            self._listener.learned()
        if ended.run:
            self._listener.stored(ended.run)
        if job.runs > 1 and len(self.folders) == job.runs and is_whole:
            self._listener.repeated(self.folders)

    def _end_job(self, job: OpenJob, ended: JobEnded) -> None:
        if self.live and not self.live.ended:
            self.live.take(RunEnded(error=ended.error, exit_status=ended.exit_status))
        if self.worker_state and self.worker_state.job and self.worker_state.job.id == job.id:
            self.worker_state = replace(self.worker_state, job=None)
        if self._worker:
            self._worker.forget_job()
        self.job = None
        self.stopping = False
        if self.search:
            self.search.ended = ended
            self._listener.searched(self.search)
        self._listener.job_ended(job, ended)
        if self.found:
            self._listener.job_found(self.found)

    def _end_prompts(self, ended: AskEnded) -> None:
        self.asking = False
        self._prompts_are_unsent = False
        self._listener.answered(ended)

    def _end_sent_prompts(self, error: str) -> None:
        if self.asking and not self._prompts_are_unsent:
            self._end_prompts(AskEnded(error=error))

    def _lose_worker(self, error: EdgeTunerError | None) -> None:
        """The engines' guardians have ended them. The next command starts a new worker."""
        if self._worker:
            self._worker.close_in_background()
            self._worker = None
        self._end_all(error or EdgeTunerError(f"The connection to {self.machine.label} was closed."))

    def _end_all(self, error: EdgeTunerError) -> None:
        """Ends all that was waiting for the worker."""
        self.worker_state = None
        self._show_engines(())
        if self.job:
            self._end_job(self.job, JobEnded(id=self.job.id, error=str(error), exit_status=error.exit_status))
        self._end_sent_prompts(str(error))
