"""Writes a container as a `docker run` command, for runs and for the launch lines of native files."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.deploy.description.containers import EVERY_ADDRESS, LOOPBACK, Container, GpuAccess, Mount
from edge_tuner.deploy.description.launches import Places, engine_port, gpu_access, launch_container
from edge_tuner.deploy.mounts import (
    assumed_mounts,
    container_path,
    names_relative_file,
    paths_in,
    read_only_mounts,
)
from edge_tuner.installers.docker_engine import DockerEngine
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import CONFIG, LaunchSpec, Plan
from edge_tuner.schema.units import GIB, format_cpus

_CONFIG = "/etc/edge-tuner/engine.yaml"
_WORKING_FOLDER = "/edge-tuner"
_HF_HOME = "/root/.cache/huggingface"
# NVIDIA's Jetson images point each of these elsewhere, and the later ones win over the first.
_HF_VARIABLES = {
    "HF_HOME": _HF_HOME,
    "HF_HUB_CACHE": f"{_HF_HOME}/hub",
    "HUGGINGFACE_HUB_CACHE": f"{_HF_HOME}/hub",
    "TRANSFORMERS_CACHE": f"{_HF_HOME}/hub",
}


class HostPaths(NamedTuple):
    """Where the files of one containerised engine are on its host."""

    model: str  # a file or a folder. With `hf_home`, the id by which the engine fetches it
    config: str
    working_folder: str  # that relative paths in the extra flags start from
    hf_home: str = ""
    read_disk: bool = True  # False if the host is a far machine, whose files this one's say nothing about


def container_arguments(container: Container, docker: DockerEngine) -> list[str]:
    """Returns what follows `docker` to run a container with mounts of the host. No image is pulled.

    The host's network is used where Docker has it, since JetPack 6's kernel cannot run Docker 28's bridge.
    """
    words = ["run", "--rm", "--pull", "never"]
    if container.name:
        words += ["--name", container.name]
    if container.gpu:
        words += _gpu_options(container.gpu)
    if docker.shares_network:
        words += ["--network", "host"]
    else:
        words += _each("--publish", (f"{LOOPBACK}:{port.number}:{port.number}" for port in container.ports))
    if container.shared_memory_bytes:
        words += ["--shm-size", f"{container.shared_memory_bytes // GIB}g"]
    if container.cpus:
        words += ["--cpuset-cpus", format_cpus(container.cpus)]
    words += _each("--cap-add", container.capabilities)
    words += _each("--mount", map(_mount_text, container.mounts))
    if container.working_folder:
        words += ["--workdir", container.working_folder]
    words += _variable_options(container.environment)
    return [*words, "--entrypoint", container.program, container.image, *container.arguments]


def run_arguments(
    kind: Kind, image: str, device: DeviceProfile, docker: DockerEngine, *, name: str = ""
) -> list[str]:
    """Returns what follows `docker` to start an image's engine with the GPU, up to its own arguments."""
    container = Container(
        name=name,
        image=image,
        program=kind.program_in_image(image),
        arguments=tuple(kind.arguments_in_image(image)),
        gpu=gpu_access(device, docker),
    )
    return container_arguments(container, docker)


def serve_arguments(
    plan: Plan, spec: LaunchSpec, paths: HostPaths, docker: DockerEngine, *, port: int, name: str = ""
) -> list[str]:
    """Returns what follows `docker` to serve a launch spec, on the host's loopback address alone."""
    # In a network of the container's own, only the published port leads to it.
    address = LOOPBACK if docker.shares_network else EVERY_ADDRESS
    model = paths.model if paths.hf_home else container_path(paths.model)
    places = Places(model, _CONFIG, engine_port(KINDS[plan.kind], "engine", port, address, "device"))
    moved = replace(spec, arguments=tuple(_with_container_paths(word, paths) for word in spec.arguments))
    container = launch_container(plan, moved, places, docker)
    container = replace(
        container,
        name=name,
        environment=container.environment | (_HF_VARIABLES if paths.hf_home else {}),
        mounts=_host_mounts(spec, paths),
        working_folder=_WORKING_FOLDER if _reads_working_folder(spec, paths) else "",
    )
    return container_arguments(container, docker)


def _each(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def _variable_options(environment: Mapping[str, str]) -> list[str]:
    return _each("--env", (f"{variable}={value}" for variable, value in environment.items()))


def _gpu_options(gpu: GpuAccess) -> list[str]:
    if gpu.way == "nvidia-runtime":
        return ["--runtime", "nvidia", *_variable_options(gpu.environment)]
    return ["--gpus", "all"] if gpu.way == "nvidia-request" else _each("--device", gpu.device_files)


def _mount_text(mount: Mount) -> str:
    """`--mount` reads CSV. Unlike `--volume`, it takes any path, and does not create a missing one."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    if not mount.writable:
        fields.append("readonly")
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


def _host_mounts(spec: LaunchSpec, paths: HostPaths) -> tuple[Mount, ...]:
    named = [path for argument in spec.arguments for path in paths_in(argument, read_disk=paths.read_disk)]
    mounts_of = read_only_mounts if paths.read_disk else assumed_mounts
    if paths.hf_home:
        mounts = [Mount(paths.hf_home, _HF_HOME, writable=True), *mounts_of(named)]
    else:
        mounts = mounts_of([paths.model, *named])
    if CONFIG in spec.arguments:
        mounts.append(Mount(paths.config, _CONFIG))
    if _reads_working_folder(spec, paths):
        mounts.append(Mount(paths.working_folder, _WORKING_FOLDER))
    return tuple(mounts)


def _reads_working_folder(spec: LaunchSpec, paths: HostPaths) -> bool:
    return any(names_relative_file(argument, read_disk=paths.read_disk) for argument in spec.arguments)


def _with_container_paths(argument: str, paths: HostPaths) -> str:
    for path in paths_in(argument, read_disk=paths.read_disk):
        argument = argument.replace(path, container_path(path))
    return argument
