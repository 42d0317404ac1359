"""A deployment's `verify` folder: its workload, its targets and its measured run. `serve` never reads it."""

import io
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from edge_tuner.deploy.folder import DeploymentFolder, Files
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.assistant import Assistant
from edge_tuner.schema.project.load import HOW_SENT, Load
from edge_tuner.schema.project.project import REQUEST_TARGETS, Project, Service, Targets
from edge_tuner.schema.project.services import with_pipeline
from edge_tuner.schema.run.verification import Checks, MeasuredRun
from edge_tuner.schema.run.workload import Request, Workload
from edge_tuner.schema.units import MIB, format_bytes
from edge_tuner.storage.files.document import FORMAT, Document, as_key, read_document, to_yaml
from edge_tuner.storage.projects import read_section
from edge_tuner.workloads.files.reader import read_workload
from edge_tuner.workloads.files.stored import write_stored

CHECKS_FOLDER = "verify"
CHECKS_FILE = "checks.yaml"
MEASURED_FILE = "measured.json"

# A folder holds the beginning of each workload, up to the first of these limits.
MOST_REQUESTS = 2000
LONGEST_S = 600
MOST_BYTES = 16 * MIB  # of texts and audio

_SENDING_KEYS = (*HOW_SENT, "duration_s", "spoken_language")
_HEADER = "# What `edge-tuner verify` holds each device to. You may edit the targets, where 0 means none.\n"


