"""Writes a shipment as a Compose project, for one device."""

import hashlib
import math
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec import msgpack
from msgspec.structs import replace

from edge_tuner.deploy.description.builder import describe
from edge_tuner.deploy.description.containers import (
    API_KEY,
    HUB_TOKEN,
    LOOPBACK,
    Container,
    Description,
    GpuAccess,
    Mount,
    Port,
)
from edge_tuner.deploy.description.shipment import Shipment, Step
from edge_tuner.deploy.targets.go_yaml import go_yaml
from edge_tuner.deploy.targets.target import Reach, Target, Written
from edge_tuner.installers.docker_engine import usual_engine
from edge_tuner.schema.units import MIB, format_cpus

COMPOSE_FILE = "compose.yaml"

# A device has one set-up. Under one name, a later export replaces it, and keeps the fetched models.
_PROJECT_NAME = "edge-tuner"
_START = "docker compose up --detach --remove-orphans"
_HEADER = f"""# Written by Edge Tuner. Start it from this folder with: {_START}
# Check it with: edge-tuner verify . --endpoint URL
"""
_PROVIDED_FOLDER = "files"
_KEY_FILE = f"secrets/{API_KEY.name}"
# These are the only texts in which Compose is meant to find a variable.
_SECRET_FILES = {API_KEY: f"./{_KEY_FILE}", HUB_TOKEN: "${HF_TOKEN_FILE:-/dev/null}"}
# The folder keeps other users out. The file itself is mounted as it is, for a user that the host lacks.
_MAKE_KEY = (
    f"mkdir -p -m 700 secrets && (test -s {_KEY_FILE} || openssl rand -hex 24 > {_KEY_FILE}) "
    f"&& chmod 644 {_KEY_FILE}"
)
_CHECK_EVERY_S = 10
_LOGGING = {"driver": "json-file", "options": {"max-size": "10m", "max-file": "3"}}  # or it fills an SD card

_Settings = dict[str, Any]


def write_compose(shipment: Shipment) -> Written:
    device = next(iter(shipment.services.values())).plan.device
    description = describe(shipment, "host" if usual_engine(device).shares_network else "separate")
    services: _Settings = {}
    for container in description.containers:
        services |= _services_of(container, description)
    mounts = (mount for container in description.containers for mount in container.mounts)
    volumes: _Settings = {mount.source: {} for mount in mounts if mount.kind in ("models", "work")}
    project = _without_variables({"name": _PROJECT_NAME, "services": services, "volumes": volumes})
    if description.secrets:
        project["secrets"] = {secret.name: {"file": _SECRET_FILES[secret]} for secret in description.secrets}
    files = {COMPOSE_FILE: _HEADER + go_yaml(project), **description.files}
    return Written(files, tuple(_steps(shipment, description)))


def _services_of(container: Container, description: Description) -> _Settings:
    """Returns a container's service, and another for any command that finishes its start."""
    service = _service(container, description)
    if not container.after_start:
        return {container.name: service}
    program, *arguments = container.after_start
    finishing = Container(
        role="prepare",
        image=container.image,
        program=program,
        arguments=tuple(arguments),
        environment=container.environment,
        mounts=container.mounts,
        user=container.user,
    )
    settings = _service(finishing, description)
    if description.network != "host":
        settings["network_mode"] = f"service:{container.name}"
    settings["depends_on"] = {container.name: {"condition": "service_healthy"}}
    return {container.name: service, _finishing_name(container): settings}


def _finishing_name(container: Container) -> str:
    return f"{container.name}_setup"  # No container's name has an underscore.


def _service(container: Container, description: Description) -> _Settings:
    gpu_variables = container.gpu.environment if container.gpu else {}
    settings = {
        "image": container.image,
        "entrypoint": [container.program],
        "command": list(container.arguments),
        "environment": container.environment | gpu_variables,
        "user": f"{container.user.uid}:{container.user.gid}" if container.user else None,
        "cap_drop": ["ALL"],
        "cap_add": list(container.capabilities),
        "security_opt": ["no-new-privileges:true"],
        **_network_settings(container, description),
        **(_gpu_settings(container.gpu) if container.gpu else {}),
        "cpuset": format_cpus(container.cpus),
        **_memory_settings(container),
        "volumes": [_volume(mount) for mount in container.mounts],
        "labels": _labels(container, description),
        "secrets": [secret.name for secret in container.secrets],
        "depends_on": dict(_conditions(container, description)),
        **_life_settings(container),
    }
    return {key: value for key, value in settings.items() if value}


def _network_settings(container: Container, description: Description) -> _Settings:
    if description.network == "host":
        return {"network_mode": "host"}
    hosts = {"device": f"{LOOPBACK}:", "lan": ""}
    published = [port for port in container.ports if port.reach in hosts]
    return {"ports": [f"{hosts[port.reach]}{port.number}:{port.number}" for port in published]}


