"""What the devices of one deployment are held to."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from edge_tuner.deploy.digest import identity_of
from edge_tuner.deploy.folder import DeploymentFolder
from edge_tuner.results.measures import MEASURES, VOICE_TO_VOICE
from edge_tuner.results.summaries.services import task_of_services
from edge_tuner.results.summaries.turns import turn_targets
from edge_tuner.results.verifying.rule import TOLERANCES, check_targets
from edge_tuner.results.wording import TIMING_LABELS, format_timing
from edge_tuner.schema.project.project import Project, Targets
from edge_tuner.schema.run.records import PIPELINE, RequestRecord
from edge_tuner.schema.run.serving_report import DeploymentIdentity
from edge_tuner.schema.run.verification import Checks
from edge_tuner.schema.units import count_of, format_seconds
from edge_tuner.schema.worker_messages import ONLY_SERVICE, with_service_name
from edge_tuner.tasks.table import TASKS

DISTURBED_RUN = "That run's device was busy, throttled or short of memory, so slow devices may pass."


class Stream(NamedTuple):
    """The requests of one service, or a pipeline's turns, and how they are judged."""

    name: str  # its key in `Records`
    task: str
    targets: Targets | None  # None where none applies
    compared: tuple[str, ...]  # the timings that are compared with the measured run's
    is_step: bool = False  # whether a pipeline makes its requests, and not the workload

    @property
    def noun(self) -> str:
        return "turn" if self.task == PIPELINE else "request"

    def label(self, timing: str) -> str:
        if self.task == PIPELINE:
            return TIMING_LABELS[VOICE_TO_VOICE]
        return MEASURES[self.task].worded(TIMING_LABELS[timing])

    @property
    def limits(self) -> dict[str, float]:
        """The target of each timing that has one."""
        timings = ("ttfb_ms",) if self.task == PIPELINE else TASKS[self.task].targets
        return {timing: limit for timing in timings if (limit := getattr(self.targets, timing, 0))}

    def targets_in_words(self) -> str:
        return ", ".join(
            f"{self.label(timing)} {format_timing(timing, limit)}" for timing, limit in self.limits.items()
        )


def streams_of(project: Project, tasks: dict[str, str]) -> list[Stream]:
    """`tasks` has that of each service. A service that a pipeline leaves out gets no requests."""
    if not project.pipeline:
        own = {name: project.services[name].targets if name else project.targets for name in tasks}
        return [
            Stream(name, task, _if_any(own[name], task), _comparable(task)) for name, task in tasks.items()
        ]
    targets = turn_targets(project.targets) if project.targets.voice_to_voice_ms else None
    # The replies differ from those of the run, so each step is compared by a timing that their words do
    # not change: its pace if it has one, and else its wait.
    steps = [
        Stream(name, tasks[name], None, _paces(tasks[name]) or ("ttfb_ms",), is_step=True)
        for name in project.pipeline
    ]
    return [Stream(ONLY_SERVICE, PIPELINE, targets, ("ttfb_ms",)), *steps]


def missed_by_measured_run(checks: Checks, stream: Stream) -> bool:
    """Returns whether the run itself had too few requests within the targets."""
    records = checks.measured.records.get(stream.name, []) if checks.measured else []
    return stream.targets is not None and check_targets(records, stream.targets).is_below_share


def _comparable(task: str) -> tuple[str, ...]:
    return tuple(timing for timing in TOLERANCES if timing in TASKS[task].timings)


def _paces(task: str) -> tuple[str, ...]:
    return tuple(timing for timing in _comparable(task) if timing != "ttfb_ms")


def _if_any(targets: Targets, task: str) -> Targets | None:
    return targets if any(getattr(targets, key) for key in TASKS[task].targets) else None


@dataclass(frozen=True)
class Standard:
    """A deployment folder with its checks. `read_standard` makes it, and each device is judged by it."""

    deployment: DeploymentFolder
    checks: Checks

    @property
    def name(self) -> str:
        return self.deployment.name

    @cached_property
    def identity(self) -> DeploymentIdentity:
        return identity_of(self.deployment)

    @property
    def tasks(self) -> dict[str, str]:
        return {name: deployed.plan.model.task for name, deployed in self.deployment.services.items()}

    @property
    def task(self) -> str:
        """The task of a run of the whole deployment."""
        return self.tasks.get(ONLY_SERVICE) or task_of_services(self.checks.project)

    @cached_property
    def streams(self) -> list[Stream]:
        return streams_of(self.checks.project, self.tasks)

    def measured_records(self, stream: Stream) -> list[RequestRecord]:
        return self.checks.measured.records.get(stream.name, []) if self.checks.measured else []

    @property
    def description(self) -> str:
        """Says what is replayed on each device, and what it is held to."""
        size = sum(len(workload.requests) for workload in self.checks.workloads.values())
        limits = [
            with_service_name(stream.name, stream.targets_in_words())
            for stream in self.streams
            if stream.targets
        ]
        held_to = [f"the targets ({'; '.join(limits)})"] if limits else []
        caveat = " The folder has no measured run."
        if measured := self.checks.measured:
            held_to.append(f"the run {measured.name}")
            caveat = f" {DISTURBED_RUN}" if measured.disturbed else ""
        load = self.checks.project.workload
        sent = f"the {count_of(size, self.streams[0].noun)} of {self.name}"
        if load.mode == "concurrency" and load.duration_s:
            sent = f"the {self.streams[0].noun}s of {self.name} for {format_seconds(load.duration_s)} at most"
        return f"Each device gets {sent}, and is held to {' and to '.join(held_to)}.{caveat}"
