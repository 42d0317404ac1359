"""Fills in what is local in a launch spec: program, port and paths."""

import atexit
import hashlib
import os
import secrets
import shutil
import socket
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import msgspec

from edge_tuner.deploy.launch_line import work_folder_name
from edge_tuner.deploy.native import file_name, native_file
from edge_tuner.deploy.targets.docker_run import HostPaths, serve_arguments
from edge_tuner.engines.own import own_program
from edge_tuner.hardware.bandwidth import with_measured_bandwidth
from edge_tuner.hardware.cpus.affinity import pinnable_cpus
from edge_tuner.installers.docker_engine import ask_engine
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.worker_messages import ONLY_SERVICE, SessionOrder
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder


class Launch(NamedTuple):
    """All that starts one engine on this machine."""

    command: list[str]
    port: int
    cpus: tuple[int, ...]
    environment: dict[str, str] | None = None
    folder: Path | None = None
    clean_up: tuple[str, ...] = ()
    after_start: tuple[list[str], ...] = ()  # commands to run in turn, once the port is open


def session_folder(service: str = ONLY_SERVICE) -> Path:
    """Returns the folder in which a service's real engines run. Only the lock's holder writes there."""
    folder = data_folder() / "session"
    return folder / "services" / service if service else folder


def real_launch(order: SessionOrder, index: int, model: Path) -> Launch:
    """Writes an engine's file, and returns what starts it. `model` is where its weights are here."""
    spec = order.specs[index]
    port = _free_port()
    config = session_folder(order.service) / file_name(order.plan, index)
    write_files(
        {config: KINDS[order.plan.kind].local_config(native_file(order.plan, index, spec), str(model))}
    )
    if spec.image:
        paths = HostPaths(model=str(model), config=str(config), working_folder=str(config.parent))
        return _container_launch(order, index, paths, port)
    dropped = {*spec.unset, *(kind.key_variable for kind in KINDS.values())}
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    return Launch(
        [order.program, *spec.local_arguments(model=str(model), config=str(config), port=port)],
        port,
        spec.cpus,
        inherited | spec.local_environment(port=port, work_folder=str(_work_folder(order, index, model))),
        config.parent,
        after_start=tuple([order.program, *words] for words in spec.local_after_start(config=str(config))),
    )


def _container_launch(order: SessionOrder, index: int, paths: HostPaths, port: int) -> Launch:
    docker = ask_engine(order.program, order.plan.device)
    if problem := docker.problem(order.plan.device):
        raise EdgeTunerError(problem)
    name = f"edge-tuner-{secrets.token_hex(6)}"
    arguments = serve_arguments(order.plan, order.specs[index], paths, docker, port=port, name=name)
    return Launch([order.program, *arguments], port, (), clean_up=(order.program, "rm", "--force", name))


def _work_folder(order: SessionOrder, index: int, model: Path) -> Path:
    """Returns the folder in which an engine may keep files, and deletes those of other sessions.

    An engine may copy its model there. The folder outlives it, so that the next start need not copy again.
    """
    # Two stored models may share their weights, and must still not share a folder.
    model_key = hashlib.blake2b(
        ascii((str(model), order.plan.model.name)).encode(), digest_size=4
    ).hexdigest()
    parent = session_folder(order.service) / "work"
    wanted = [parent / f"{work_folder_name(order.plan, number)}-{model_key}" for number in range(order.size)]
    for folder in set(parent.glob("*")).difference(wanted):
        shutil.rmtree(folder, ignore_errors=True)
    return wanted[index]


def simulated_launch(order: SessionOrder, index: int) -> Launch:
    port = _free_port()
    cpus = order.specs[index].cpus
    # A prediction may have had the memory measured since the plan's device was probed.
    plan = msgspec.structs.replace(order.plan, device=with_measured_bandwidth(order.plan.device))
    engine = simulated_engines(plan, order.what_if, order.speeds)[index]
    described = (msgspec.json.encode(part).decode() for part in (engine, order.speeds))
    own_file = _neighbours_folder() / f"{order.service}-{index}"
    here = pinnable_cpus().issuperset(cpus)  # it may be another device's
    command = [*own_program("edge_tuner.simulation.server"), str(port), *described, str(own_file)]
    return Launch(command, port, cpus if here else ())


@cache
def _neighbours_folder() -> Path:
    """Returns where this process's simulated engines tell each other when they are busy."""
    folder = Path(mkdtemp(prefix="edge-tuner-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