def _gpu_settings(gpu: GpuAccess) -> _Settings:
    if gpu.way == "nvidia-runtime":
        return {"runtime": "nvidia"}
    if gpu.way == "device-files":
        return {"devices": [f"{file}:{file}" for file in gpu.device_files]}
    request = {"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}
    return {"deploy": {"resources": {"reservations": {"devices": [request]}}}}


def _memory_settings(container: Container) -> _Settings:
    limit_bytes = container.memory.limit_bytes if container.memory else None
    sizes = {"mem_limit": limit_bytes, "shm_size": container.shared_memory_bytes}
    return {key: f"{math.ceil(size_bytes / MIB)}m" for key, size_bytes in sizes.items() if size_bytes}


def _volume(mount: Mount) -> _Settings:
    """A missing folder is an error. Docker would otherwise make an empty one that belongs to root."""
    if mount.kind in ("models", "work"):
        source: _Settings = {"type": "volume", "source": mount.source}
    else:
        paths = {"host": mount.source, "export": f"./{mount.source}", "provided": f"./{_PROVIDED_FOLDER}"}
        source = {"type": "bind", "source": paths[mount.kind], "bind": {"create_host_path": False}}
    return {**source, "target": mount.target, "read_only": not mount.writable}


def _labels(container: Container, description: Description) -> _Settings:
    """Compose replaces a container only if its settings have changed, so they show what its files hold."""
    names = [f"{mount.source}/{file}" for mount in container.mounts for file in mount.files]
    contents = msgpack.encode([description.files[name] for name in names])
    return {"edge-tuner.files": hashlib.sha256(contents).hexdigest()[:16]} if names else {}


def _conditions(container: Container, description: Description) -> Iterator[tuple[str, _Settings]]:
    for earlier in description.containers:
        if earlier.name not in container.after:
            continue
        if earlier.after_start:
            yield _finishing_name(earlier), {"condition": "service_completed_successfully"}
        elif earlier.role == "prepare":
            yield earlier.name, {"condition": "service_completed_successfully"}
        else:
            yield earlier.name, {"condition": "service_healthy" if _check(earlier) else "service_started"}


def _check(container: Container) -> tuple[str, ...]:
    """The command that finishes a start waits for this check, which then cannot wait for that command."""
    probe = container.alive if container.after_start else container.ready
    return probe.command if probe else ()


def _life_settings(container: Container) -> _Settings:
    if container.role == "prepare":
        return {"restart": "no", "healthcheck": {"disable": True}}
    healthcheck: _Settings = {"disable": True}  # An image's own would ask another port.
    if container.ready and (command := _check(container)):
        healthcheck = {
            "test": ["CMD", *command],
            "interval": f"{_CHECK_EVERY_S}s",
            "timeout": f"{container.ready.timeout_s}s",
            "retries": 3,
            "start_period": f"{container.start_timeout_s}s",
        }
    return {
        "healthcheck": healthcheck,
        "restart": "unless-stopped",
        "init": True,  # As the first process, a program that handles no signal would ignore the stop.
        "stop_grace_period": f"{container.stop_timeout_s}s",
        "logging": _LOGGING,
    }


def _without_variables(value: Any) -> Any:
    """Compose expands a dollar sign in any value, and reads two as one."""
    if isinstance(value, dict):
        return {key: _without_variables(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_variables(inner) for inner in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


def _steps(shipment: Shipment, description: Description) -> Iterator[Step]:
    yield from description.steps
    for file in shipment.provided:
        target = f"{_PROVIDED_FOLDER}/{file.name}"
        folder = target.rpartition("/")[0]
        copying = (["mkdir", "-p", folder], ["cp", "-RL", file.origin, f"{folder}/"])
        readable = ["chmod", "-R", "a+rX", _PROVIDED_FOLDER]
        yield Step(
            f"No device can download {file.name}, so put it in this folder as {target}.",
            " && ".join(map(shlex.join, (*copying, readable))),
        )
    needs_key = API_KEY in description.secrets
    if needs_key:
        yield Step("Make the key that clients must send.", _MAKE_KEY)
    yield Step("Copy the folder to the device, and start it there.", _START)
    ports = [port for container in description.containers for port in container.ports]
    front, *others = (port for port in ports if port.reach != "gateway")
    serving = [f"It serves at {_url(front)}."]
    serving += (f"{port.service or 'It'} is also at {_url(port)}, for Home Assistant." for port in others)
    key_option = f" --api-key-file {_KEY_FILE}" if needs_key else ""
    yield Step(
        " ".join([*serving, "Once it is healthy, check it on the device."]),
        f"edge-tuner verify . --endpoint {_url(replace(front, reach='device'))}{key_option}",
    )


def _url(port: Port) -> str:
    scheme = "http" if port.protocol == "http" else "tcp"
    return f"{scheme}://{'DEVICE' if port.reach == 'lan' else LOOPBACK}:{port.number}"


COMPOSE = Target(
    label="Docker Compose",
    purpose="For one device that already runs Docker, such as the one that has Home Assistant.",
    write=write_compose,
    options=("gateway_image", "lan", "lan_wyoming"),
    reach=Reach.ONE_DEVICE,
    gist="in containers, with health checks",
)
