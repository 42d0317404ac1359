"""How far a run is, as its client knows from the worker's events. It keeps no requests."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.results.folder import service_folder
from edge_tuner.results.summaries.services import task_of_services
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import SIDE_BY_SIDE, RunInfo
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import count_of, format_bytes, format_seconds
from edge_tuner.schema.worker_messages import (
    ONLY_SERVICE,
    EngineStatus,
    Event,
    ReplayStarted,
    RunEnded,
    RunUpdate,
    ServiceOrder,
)


class RunDescription(NamedTuple):
    """What is known of a run before it starts."""

    project: Project
    plan: Plan | None  # None for attached engines
    engines: int
    simulated: bool
    task: str
    services: "Mapping[str, RunDescription]" = MappingProxyType({})  # of a run of several

    @classmethod
    def of(cls, project: Project, services: Sequence[ServiceOrder]) -> "RunDescription":
        described = {service.name: cls._of_service(service) for service in services}
        if ONLY_SERVICE in described:
            return described[ONLY_SERVICE]
        simulated = any(service.simulated for service in described.values())
        return cls(project, None, 0, simulated, task_of_services(project), described)

    @classmethod
    def of_stored(cls, info: RunInfo) -> "RunDescription":
        services = {name: cls.of_stored(service) for name, service in info.services.items()}
        return cls(info.project, info.plan, info.engine_count, info.simulated, info.task, services)

    @classmethod
    def _of_service(cls, service: ServiceOrder) -> "RunDescription":
        session = service.session
        return cls(
            service.project,
            None if session.running is Running.ATTACHED else session.plan,
            session.size,
            session.running is Running.SIMULATED,
            session.plan.model.task,
        )


class RunProgress:
    """Whoever orders a run makes one, and gives it each of the worker's events.

    In a run of several services, each has one of these too, as if it were a run of one model. The whole
    run's own requests are then the turns of its pipeline.
    """

    def __init__(self, about: RunDescription, service: str = ONLY_SERVICE) -> None:
        self.about = about
        self.service = service
        self.services: Mapping[str, RunProgress] = {
            name: type(self)(described, name) for name, described in about.services.items()
        }
        self.engines: dict[int, EngineStatus] = {}
        self.download: Progress | None = None
        self.replay: ReplayStarted | None = None
        self.ended: RunEnded | None = None
        self.now_s = 0.0
        self.done = 0  # not counting warm-up requests
        self.warmup_end_s = 0.0

    @property
    def served_model(self) -> str:
        """The model that answers. Of attached engines it is unknown until the replay starts."""
        planned = self.about.plan.model.name if self.about.plan else ""
        return (self.replay.served_model if self.replay else "") or planned

    @property
    def statuses(self) -> list[EngineStatus]:
        """Of every engine in order, whichever service it belongs to."""
        runs = (self, *self.services.values())
        return [run.engines[index] for run in runs for index in sorted(run.engines)]

    def take(self, event: Event) -> None:
        for name, service in self.services.items():
            if part := _part_of(event, name):
                service.take(part)
        if isinstance(event, RunUpdate):
            self._take_progress(event)
        elif isinstance(event, EngineStatus):
            # The last run's engines may still be stopping.
            if event.service == self.service and event.engine < self.about.engines:
                self.engines[event.engine] = event
            self.download = None
        elif isinstance(event, Progress):
            self.download = event
        elif isinstance(event, ReplayStarted):
            self.replay = event
        elif isinstance(event, RunEnded):
            self.ended = event
            self.download = None

    def _take_progress(self, progress: RunUpdate) -> None:
        self.now_s = progress.now_s or self.now_s
        if self.about.task == SIDE_BY_SIDE:
            self.done = sum(service.done for service in self.services.values())
        for record in progress.records:
            if record.ended_s is None:
                continue
            if record.warmup:
                self.warmup_end_s = max(self.warmup_end_s, record.ended_s)
            else:
                self.done += 1

    def status_line(self) -> str:
        if not self.ended:
            return "Simulating" if self.about.simulated else "Measuring on real engines"
        if not self.ended.folder:
            return ""
        return (
            f"{'Simulated run' if self.about.simulated else 'Run'} stored as {Path(self.ended.folder).name}"
        )

    def progress(self) -> tuple[str, str, float | None]:
        """Returns what is being done, how far it is in words, and as a share where that is known."""
        if self.download and not self.download.total_bytes:
            return "Preparing", self.download.step, None
        if self.download:
            done_bytes = self.download.done_bytes
            total_bytes = self.download.total_bytes
            sizes = f"{format_bytes(done_bytes)} of {format_bytes(total_bytes)}"
            verb = self.download.step.partition(" ")[0]  # A model may also be converted.
            return verb, sizes, done_bytes / max(1, total_bytes)
        if self.replay and self.replay.url:
            served = count_of(self.done, "request")
            return ("Served", served, 1.0) if self.ended else ("Serving", served, 0.0)
        if self.replay:
            return self._replay_progress(self.replay)
        if self.ended:
            return "Replay", "not started", 0
        serving = sum(1 for status in self.statuses if status.state == "serving")
        engines = self.about.engines + sum(service.engines for service in self.about.services.values())
        return "Starting", f"{serving} of {engines} ready", None

    def _replay_progress(self, replay: ReplayStarted) -> tuple[str, str, float]:
        elapsed_s = self.now_s - self.warmup_end_s
        share = self.done / max(1, replay.requests)
        count = f"{self.done:,} of {replay.requests:,}"
        if replay.duration_s and self.about.project.workload.mode == "concurrency":
            # It ends by the clock, however many requests are left.
            count = f"{self.done:,}"
            share = max(share, min(1, elapsed_s / replay.duration_s))
        if self.ended:
            state = self.ended.run.state if self.ended.run else "failed"
            return "Replay", f"{count} · {state}", share
        if replay.duration_s is None:
            return "Replay", count, share
        left_s = replay.duration_s - elapsed_s
        rest = f"{format_seconds(left_s)} left" if left_s > 0.5 else "draining"
        return "Replay", f"{count} · {rest}", share


def _part_of(event: Event, service: str) -> Event | None:
    """Returns an event as one service would have had it in a run of its own, or None if it is no concern."""
    if isinstance(event, RunUpdate):
        return event.services.get(service) or RunUpdate(now_s=event.now_s)
    if isinstance(event, ReplayStarted):
        return replace(event, served_model=event.served_models.get(service, ""))
    if isinstance(event, RunEnded) and event.run:
        folder = event.folder and service_folder(Path(event.folder), service)
        return replace(event, run=event.run.services.get(service), folder=str(folder))
    return event if isinstance(event, EngineStatus | RunEnded) else None