class _ChecksFile(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The keys of `checks.yaml`. Its sections are read as those of a project are."""

    format: int = FORMAT
    targets: Any = None
    service_targets: dict[str, Any] = {}
    workload: Any = None
    pipeline: tuple[str, ...] = ()
    assistant: Any = None
    has_workload: bool = True
    fingerprints: dict[str, str] = {}


class _MeasuredFile(msgspec.Struct):
    """It is written even without a run, so that an export never leaves an earlier one's behind."""

    format: int = FORMAT
    run: MeasuredRun | None = None


def way_of_sending(load: Load) -> Load:
    """Returns only the settings that still matter once the requests have been made."""
    return Load(**_fields_of(load, _SENDING_KEYS))


def beginning_of(workload: Workload) -> Workload:
    """Returns as much of a workload as a folder may hold, which is at least one request."""
    kept: list[Request] = []
    used: set[str] = set()
    size_bytes = 0
    for request in workload.requests[:MOST_REQUESTS]:
        turn = request.turn
        size_bytes += len(request.blocks)
        size_bytes += sum(len(message.content.encode()) for message in turn.messages) if turn else 0
        key = turn.recording if turn else ""
        if key in workload.recordings and key not in used:
            size_bytes += len(workload.recordings[key].samples)
        if kept and (size_bytes > MOST_BYTES or request.arrival_s > LONGEST_S):
            break
        kept.append(request)
        used.add(key)
    recordings = {key: recording for key, recording in workload.recordings.items() if key in used}
    return replace(workload, requests=tuple(kept), recordings=recordings)


def checks_files(checks: Checks) -> Files:
    """Returns the files by their paths in the deployment. The same checks always give the same bytes."""
    project = checks.project
    stored: dict[str, object] = {"format": FORMAT}
    if project.pipeline:
        stored["targets"] = _fields_of(project.targets, ["voice_to_voice_ms"])
    elif project.services:
        stored["service_targets"] = {
            name: _fields_of(service.targets, REQUEST_TARGETS) for name, service in project.services.items()
        }
    else:
        stored["targets"] = _fields_of(project.targets, REQUEST_TARGETS)
    stored["workload"] = _fields_of(project.workload, _SENDING_KEYS)
    if project.pipeline:
        stored |= {"pipeline": project.pipeline, "assistant": project.assistant}
    stored |= {"has_workload": bool(checks.workloads), "fingerprints": checks.fingerprints}
    files: Files = {
        CHECKS_FILE: _HEADER + to_yaml(msgspec.to_builtins(stored)),
        MEASURED_FILE: msgspec.json.encode(_MeasuredFile(run=checks.measured)) + b"\n",
    }
    for name, workload in checks.workloads.items():
        packed = io.BytesIO()
        write_stored(workload, packed)
        files[_workload_file(name)] = packed.getvalue()
    return {f"{CHECKS_FOLDER}/{name}": content for name, content in files.items()}


def read_checks(whole: DeploymentFolder) -> Checks:
    """Raises BadInputError for a folder that has no workload, as those of release 0.1.0 have not."""
    folder = whole.folder / CHECKS_FOLDER
    if not (folder / CHECKS_FILE).is_file():
        raise BadInputError(
            f"{whole.folder} has no {CHECKS_FOLDER}/{CHECKS_FILE}, and so no workload, targets or measured "
            "run to hold a device to. Name the whole folder that the export wrote. If this is that folder, "
            "it may be from release 0.1.0. Export its project again."
        )
    document = read_document(folder / CHECKS_FILE)
    stored = document.convert(_ChecksFile)
    if not stored.has_workload:
        raise BadInputError(
            f"{whole.folder} holds no workload, since that could not be read when it was exported. "
            "Correct the project's workload, and export it again."
        )
    project = _project_in(document, stored, whole)
    names = [""] if project.pipeline else list(whole.services)
    return Checks(
        project=project,
        workloads={name: _read_workload(folder / _workload_file(name)) for name in names},
        fingerprints=stored.fingerprints,
        measured=_read_measured(folder / MEASURED_FILE),
    )


def is_checks_file(name: str) -> bool:
    return name in (CHECKS_FILE, MEASURED_FILE) or fnmatch(name, "workload*.jsonl.gz")


def _fields_of(section: Load | Targets, keys: Iterable[str]) -> dict[str, Any]:
    return {key: getattr(section, key) for key in keys}


def _workload_file(service: str) -> str:
    return f"workload-{service}.jsonl.gz" if service else "workload.jsonl.gz"


def _project_in(document: Document, stored: _ChecksFile, whole: DeploymentFolder) -> Project:
    def targets_at(*keys: str) -> Targets:
        """A target that the file leaves out is none, and not a project's default."""
        return Targets(
            **dict.fromkeys(Targets.__struct_fields__, 0.0) | read_section(document, Targets, *keys)
        )

    if unknown := stored.service_targets.keys() - whole.services.keys():
        raise document.error(("service_targets",), f"the deployment has no service {min(unknown)!r}.")
    services = {
        name: Service(model=deployed.plan.model.name, targets=targets_at("service_targets", as_key(name)))
        for name, deployed in whole.services.items()
        if name
    }
    project = Project(
        workload=way_of_sending(Load(**read_section(document, Load, "workload"))),
        targets=targets_at("targets"),
        assistant=Assistant(**read_section(document, Assistant, "assistant")),
        services=services,
    )
    try:
        project = with_pipeline(project, stored.pipeline)
    except BadInputError as error:
        raise document.error(("pipeline",), error) from None
    _refuse_idle_targets(document, project)
    return project


def _refuse_idle_targets(document: Document, project: Project) -> None:
    """A target in a place where nothing is held to it would let a slow device pass."""
    applying: tuple[str, ...]
    places: dict[tuple[str, ...], Targets] = {("targets",): project.targets}
    places |= {("service_targets", name): service.targets for name, service in project.services.items()}
    for place, targets in places.items():
        is_top = place == ("targets",)
        if project.pipeline:
            applying = ("voice_to_voice_ms",) if is_top else ()
            advice = "A pipeline is held only to voice_to_voice_ms, under targets."
        elif project.services and is_top:
            applying = ()
            advice = "Services side by side have their own, under service_targets."
        else:
            applying = REQUEST_TARGETS
            advice = "It is for a pipeline."
        for key in Targets.__struct_fields__:
            if getattr(targets, key) and key not in applying:
                raise document.error((*place, key), f"the target {key} has no effect here. {advice}")


def _read_workload(path: Path) -> Workload:
    if path.is_file() and path.stat().st_size > 2 * MOST_BYTES:
        raise BadInputError(f"{path} is over the limit of {format_bytes(MOST_BYTES)} of texts and audio.")
    return beginning_of(read_workload(path))


def _read_measured(path: Path) -> MeasuredRun | None:
    return read_document(path).convert(_MeasuredFile).run if path.exists() else None
