"""What a gateway says that it is serving. The fields are the keys of its answer to `GET /serving`."""

from msgspec import Struct

from edge_tuner.schema.plan.device import Reading

SERVING_ROUTE = "/serving"


class DeploymentIdentity(Struct, frozen=True):
    name: str
    digest: str  # of all that decides how its engines run


class ReportedModel(Struct, frozen=True, kw_only=True):
    id: str
    revision: str = ""
    file: str = ""  # without its folder
    size_bytes: int | None = None  # of the weights on the device's disk, as the engines started
    fingerprint: str = ""  # of those weights


class ReportedService(Struct, frozen=True, kw_only=True):
    name: str  # empty for the only service of a deployment with one model
    task: str
    model: ReportedModel
    engine: str  # a kind, or a way of running that stands in for one
    engine_version: str = ""  # empty if the engine has never been asked on this device
    restarts: int = 0


class ReportedDevice(Struct, frozen=True, kw_only=True):
    host: str
    hardware: str  # empty where the gateway cannot tell
    sensors: Reading  # whose loads are averages since the report before
    throttled_readings: int = 0  # how many reports have found it throttled


class ServingReport(Struct, frozen=True, kw_only=True):
    """The gateway's `Reporter` makes it, and `edge-tuner verify` compares it with a deployment folder."""

    version: str
    started: str
    deployment: DeploymentIdentity | None  # None where a project is served
    services: tuple[ReportedService, ...]
    device: ReportedDevice
    taken_requests: int = 0  # since it started, over all its ports
    open_requests: int = 0

    def service(self, name: str) -> ReportedService | None:
        return next((service for service in self.services if service.name == name), None)
