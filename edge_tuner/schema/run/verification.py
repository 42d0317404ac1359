"""What a deployment folder holds its devices to, and what a replay on one device brings back."""

from typing import Literal

from msgspec import Struct

from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord, Sample
from edge_tuner.schema.run.serving_report import ServingReport
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import Endpoint, ServiceOrder

# By service. A pipeline's turns, like the requests of a project with one model, are under the empty name.
Records = dict[str, list[RequestRecord]]

Trouble = Literal["unreachable", "not ready", "wrong key", "another model", "failing", "hung"]


class MeasuredRun(Struct, frozen=True, kw_only=True):
    """The part of a stored run that devices are compared with. It has times, and no text."""

    name: str  # of its folder
    hardware: str = ""
    power_mode: str = ""
    disturbed: bool = False  # by throttling, other programs or a lack of memory
    served_models: dict[str, str] = {}
    engine_versions: dict[str, str] = {}
    records: Records


class Checks(Struct, frozen=True, kw_only=True):
    """The content of a deployment's `verify` folder. An export makes it, and `verify` reads it."""

    project: Project  # of which only the targets, the pipeline and the way of sending are kept
    workloads: dict[str, Workload]  # named as `Records` are
    fingerprints: dict[str, str] = {}  # of each service's weights, where the export could read them
    measured: MeasuredRun | None = None


class Device(Struct, frozen=True):
    """One device as the user named it, and where each of the deployment's services is on it."""

    name: str
    endpoints: dict[str, Endpoint]


class ReplayOnDevices(Struct, frozen=True, kw_only=True, tag=True):
    """The order of the process that replays for `verify`. Its services have no endpoints yet."""

    project: Project
    services: tuple[ServiceOrder, ...]
    turns: Workload | None = None
    devices: tuple[Device, ...]


class DeviceReplay(Struct, kw_only=True, tag=True):
    """All that was seen of one device. `DeviceVisit` fills it in, as far as the device lets it come."""

    device: str
    started: str
    trouble: Trouble | None = None  # what ended it early
    error: str = ""
    round_trip_ms: float = 0.0
    at_rest: ServingReport | None = None  # The three reports are None without a gateway that has the route.
    before: ServingReport | None = None
    after: ServingReport | None = None
    served_models: dict[str, str] = {}
    records: Records = {}
    samples: list[Sample] = []
    reshaping: tuple[str, ...] = ()
    fitted_to_tokens: dict[str, int] = {}  # the context of each service whose requests did not all fit it


class Replayed(Struct, frozen=True, tag=True):
    """How many requests have ended on all devices together. A device that is over counts with all of its."""

    done: int
    total: int


class AllReplayed(Struct, frozen=True, tag=True):
    """Every device's `DeviceReplay` has been sent."""
