"""Puts a launch spec into a container. Runs, launch lines and every target start from this."""

from typing import Literal, NamedTuple

from edge_tuner.deploy.description.containers import Container, GpuAccess, Port, Reach
from edge_tuner.installers.docker_engine import DockerEngine
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.protocols.wyoming.protocol import Wyoming
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import LaunchSpec, Plan
from edge_tuner.schema.units import GIB

WORK_FOLDER = "/var/tmp"  # Every image has it open to all users, and a new volume there takes that over.

_SHARED_MEMORY_BYTES = 2 * GIB  # through which PyTorch's processes talk. It takes only what is used


class Places(NamedTuple):
    """Where an engine finds its files and listens, as seen from inside its container."""

    model: str
    config: str
    port: Port


def gpu_access(device: DeviceProfile, docker: DockerEngine) -> GpuAccess | None:
    if device.cuda and docker.has_nvidia_runtime:
        return GpuAccess(way="nvidia-runtime", environment={"NVIDIA_VISIBLE_DEVICES": "all"})
    if device.cuda:
        return GpuAccess(way="nvidia-request")
    if not (device.has_gpu and device.containers_reach_gpu):
        return None
    files = ("/dev/dri", "/dev/kfd") if device.gpu_backend == "rocm" else ("/dev/dri",)
    return GpuAccess(way="device-files", device_files=files)


def protocol_name(kind: Kind) -> Literal["http", "wyoming", "other"]:
    if isinstance(kind.protocol, Wyoming):
        return "wyoming"
    return "http" if kind.protocol.scheme == "http" else "other"


def engine_port(kind: Kind, name: str, number: int, address: str, reach: Reach) -> Port:
    return Port(
        name=name,
        number=number,
        protocol=protocol_name(kind),
        address=address,
        reach=reach,
        metrics_path=kind.images.metrics_path,
    )


def launch_container(plan: Plan, spec: LaunchSpec, places: Places, docker: DockerEngine) -> Container:
    """Returns the container of a launch spec that has an image. It has no name and no mounts yet."""
    kind = KINDS[plan.kind]
    port = places.port
    arguments = spec.local_arguments(
        model=places.model, config=places.config, host=port.address, port=port.number
    )
    return Container(
        image=spec.image,
        program=kind.program_in_image(spec.image),
        arguments=(*kind.arguments_in_image(spec.image), *arguments),
        environment=spec.local_environment(host=port.address, port=port.number, work_folder=WORK_FOLDER),
        ports=(port,),
        cpus=spec.cpus,
        shared_memory_bytes=_SHARED_MEMORY_BYTES,
        gpu=gpu_access(plan.device, docker),
        capabilities=kind.container_capabilities(spec),
    )
