"""What the worker and its client say to each other, besides the messages that all children share.

Nothing here assumes a shared disk. A workload travels whole, and paths are the worker's own.
"""

from datetime import datetime
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct

from edge_tuner.schema import child_messages
from edge_tuner.schema.plan.plan import LaunchSpec, Plan
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import Project, Routing
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.schema.project.speech import Voice
from edge_tuner.schema.project.what_if import WhatIf
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.run.jobs import JobPosition, OpenJob
from edge_tuner.schema.run.quality import Material
from edge_tuner.schema.run.records import RequestRecord, RunInfo, Sample
from edge_tuner.schema.run.running import Running, engine_name
from edge_tuner.schema.run.workload import Message, Workload
from edge_tuner.schema.search_messages import QUALITY, AnySearchOrder, SearchEvent

EngineState = Literal["waiting", "starting", "serving", "stopping", "stopped", "failed"]

ONLY_SERVICE = ""  # the name of the service of a project that has one model


def with_service_name(service: str, text: str) -> str:
    """Returns a sentence with its service's name before it, unless that is the only one."""
    return f"{service}: {text}" if service else text


class Endpoint(Struct, frozen=True):
    url: str
    api_key: str = ""


class SessionOrder(Struct, frozen=True, kw_only=True):
    """The engines to start from `specs`, or to attach to. `planned_order` makes it for the session."""

    service: str = ONLY_SERVICE
    running: Running
    plan: Plan
    specs: tuple[LaunchSpec, ...] = ()
    program: str = ""  # the engine's own, or Docker for specs with an image
    engine_version: str = ""
    endpoints: tuple[Endpoint, ...] = ()
    model_names: tuple[str, ...] = ()  # what attached servers may call the model, the likeliest first
    endpoints_run_plan: bool = False  # they are the plan's own engines, which another tool starts
    memory_floor_bytes: int = 0
    force: bool = False  # start even if memory looks too short
    voice: Voice | None = None  # for engines that answer with audio
    what_if: WhatIf = WhatIf()  # for simulated engines
    speeds: Speeds = Speeds()  # likewise

    @property
    def size(self) -> int:
        return len(self.endpoints or self.specs)

    @property
    def follows_plan(self) -> bool:
        """Whether the plan tells what the engines serve. Any other attached server has to be asked."""
        return self.endpoints_run_plan or not self.endpoints

    @property
    def engine_name(self) -> str:
        return engine_name(self.plan.kind, self.running)

    @property
    def identity(self) -> bytes:
        """Two orders have the same identity exactly when the running engines of one can serve the other."""
        target = self.plan.kind, self.plan.model, self.plan.device.title
        started_from = self.specs, self.program, self.what_if
        attached_to = self.endpoints, self.model_names
        return msgspec.msgpack.encode((self.running, target, started_from, attached_to))


class ServiceOrder(Struct, frozen=True):
    """One service of an order: its engines, and its settings as a one-model project."""

    session: SessionOrder
    project: Project
    workload: Workload | None = None  # of a service that is replayed by itself

    @property
    def name(self) -> str:
        return self.session.service


class ServiceToServe(Struct, frozen=True):
    """One service of a deployment folder or a project, as the `serve` command hands it to its server."""

    order: SessionOrder
    routing: Routing
    stall_s: float


class ProjectOrder(Struct, frozen=True, kw_only=True):
    """The base of the commands that need all of a project's services to be serving."""

    project: Project
    services: tuple[ServiceOrder, ...]

    @property
    def sessions(self) -> tuple[SessionOrder, ...]:
        return tuple(service.session for service in self.services)


class StartRun(ProjectOrder, frozen=True, kw_only=True):
    """Replays `turns` through the project's pipeline, or else each service's own workload side by side."""

    turns: Workload | None = None
    speaker: SessionOrder | None = None  # says any text of a transcriber's that has not been spoken yet
    folder: str = ""  # empty for a new folder among the user's runs


