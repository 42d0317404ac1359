"""The Docker command that runs a launch spec in its image, for both launch and export."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_tuner.deploy.mounts import (
    Mount,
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
from edge_tuner.schema.units import format_cpus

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


def run_arguments(
    kind: Kind,
    image: str,
    device: DeviceProfile,
    docker: DockerEngine,
    *,
    name: str = "",
    options: Sequence[str] = (),
    program: str = "",
) -> list[str]:
    """Returns what follows `docker`, up to the program's own arguments. The image is never pulled.

    `program` is another of the image's programs, to start in place of the engine.
    The host's network is used where Docker has it, since JetPack 6's kernel cannot run Docker 28's bridge.
    """
    named = ["--name", name] if name else []
    network = ["--network", "host"] if docker.shares_network else []
    access = [*_gpu_options(device, docker), *network]
    program = program or kind.program_in_image(image)
    start = ["--entrypoint", program, image, *kind.arguments_in_image(image)]
    return ["run", "--rm", "--pull", "never", *named, *access, *options, *start]


def serve_arguments(
    plan: Plan, spec: LaunchSpec, paths: HostPaths, docker: DockerEngine, *, port: int, name: str = ""
) -> list[str]:
    """Returns what follows `docker` to serve a launch spec, on the host's loopback address alone."""
    kind = KINDS[plan.kind]
    options = []
    address = "127.0.0.1"
    if not docker.shares_network:
        address = "0.0.0.0"  # of the container's own network, to which only this port leads
        options += ["--publish", f"127.0.0.1:{port}:{port}"]
    options += ["--shm-size", "2g"]
    if spec.cpus:
        options += ["--cpuset-cpus", format_cpus(spec.cpus)]
    for capability in kind.container_capabilities(spec):
        options += ["--cap-add", capability]
    options += _file_options(spec, paths)
    for variable, value in (spec.environment | (_HF_VARIABLES if paths.hf_home else {})).items():
        options += ["--env", f"{variable}={value}"]

    model = paths.model if paths.hf_home else container_path(paths.model)
    arguments = spec.local_arguments(model=model, config=_CONFIG, host=address, port=port)
    return [
        *run_arguments(kind, spec.image, plan.device, docker, name=name, options=options),
        *(word if word == model else _with_container_paths(word, paths) for word in arguments),
    ]


def _gpu_options(device: DeviceProfile, docker: DockerEngine) -> list[str]:
    if device.cuda and docker.has_nvidia_runtime:
        return ["--runtime", "nvidia", "--env", "NVIDIA_VISIBLE_DEVICES=all"]
    if device.cuda:
        return ["--gpus", "all"]
    if not (device.has_gpu and device.containers_reach_gpu):
        return []
    files = ("/dev/dri", "/dev/kfd") if device.gpu_backend == "rocm" else ("/dev/dri",)
    return [word for file in files for word in ("--device", file)]


def _file_options(spec: LaunchSpec, paths: HostPaths) -> list[str]:
    named = [path for argument in spec.arguments for path in paths_in(argument, read_disk=paths.read_disk)]
    mounts_of = read_only_mounts if paths.read_disk else assumed_mounts
    if paths.hf_home:
        mounts = [Mount(paths.hf_home, _HF_HOME, writable=True), *mounts_of(named)]
    else:
        mounts = mounts_of([paths.model, *named])
    if CONFIG in spec.arguments:
        mounts.append(Mount(paths.config, _CONFIG))
    options = []
    if any(names_relative_file(argument, read_disk=paths.read_disk) for argument in spec.arguments):
        mounts.append(Mount(paths.working_folder, _WORKING_FOLDER))
        options = ["--workdir", _WORKING_FOLDER]
    return [*(word for mount in mounts for word in ("--mount", str(mount))), *options]


def _with_container_paths(argument: str, paths: HostPaths) -> str:
    for path in paths_in(argument, read_disk=paths.read_disk):
        argument = argument.replace(path, container_path(path))
    return argument
