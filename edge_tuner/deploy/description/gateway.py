"""When a shipment needs Edge Tuner's gateway, and the container that runs it in front of the engines."""

from collections.abc import Mapping, Sequence

from edge_tuner import __version__
from edge_tuner.deploy.description.containers import (
    API_KEY,
    EVERY_ADDRESS,
    LOOPBACK,
    Container,
    Memory,
    Mount,
    Network,
    Port,
    Probe,
)
from edge_tuner.deploy.description.launches import WORK_FOLDER, protocol_name
from edge_tuner.deploy.description.shipment import DEPLOYMENT_FOLDER, ExportOptions, Shipment, Step
from edge_tuner.installers.source import is_jetson
from edge_tuner.kinds.images import UNPRIVILEGED, python_http_check
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.model import SPEAK, TRANSCRIBE
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.units import MIB

NAME = "gateway"
HTTP_PORT = 8000
FIRST_WYOMING_PORT = 10300
# No registry has Edge Tuner. Under `localhost`, a missing image cannot be mistaken for a stranger's.
USUAL_IMAGE = f"localhost/edge-tuner:{__version__}"

_MEMORY = Memory(expected_bytes=128 * MIB, limit_bytes=512 * MIB)
_DRAIN_S = 35  # It gives open requests 30 s to end.
_UNREAD_FOLDER = "verify/"
# From these it reads a Jetson's power mode, which it reports to `verify`.
_POWER_MODE_MOUNTS = (
    Mount("/var/lib/nvpmodel", "/var/lib/nvpmodel"),
    Mount("/etc/nvpmodel.conf", "/etc/nvpmodel.conf", is_file=True),
)


def gateway_reason(services: Sequence[tuple[Plan, Routing]], options: ExportOptions) -> str:
    """Returns why a set-up needs the gateway, to follow "because". It is empty if it needs none."""
    (plan, routing), *others = services
    if others:
        return "it has several services"
    if len(plan.engines) > 1:
        return "it has several engines"
    if routing.has_limits:
        return "it limits the requests that are admitted"
    if options.lan:
        return "other machines must be asked for a key"
    if options.lan_wyoming and protocol_name(KINDS[plan.kind]) != "wyoming":
        return "its engine does not speak Wyoming"
    return "an image was named for it" if options.gateway_image else ""


def has_speech(plan: Plan) -> bool:
    return plan.model.task in (SPEAK, TRANSCRIBE)


def own_image(options: ExportOptions) -> str:
    return options.gateway_image or USUAL_IMAGE


def building_step(why: str) -> Step:
    """The build uses the host's network, since JetPack 6's kernel cannot run Docker 28's bridge."""
    return Step(
        f"It needs an image of Edge Tuner, because {why}. None is published, and none was named. "
        "Build it on the device, in a checkout of Edge Tuner. If you have one already, export again and "
        "name it as the gateway's image (--gateway-image).",
        f"docker build --network host --file packaging/Containerfile --tag {USUAL_IMAGE} .",
    )


def gateway_container(shipment: Shipment, engines: Sequence[Container], network: Network) -> Container:
    """Returns the gateway, attached to these engines. Beyond loopback, it always asks for a key."""
    options = shipment.options
    http = Port(
        name="http",
        number=HTTP_PORT,
        protocol="http",
        address=LOOPBACK if network == "host" and not options.lan else EVERY_ADDRESS,
        reach="lan" if options.lan else "device",
        metrics_path="/metrics",
    )
    wyoming = _wyoming_ports(shipment, network)
    secrets = () if http.address == LOOPBACK else (API_KEY,)
    folder = Mount(
        DEPLOYMENT_FOLDER, f"/{DEPLOYMENT_FOLDER}", kind="export", files=_files_read(shipment.deployment)
    )
    mounts = [folder, Mount(f"{NAME}-work", WORK_FOLDER, writable=True, kind="work")]
    devices = (service.plan.device for service in shipment.services.values())
    if any(is_jetson(device) and device.power_mode for device in devices):
        mounts += _POWER_MODE_MOUNTS
    arguments = ["serve", folder.target, f"--host={http.address}", f"--port={http.number}"]
    arguments += (f"--api-key-file={secret.path}" for secret in secrets)
    if wyoming:
        arguments += [f"--wyoming-port={wyoming[0].number}", f"--wyoming-host={wyoming[0].address}"]
    arguments += (f"--attach={_endpoint_of(engine, network)}" for engine in engines)
    return Container(
        name=NAME,
        role="gateway",
        image=own_image(options),
        program="edge-tuner",
        arguments=tuple(arguments),
        environment={"HOME": WORK_FOLDER},
        mounts=tuple(mounts),
        secrets=secrets,
        ports=(http, *wyoming),
        memory=_MEMORY,
        user=UNPRIVILEGED,
        ready=_probe("/health"),
        alive=_probe("/livez"),
        start_timeout_s=max(engine.start_timeout_s for engine in engines),
        stop_timeout_s=_DRAIN_S,
        after=tuple(engine.name for engine in engines),
    )


def _wyoming_ports(shipment: Shipment, network: Network) -> list[Port]:
    """Wyoming has no key. Where only a whole cluster could reach its ports, they open only when asked for."""
    is_open = shipment.options.lan_wyoming
    if network == "shared" and not is_open:
        return []
    speaking = [name for name, service in shipment.services.items() if has_speech(service.plan)]
    return [
        Port(
            name=f"wyoming-{place}",
            number=FIRST_WYOMING_PORT + place,
            protocol="wyoming",
            address=LOOPBACK if network == "host" and not is_open else EVERY_ADDRESS,
            reach="lan" if is_open else "device",
            service=service,
        )
        for place, service in enumerate(speaking)
    ]


def _endpoint_of(engine: Container, network: Network) -> str:
    (port,) = engine.ports
    scheme = "http" if port.protocol == "http" else "tcp"
    url = f"{scheme}://{engine.name if network == 'separate' else LOOPBACK}:{port.number}"
    return f"{engine.service}={url}" if engine.service else url


def _files_read(deployment: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(name for name in deployment if not name.startswith(_UNREAD_FOLDER))


def _probe(path: str) -> Probe:
    return Probe(command=python_http_check(HTTP_PORT, path), port=HTTP_PORT, http_path=path)