class StartSeries(Struct, frozen=True, tag=True):
    """Makes the runs one after another, `rounds` times over. A run that does not finish ends that."""

    orders: tuple[StartRun, ...]
    rounds: int = 1

    @property
    def kind(self) -> str:
        return "series" if self.runs > 1 else "run"

    @property
    def runs(self) -> int:
        return len(self.orders) * self.rounds

    @property
    def project(self) -> Project:
        return self.orders[0].project


class StartServing(ProjectOrder, frozen=True, kw_only=True, tag=True):
    """A run whose requests come through the gateway, until it is stopped."""

    kind: ClassVar[str] = "serving"
    runs: ClassVar[int] = 1

    exposure: Exposure


class QualityOrder(Struct, frozen=True, kw_only=True):
    """The base of the orders that measure quality. Their models are by what a project's `model` takes."""

    kind: ClassVar[str] = QUALITY
    runs: ClassVar[int] = 0

    project: Project  # the first model's, by which the job is named


class StartDivergence(QualityOrder, frozen=True, kw_only=True, tag=True):
    """Measures how far each model's predictions for a text are from the reference's."""

    reference: SessionOrder
    models: dict[str, SessionOrder]
    sample: Material
    text: str
    again: bool = False  # even where a result of the same files and text is stored


class StartWordErrors(QualityOrder, frozen=True, kw_only=True, tag=True):
    """Has each transcriber hear the same workload, which their runs leave out so that it travels once."""

    reference: StartRun | None
    models: dict[str, StartRun]
    workload: Workload
    sample_name: str


StartQuality = StartDivergence | StartWordErrors
# Each has a `project`, a `kind`, and a number of `runs`, which is 0 where that is not known beforehand.
JobOrder = StartSeries | StartServing | AnySearchOrder | StartQuality


class StartJob(Struct, frozen=True, tag=True):
    """Starts a job, which its sender then follows. The client makes the id, so a repeat starts nothing."""

    id: str
    order: JobOrder

    def as_open_job(self, now: datetime) -> OpenJob:
        order = self.order
        started = now.isoformat(timespec="seconds")
        return OpenJob(id=self.id, kind=order.kind, project=order.project, started=started, runs=order.runs)


class Ask(Struct, frozen=True, kw_only=True, tag=True):
    """The playground's prompts. They join a run that is serving, and are refused during any other job."""

    session: SessionOrder
    routing: Routing
    sampling: Sampling
    api: str
    prompts: tuple[tuple[Message, ...], ...]
    count_as: str = ""  # with an API here, they are only counted
    recordings: tuple[Recording, ...] = ()  # a transcriber's, one for each prompt
    spoken_language: str = ""
    beside: tuple[SessionOrder, ...] = ()  # the project's other services, which run too

    @property
    def sessions(self) -> tuple[SessionOrder, ...]:
        return self.session, *self.beside


class AskTurn(ProjectOrder, frozen=True, kw_only=True, tag=True):
    """One turn in the playground of a pipeline. Like `Ask`, it joins a run that is serving."""

    said: Recording | str  # Typed text needs no transcript.
    earlier: tuple[tuple[str, str], ...] = ()  # what was said and replied before, in this conversation


class StopAsking(Struct, frozen=True, tag=True):
    """Ends the playground's prompts, and nothing else."""


class StopRun(Struct, frozen=True, tag=True):
    """Ends the job that its sender follows. Engines that are serving stay warm."""


class StopEngines(Struct, frozen=True, tag=True):
    """Ends the job that its sender follows, and then the engines."""


class Attach(Struct, frozen=True, tag=True):
    """The first command on each connection to a resident worker. It is sent again to follow another job."""

    client: str  # the same across reconnects
    number: int  # which `Attached` repeats
    following: JobPosition | None = None


class Release(Struct, frozen=True, tag=True):
    """The last command of a resident worker's client. Engines that nothing else needs are stopped."""


Command = StartJob | Ask | AskTurn | StopAsking | StopRun | StopEngines | Attach | Release


