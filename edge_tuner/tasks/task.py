"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.run.workload import Request, Workload
from edge_tuner.schema.worker_messages import Ask, SessionOrder
from edge_tuner.tasks.reply import Reply, Watch


class TaskRequest:
    """Everything that an engine needs to answer once, in no protocol's terms.

    Each task has a subclass and makes its instances. A protocol's client puts them on the wire.
    """

    __slots__ = ()

    def overflowed(self, reply: Reply, context_tokens: int | None) -> bool:
        """Returns whether the reply shows that the engine cut the prompt to fit that context."""
        return False


class ServingEngine(Protocol):
    """The part of a protocol's client that a task may use while it prepares its requests."""

    context_tokens: int | None

    async def count_tokens(self, request: TaskRequest) -> int | None: ...

    async def send(self, request: TaskRequest, watch: Watch) -> Reply: ...


class RequestWriter(ABC):
    """Turns the requests of a workload into what is sent. A task makes one for each run, for the replay."""

    @abstractmethod
    def write(self, request_id: int, request: Request) -> TaskRequest:
        """Returns what to send. It is called as the request is dispatched, so it must be quick."""

    def take_reply(self, request: Request, sent: TaskRequest, engine: int, reply: Reply) -> None:  # noqa: B027
        """Learns from a reply, and adds to it what only the writer of its request can know."""

    def end_conversation(self, conversation: int) -> None:  # noqa: B027
        """Forgets a conversation that has had its last turn."""


class PreparedWorkload(NamedTuple):
    workload: Workload
    writer: RequestWriter


class Task(ABC):
    """What a model does: the requests that it takes, and the figures that it is judged by.

    `tasks/table.py` holds one instance of each. Sessions, results and the window ask it, so that none of
    them needs to know which task it is.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    timings: ClassVar[Sequence[str]]  # the fields of `Summary` that apply, in the order that they are shown
    headline: ClassVar[str]  # the timing whose p95 sums up a run
    targets: ClassVar[Sequence[str]]  # the fields of `Targets` that apply
    first_output: ClassVar[str] = "TTFB"  # what `ttfb_ms` is called
    first_output_in_full: ClassVar[str] = ""  # its name where there is room, if that is longer
    counts_tokens: ClassVar[bool] = True  # whether its output is told in tokens
    sections: ClassVar[Sequence[str]] = ()  # the sections of a project that are this task's own
    unused_settings: ClassVar[Sequence[str]] = (
        "spoken_language",
    )  # the fields of `Load` that have no effect
    forces_length: ClassVar[bool] = False  # whether a request says how long its reply must be
    shares_prefixes: ClassVar[bool] = False  # whether its prompts can be served from a prefix cache
    continues_chats: ClassVar[bool] = False  # whether a message is sent with a system prompt and a history
    takes_audio: ClassVar[bool] = False
    replies_with_audio: ClassVar[bool] = False

    def default_load(self, load: Load) -> Load:
        """Returns the load with any default that does not suit this task replaced."""
        return load

    @abstractmethod
    def shape(self, source: Workload, load: Load) -> Workload:
        """Returns the requests that the load takes from a source. No engine is needed for this."""

    def complete_order(self, order: SessionOrder, project: Project) -> SessionOrder:
        """Returns the order with what this task's requests need from the project. It may read files."""
        return order

    def describe_run(self, info: RunInfo, order: SessionOrder) -> RunInfo:
        """Returns the description of a new run with this task's own fields filled in."""
        return info

    def stored_files(self, order: SessionOrder) -> dict[str, bytes]:
        """Returns the files, by name, that a run's folder needs beside its workload to be repeated."""
        return {}

    def with_stored_files(self, project: Project, folder: Path) -> Project:
        """Returns a run's project with the run's own copy of any such file that has gone or changed."""
        return project

    def compared_settings(self, info: RunInfo) -> dict[str, str]:
        """Returns what tells two runs of this task apart, where their projects do not show it."""
        return {}

    @abstractmethod
    def warm_up_requests(self, order: SessionOrder, prompt_tokens: int) -> Sequence[TaskRequest]:
        """Returns a small request that shows an engine to work, and then others to try if that one fails."""

    def warm_up_like(self, first: Request) -> Request:
        """Returns the request that a replay repeats before its first one, where the load asks for that."""
        return Request(0, first.input_tokens, first.output_tokens, turn=first.turn)

    @abstractmethod
    async def prepare(
        self,
        workload: Workload,
        load: Load,
        order: SessionOrder,
        engines: Sequence[ServingEngine],
        context_tokens: int,
    ) -> PreparedWorkload:
        """Asks the engines whatever the replay must know, so that no timed request waits for an answer."""

    @abstractmethod
    async def playground_requests(self, ask: Ask, engine: ServingEngine) -> Sequence[TaskRequest]:
        """Returns a request for each prompt that was typed in the playground."""
