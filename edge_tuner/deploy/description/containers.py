"""The description itself: containers, with all that a tool must know to run them.

Every text in it is literal. A target escapes whatever its own tool would expand.
"""

from typing import Literal

from msgspec import Struct

from edge_tuner.deploy.description.shipment import Step
from edge_tuner.kinds.images import User
from edge_tuner.schema.plan.device import DeviceProfile

# How the containers reach each other:
# - "host": they use the device's own network, and meet on its loopback address;
# - "shared": they have one private network address between them, as in a pod, and meet on its loopback;
# - "separate": each has a private address, and is found by its name.
Network = Literal["host", "shared", "separate"]

# What a mount's source is:
# - "host": a path of the machine that runs the container;
# - "export": a folder of the export, whose files are in `Description.files`;
# - "provided": the folder on the device in which the user puts files;
# - "models": the name of a volume that outlives every update. When it is new, it belongs to root;
# - "work": the name of a volume on the disk for one container. Losing it costs only time.
MountKind = Literal["host", "export", "provided", "models", "work"]

# Who is meant to use a port: only the gateway, programs on the device or in its cluster, or other machines.
Reach = Literal["gateway", "device", "lan"]

LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"


class Mount(Struct, frozen=True):
    """A file or a folder that a container sees at `target`."""

    source: str
    target: str
    writable: bool = False
    kind: MountKind = "host"
    files: tuple[str, ...] = ()  # of a folder of the export: those that are read, by their paths within it
    is_file: bool = False  # of a path of the host, for a tool that must be told


class Secret(Struct, frozen=True, kw_only=True):
    """A file that the user makes on the device, and that a container reads at `path`."""

    name: str
    required: bool  # a container starts without one that is not, or with an empty one

    @property
    def path(self) -> str:
        return f"/run/secrets/{self.name}"


class GpuAccess(Struct, frozen=True, kw_only=True):
    """How a container is given the GPU.

    A Jetson takes only NVIDIA's runtime. Elsewhere NVIDIA's GPUs are requested, and other makers' are files.
    """

    way: Literal["nvidia-runtime", "nvidia-request", "device-files"]
    device_files: tuple[str, ...] = ()
    environment: dict[str, str] = {}  # that NVIDIA's runtime reads, where nothing else assigns it a GPU


class Port(Struct, frozen=True, kw_only=True):
    name: str  # unique in a description, and at most 15 lower-case letters, digits and dashes
    number: int
    protocol: Literal["http", "wyoming", "other"]
    address: str  # that the program listens on, inside its container
    reach: Reach
    service: str = ""  # the only one that it serves, if it is not for all
    metrics_path: str = ""  # where it gives Prometheus metrics, if it does


class Probe(Struct, frozen=True, kw_only=True):
    """A check of a running container. It can be made from inside, or else from outside if `port` is open."""

    command: tuple[str, ...]  # run in the container, with a program that its image has. It may be empty
    port: int
    http_path: str = ""  # answers 200 without a key. Empty where the port has no such route
    timeout_s: int = 10


class Memory(Struct, frozen=True, kw_only=True):
    """Of the device's RAM. What a GPU with unified memory takes is part of it."""

    expected_bytes: int
    limit_bytes: int | None  # None where the plan cannot tell how much is too much


class Container(Struct, frozen=True, kw_only=True):
    """One program in its image."""

    name: str = ""  # unique in a description, and a valid label of a host name
    role: Literal["prepare", "engine", "gateway"] = "engine"  # one that prepares runs to its end
    service: str = ""
    image: str
    program: str  # replaces the image's entry point
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    working_folder: str = ""
    mounts: tuple[Mount, ...] = ()
    secrets: tuple[Secret, ...] = ()
    ports: tuple[Port, ...] = ()
    cpus: tuple[int, ...] = ()  # by their numbers on the device. Empty for any
    memory: Memory | None = None
    shared_memory_bytes: int = 0  # the most that /dev/shm may hold
    gpu: GpuAccess | None = None
    user: User | None = None  # None where it needs the image's root
    capabilities: tuple[str, ...] = ()  # all that it needs, so every other one can be dropped
    # A whole command that finishes the start. It fails until the port is open, and may be repeated. It can be
    # run in the container, or in another with the same image, environment, mounts and loopback address.
    after_start: tuple[str, ...] = ()
    ready: Probe | None = None  # passes once it serves, and so only after `after_start`
    alive: Probe | None = None  # once it has been ready, a failure of this one calls for a restart
    start_timeout_s: int = 0
    stop_timeout_s: int = 10
    after: tuple[str, ...] = ()  # the containers that must first have ended well, or be ready


class Description(Struct, frozen=True, kw_only=True):
    """All that runs on one device. `describe` makes it from a shipment, and a target writes it."""

    name: str
    device: DeviceProfile
    network: Network
    containers: tuple[Container, ...]  # in the order in which they start: preparing, engines, any gateway
    files: dict[str, str | bytes]  # by their paths in the export. The deployment folder is among them
    steps: tuple[Step, ...] = ()  # that come first, whatever the target

    def with_role(self, role: str) -> tuple[Container, ...]:
        return tuple(container for container in self.containers if container.role == role)

    @property
    def secrets(self) -> tuple[Secret, ...]:
        return tuple(dict.fromkeys(secret for container in self.containers for secret in container.secrets))


API_KEY = Secret(name="api-key", required=True)
HUB_TOKEN = Secret(name="hf-token", required=False)
