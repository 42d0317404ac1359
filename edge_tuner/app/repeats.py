"""Gets back from a stored run to the project that repeats it."""

import filecmp
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.setup import Setup, retargeted
from edge_tuner.app.sources import Host, read_subject
from edge_tuner.app.workloads import load_workload
from edge_tuner.kinds.table import KINDS
from edge_tuner.results.folder import AUDIO_FILE, RUN_FILE, WORKLOAD_FILE
from edge_tuner.results.stored import read_listed
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.load import Load
from edge_tuner.schema.project import Project
from edge_tuner.schema.records import RunInfo
from edge_tuner.storage.document import read_document
from edge_tuner.storage.projects import project_in

# What has already been applied to a run's own copy of its workload.
_APPLIED = ("start_s", "max_requests", "speed", "trace_rate", "length_scale")


def restored_project(folder: Path) -> Project:
    """Where a file has gone or changed since, the run's own copy takes its place."""
    info, document = read_listed(folder).info, read_document(folder / RUN_FILE)
    project = project_in(document.part("project", engine=info.engine), KINDS)
    if not _makes_same_workload(project.workload, info):
        if not (folder / WORKLOAD_FILE).is_file():
            raise BadInputError(
                f"The workload of {folder.name} has changed, and its {WORKLOAD_FILE} is missing."
            )
        as_stored = {key: getattr(Load(), key) for key in _APPLIED}
        project = replace(
            project, workload=replace(project.workload, source=str(folder / WORKLOAD_FILE), **as_stored)
        )
    own_audio, audio = folder / AUDIO_FILE, Path(project.speech.ref_audio)
    if own_audio.is_file() and not (audio.is_file() and filecmp.cmp(own_audio, audio, shallow=False)):
        project = replace(project, speech=replace(project.speech, ref_audio=str(own_audio)))
    return project


def restored(folder: Path, host: Host) -> Setup:
    project = restored_project(folder)
    return retargeted(project, host, read_subject(project))


def _makes_same_workload(load: Load, info: RunInfo) -> bool:
    with suppress(BadInputError, OSError):
        if not load.source or Path(load.source).is_file():
            return load_workload(load, speech=info.speech).digest() == info.workload_digest
    return False
