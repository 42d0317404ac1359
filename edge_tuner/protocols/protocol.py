"""What every protocol provides. Sessions know engines by these classes alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.records import EngineReading
from edge_tuner.schema.run.serving_report import ServingReport
from edge_tuner.schema.worker_messages import Endpoint
from edge_tuner.tasks.reply import Reply, Watch
from edge_tuner.tasks.task import TaskRequest


class NoModelListError(EdgeTunerError):
    """A server answers, but lists no model. Many speech servers have no such list."""


class ServedModel(NamedTuple):
    name: str
    context_tokens: int | None = None  # None where the engine does not say
    task: str = ""  # empty where the engine does not say


class LoadState(NamedTuple):
    """What an engine that loads its models on demand says of one of them."""

    is_loaded: bool
    context_tokens: int | None = None


class EngineClient(ABC):
    """Speaks to one engine. Its protocol makes it, and the session's `Engine` owns and closes it."""

    # The session sets these two, once it has chosen among the engine's models.
    model: str = ""
    context_tokens: int | None = None

    @abstractmethod
    async def list_models(self) -> Sequence[ServedModel]:
        """Returns at least one model once the engine is ready, and raises `EdgeTunerError` until then."""

    @abstractmethod
    async def send(self, request: TaskRequest, watch: Watch) -> Reply:
        """Sends a request and times its output. A failure is told in the reply, and is not raised.

        Cancelling the call must cancel the request in the engine.
        """

    @abstractmethod
    async def answers(self, within_s: float) -> bool:
        """Returns whether the engine gives any sign of life in that time."""

    def had_output_within(self, seconds: float) -> bool:
        """Returns whether a reply has made progress in that time, if the client keeps track of that."""
        return False

    async def tasks(self) -> Sequence[str]:
        """Returns the tasks that the engine shows that it does, which are none if it will not say."""
        return ()

    async def readings(self) -> EngineReading:
        """Returns the engine's own figures, which are empty if it has none or is slow to give them."""
        return EngineReading()

    async def count_tokens(self, request: TaskRequest) -> int | None:
        """Returns the length of a request's prompt as the engine counts it, or None if it will not say."""
        return None

    async def load_state(self) -> LoadState | None:
        """Returns whether the chosen model is in memory, or None if the engine will not say."""
        return None

    async def serving_report(self, within_s: float) -> ServingReport | None:
        """Returns what a gateway says that it serves, or None if this is any other server.

        It raises `UnreachableError`, `KeyRefusedError`, or `EdgeTunerError` for one that is not ready.
        """
        return None

    def warnings(self) -> Sequence[str]:
        """Returns a sentence for each way in which requests had to be changed to suit this engine."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Closes the connections that are kept between requests."""


class EngineProtocol(ABC):
    """A way to speak to engines. A kind names one, and a session connects to each engine with it."""

    scheme: ClassVar[str] = "tcp"  # of its endpoints' URLs
    unused_settings: ClassVar[Sequence[str]] = ()  # the fields of `Speech` that its requests cannot carry

    @abstractmethod
    def connect(self, endpoint: Endpoint) -> EngineClient:
        """Returns a client for one engine. Nothing is sent yet."""
