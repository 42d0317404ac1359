"""What calibration, tuning and the capacity sweep need of the world: plans, runs, sensors and a clock."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import PIPELINE, RequestRecord, Summary, Traffic
from edge_tuner.schema.run.trials import Changes
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.search_messages import SearchStatus

SpeedsByService = Mapping[str, Speeds]


def key_of(service: str, key: str) -> str:
    """Returns the key of a service's setting in `Changes`. The service of a one-model project has no name."""
    return f"{service}.{key}" if service else key


class StoppedError(EdgeTunerError):
    """The user asked a search to stop. The rig raises it at its next pause or run."""

    exit_status = 130

    def __init__(self) -> None:
        super().__init__("It was stopped.")


class StopFlag:
    """Asks a search or a prediction to stop. It has no lock, so a signal handler may set it."""

    is_set = False

    def set(self) -> None:
        self.is_set = True

    def check(self) -> None:
        if self.is_set:
            raise StoppedError


class Arrangement(NamedTuple):
    """The user's project with some settings changed, and the plan of each service.

    `Rig.arrange` makes it. Searches predict it, and hand it back to the rig to be measured.
    """

    changes: Changes
    project: Project
    plans: Mapping[str, Plan]
    identity: tuple[bytes, ...]  # each service's `SessionOrder.identity`: if equal, its engines stay warm

    @property
    def plan(self) -> Plan:
        """The plan of a project with one model."""
        (plan,) = self.plans.values()
        return plan

    @property
    def task(self) -> str:
        """The `task` that its run would have."""
        return PIPELINE if self.project.pipeline else self.plan.model.task

    @property
    def engine_count(self) -> int:
        return sum(len(plan.engines) for plan in self.plans.values())

    def engines_to_start(self, running: "Arrangement | None") -> int:
        """Returns how many engines must be started for this, where those of `running` are up."""
        warm = running.identity if running else ()
        services = zip(self.plans.values(), self.identity, strict=True)
        return sum(len(plan.engines) for plan, identity in services if identity not in warm)

    def with_load(self, load: Load) -> "Arrangement":
        return self._replace(project=replace(self.project, workload=load))


class Measurement(NamedTuple):
    """The outcome of one real run. `Rig.measure` makes it for the search that asked."""

    summary: Summary | None  # None if it did not run to its end
    records: Sequence[RequestRecord] = ()  # the completed ones
    folder: str = ""
    error: str = ""
    traffic: Traffic | None = None


class Arranger(ABC):
    """All that a prediction needs from outside: plans and workloads. It starts no engine."""

    @abstractmethod
    def arrange(self, changes: Changes) -> Arrangement | None:
        """Returns the project with these changes, or None if it does not fit or would be refused."""

    @abstractmethod
    def has_effect(self, key: str) -> bool:
        """Returns whether a setting changes anything for this device, engine and model."""

    def draft_on_device(self, service: str) -> str:
        """Returns a model that the device has, and that could guess tokens for this service's, or nothing."""
        return ""

    @abstractmethod
    def workload(self, load: Load) -> Workload:
        """Returns the requests that a load makes."""

    @abstractmethod
    def pause(self, seconds: float = 0) -> None:
        """Waits that long, and then raises StoppedError if the user has asked to stop."""


class Rig(Arranger):
    """Everything that a search needs from outside.

    `worker/searches` makes the real one, and tests make one with a virtual clock. Calibration, the tuner and
    the capacity sweep use nothing else, so none of them starts an engine or reads the time by itself.
    """

    simulated: bool

    @abstractmethod
    def measure(self, arrangement: Arrangement) -> Measurement:
        """Replays the arrangement's workload on its engines. Raises StoppedError."""

    @abstractmethod
    def sensors(self) -> Reading:
        """Returns the device's present reading."""

    @abstractmethod
    def clock(self) -> float:
        """Returns the time in seconds, from any fixed start."""

    @abstractmethod
    def tell(self, status: SearchStatus) -> None:
        """Shows the user what the search is doing."""