class EngineStatus(Struct, frozen=True, kw_only=True, tag=True):
    engine: int
    state: EngineState
    phase: str
    kv_tokens: int | None = None  # as the engine reports it
    service: str = ONLY_SERVICE


class ReplayStarted(Struct, frozen=True, kw_only=True, tag=True):
    requests: int
    duration_s: float | None  # of the arrivals, where that is known beforehand
    reshaping: tuple[str, ...]
    url: str = ""  # of the gateway, when requests come through that
    served_model: str = ""  # the name under which the engines answer
    served_models: dict[str, str] = {}  # the same for each of several services
    wyoming_urls: dict[str, str] = {}  # by service
    forward: bool = False  # whether a far client opens these ports on its own machine
    about_reach: str = ""  # for whom the addresses work. A far client fills it in


class JobBegan(Struct, frozen=True, tag=True):
    job: OpenJob


class RunBegan(Struct, frozen=True, kw_only=True, tag=True):
    """One of a job's runs has begun. Its services come without their workloads and keys."""

    number: int  # how many of the job's runs came before it
    project: Project
    services: tuple[ServiceOrder, ...]
    folder: str  # empty if it could not be made


class LogLine(Struct, frozen=True, array_like=True):
    engine: int
    text: str


class RunUpdate(Struct, frozen=True, kw_only=True, tag=True):
    """What has changed in a run since the last update."""

    now_s: float | None = None
    records: tuple[RequestRecord, ...] = ()
    samples: tuple[Sample, ...] = ()
    log: tuple[LogLine, ...] = ()
    services: "dict[str, RunUpdate]" = {}  # of several, each one's own. The records above are then turns


class RunEnded(Struct, frozen=True, kw_only=True, tag=True):
    run: RunInfo | None = None  # None if it could not be stored
    folder: str = ""
    error: str = ""
    exit_status: int = 0
    learned: bool = False  # the memory that it measured has been kept for later plans
    learning_error: str = ""


class JobEnded(Struct, frozen=True, kw_only=True, tag=True):
    """A job's last event. It is the only one of a job that was refused."""

    id: str
    stopped: bool = False
    error: str = ""  # of the job itself. A run's own is in its `RunEnded`
    exit_status: int = 0


class Attached(Struct, frozen=True, tag=True):
    """The answer to `Attach`. The catching up follows it, and then a `WorkerState`."""

    number: int


class WorkerState(Struct, frozen=True, kw_only=True, tag=True):
    """A client gets this once it has attached, and when another client's job begins or ends."""

    job: OpenJob | None = None
    engines: tuple[EngineStatus, ...] = ()  # of those that are up, the ones that this client uses
    has_engines: bool = False  # whoever uses them


class Released(Struct, frozen=True, tag=True):
    """The answer to `Release`, once any engines that it stopped have gone."""


class Replied(Struct, frozen=True, kw_only=True, tag=True):
    """One prompt's reply so far. Its text holds only whole characters, and any reasoning in <think> tags."""

    index: int
    record: RequestRecord
    text: str
    wav: bytes
    model: str = ""  # the name of the model that answers
    left_out: int = 0  # how many of a chat's oldest exchanges the context had no room for
    context_tokens: int | None = None  # None where the engine does not say


class TurnReplied(Struct, frozen=True, kw_only=True, tag=True):
    """The playground's turn so far. Its record's steps hold each part's times and text."""

    record: RequestRecord
    wav: bytes = b""  # the whole spoken answer, once the turn has ended
    left_out: int = 0  # how many of the oldest exchanges the language model's context had no room for


class AskEnded(Struct, frozen=True, kw_only=True, tag=True):
    counts: tuple[int | None, ...] = ()
    error: str = ""


Event = (
    child_messages.Progress
    | Attached
    | WorkerState
    | Released
    | JobBegan
    | RunBegan
    | EngineStatus
    | ReplayStarted
    | RunUpdate
    | RunEnded
    | JobEnded
    | Replied
    | TurnReplied
    | AskEnded
    | SearchEvent
)
