"""Gets back from a stored run to the project that repeats it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.project.services.setup import AnySetup, read_and_set_up, with_read_files
from edge_tuner.app.project.setup import Setup, set_up_after_change
from edge_tuner.app.project.sources import Host, read_other_device, resolve_project
from edge_tuner.app.runs.workloads import load_workload, task_shaping_turns
from edge_tuner.kinds.table import ENGINE_LABELS
from edge_tuner.results.comparisons.machines import machine_name
from edge_tuner.results.comparisons.settings import settings_of
from edge_tuner.results.folder import RUN_FILE, WORKLOAD_FILE, service_folder
from edge_tuner.results.stored import read_listed_run
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.project.load import LIVE_TRAFFIC, Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.services import service_project, with_service_project
from edge_tuner.schema.run.records import SIDE_BY_SIDE, RunInfo
from edge_tuner.storage.devices import keep_device, own_devices, read_device
from edge_tuner.storage.files.document import SERVICES_FORMAT, Document, read_document
from edge_tuner.storage.projects import project_in
from edge_tuner.tasks.table import TASKS

# What has already been applied to a run's own copy of its workload.
_APPLIED = ("start_s", "max_requests", "speed", "trace_rate", "length_scale")


class ModelElsewhereError(BadInputError):
    """A run's model was a folder or a file that this machine does not have."""


def restored_project(folder: Path) -> Project:
    """Returns a run's project. Where a file has gone or changed since, the run's own copy is used."""
    info = read_listed_run(folder).info
    if info.services and info.project.workload.source == LIVE_TRAFFIC:
        one = service_folder(folder, next(iter(info.services)))
        raise BadInputError(
            f"{folder.name} served several services, and cannot be repeated as a whole. "
            f"Each service's own folder can be, such as {one}."
        )
    project = _project_as_run(read_document(folder / RUN_FILE, SERVICES_FORMAT), info)
    if info.task != SIDE_BY_SIDE and not _makes_same_workload(project.workload, info):
        if not (folder / WORKLOAD_FILE).is_file():
            raise BadInputError(
                f"The workload of {folder.name} has changed, and its {WORKLOAD_FILE} is missing."
            )
        as_stored = {key: getattr(Load(), key) for key in _APPLIED}
        project = replace(
            project, workload=replace(project.workload, source=str(folder / WORKLOAD_FILE), **as_stored)
        )
    plan = next(filter(None, (run.plan for run in (info, *info.services.values()))), None)
    if plan:
        try:
            read_other_device(project.device)
        except BadInputError:
            project = replace(project, device=_kept(plan.device))
    for name, service in info.services.items():
        alone = TASKS[service.task].with_stored_files(
            service_project(project, name), service_folder(folder, name)
        )
        project = with_service_project(project, name, alone)
    return project if info.services else TASKS[info.task].with_stored_files(project, folder)


def _project_as_run(document: Document, info: RunInfo) -> Project:
    """Returns the stored project, with the engine that really ran in place of any automatic choice."""
    if not info.services:
        return project_in(document.part("project", engine=info.engine), ENGINE_LABELS)
    stored = document.data["project"]["services"]
    services = {name: {**stored[name], "engine": service.engine} for name, service in info.services.items()}
    return project_in(document.part("project", services=services), ENGINE_LABELS)


def _kept(device: DeviceProfile) -> str:
    """Returns the name of this profile among the user's own, which it is added to if need be."""
    for name, path in own_devices().items():
        with suppress(BadInputError):
            if read_device(path) == device:
                return name
    return keep_device(device)


def restored(folder: Path, host: Host, model: str = "") -> AnySetup:
    """`model` is where the run's one model is on this machine, if that is elsewhere."""
    project = restored_project(folder)
    if project.services:
        return read_and_set_up(project, host)
    project = replace(project, model=model or project.model)
    host = host_for(project.device, host)
    is_a_path_here = host.machine.is_local and Path(project.model).is_absolute()
    if is_a_path_here and not os.path.exists(project.model):  # noqa: PTH110
        raise ModelElsewhereError(f"The model of {folder.name} was at {project.model}, and is not there.")
    return with_read_files(set_up_after_change(project, host, resolve_project(project, host.machine)))


def restored_in_turn(folders: Sequence[Path], host: Host) -> list[AnySetup]:
    """Refuses runs that differ in something which repeating them here would make the same."""
    infos = [read_listed_run(folder).info for folder in folders]
    if len(machines := set(map(machine_name, infos))) > 1:
        raise BadInputError(
            f"These runs were made on different machines ({', '.join(sorted(machines))}), "
            "so they need not take turns. Run each again on its own machine, and compare those runs."
        )
    setups = [restored(folder, host) for folder in folders]
    for name in {name for setup in setups for name in setup.services}:
        pairs = [
            (info.services.get(name, info), setup.services[name])
            for info, setup in zip(infos, setups, strict=True)
            if name in setup.services
        ]
        _require_same_differences([info for info, _ in pairs], [setup for _, setup in pairs])
    return setups


def _require_same_differences(infos: Sequence[RunInfo], setups: Sequence[Setup]) -> None:
    """Checks the runs of one model, or of one service, against the set-ups that would repeat them."""
    stored = list(map(settings_of, infos))
    here: dict[str, set[object]] = {
        "device": {setup.plan.device.title for setup in setups},
        "engine": {(setup.engine_name, setup.installation.key) for setup in setups},
        "power mode": {setup.plan.device.power_mode for setup in setups},
    }
    for key, values in here.items():
        if len(was := {settings[key] for settings in stored} - {""}) > len(values):
            raise BadInputError(
                f"These runs differ in their {key} ({', '.join(sorted(was))}), which repeats would lose. "
                "Make the repeats yourself, in turn, and compare those."
            )


def _makes_same_workload(load: Load, info: RunInfo) -> bool:
    with suppress(BadInputError, OSError):
        if not load.source or Path(load.source).is_file():
            pipeline = info.project.pipeline
            task = task_shaping_turns(info.services[pipeline[0]].task) if pipeline else info.task
            return load_workload(load, task=task).digest() == info.workload_digest
    return False
