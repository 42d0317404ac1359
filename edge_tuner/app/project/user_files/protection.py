"""Keeps whatever is written under a name that the user chose from replacing something of theirs.

Every export, report and save runs inside `protecting`. It judges each file that is about to be replaced by
what that holds, so it also protects the projects, models and runs that the command knows nothing of.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal

from edge_tuner.deploy.checks import CHECKS_FILE, CHECKS_FOLDER, is_checks_file
from edge_tuner.deploy.folder import DEPLOYMENT_FILE, PLAN_FILE, SERVICES_FOLDER
from edge_tuner.results.folder import RUN_FILE, is_run_file
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import Project
from edge_tuner.storage.files.atomic import checking_targets
from edge_tuner.storage.files.document import SERVICES_FORMAT, as_key, parse_document
from edge_tuner.storage.files.text import open_text
from edge_tuner.storage.places import bundled
from edge_tuner.storage.projects import PROJECT_SUFFIXES
from edge_tuner.storage.settings import settings_path
from edge_tuner.storage.tunings import RECORD_FILE
from edge_tuner.workloads.files import stored
from edge_tuner.workloads.files.layouts import LAYOUTS, PROMPTS
from edge_tuner.workloads.files.rows import rows_of

Content = Literal[
    "a project",
    "a device profile",
    "a calibration",
    "a workload",
    "a saved workload",
    "part of a model",
    "part of a stored run",
    "part of a deployment",
    "one of Edge Tuner's own files",
]

_LONGEST_PARSED_CHARS = 64 * 1024
_WEIGHTS_SUFFIXES = (".gguf", ".safetensors", ".onnx", ".onnx.json")
_BESIDE_WEIGHTS = re.compile(r"config\.|token|vocab|merges|template|\.index\.|\.bin$|\.model$")
_TOP_LEVEL_KEY = re.compile(r"""^["']?(\w[\w -]*)["']? *:(?:\s|$)""", re.MULTILINE)
_WORKLOAD_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".gz"}


def protecting(
    projects: Iterable[Project] = (), *, may_replace: Content | None = None
) -> AbstractContextManager[None]:
    """Refuses, with BadInputError and before anything is written, to replace a file that must stay.

    `projects` are those that the output is made from, whose files stay whatever they hold. `may_replace` is
    what is being written, since a newer one may take the place of an older.
    """
    inputs = [path for project in projects for path in _files_of(project)]

    def check(path: Path) -> None:
        if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises for a name that is too long)
            return
        content = _content_of(path.resolve())
        if content and content != may_replace:
            raise BadInputError(f"{path} is {content}, and was left as it is. Choose another name.")
        if any(os.path.isfile(source) and path.samefile(source) for source in inputs):  # noqa: PTH113
            raise BadInputError(f"The project reads {path}, which was left as it is. Choose another name.")

    return checking_targets(check)


def _files_of(project: Project) -> Iterator[str]:
    """Yields every name in a project that may be a file's."""
    yield project.device
    yield project.workload.source
    for owner in project.services.values() or [project]:
        yield owner.model
        yield owner.tuning.draft_model
        yield owner.speech.ref_audio
        yield from re.findall(r"""[^\s=,"']+""", owner.tuning.extra_flags)


def _content_of(path: Path) -> Content | None:
    if path == settings_path().resolve() or path.is_relative_to(bundled("profiles").resolve()):
        return "one of Edge Tuner's own files"
    if _belongs_to_run(path):
        return "part of a stored run"
    if path.name in (DEPLOYMENT_FILE, PLAN_FILE) and _has_beside(path, DEPLOYMENT_FILE, PLAN_FILE):
        return "part of a deployment"
    if path.name == DEPLOYMENT_FILE and any(path.parent.glob(f"{SERVICES_FOLDER}/*/{DEPLOYMENT_FILE}")):
        return "part of a deployment"
    if path.parent.name == CHECKS_FOLDER and is_checks_file(path.name) and _has_beside(path, CHECKS_FILE):
        return "part of a deployment"
    with suppress(OSError, BadInputError):  # What cannot be read is nothing that the app could open.
        return "part of a model" if _belongs_to_model(path) else _content_of_text(path)
    return None


def _has_beside(path: Path, *names: str) -> bool:
    return all(path.with_name(name).is_file() for name in names)


def _belongs_to_run(path: Path) -> bool:
    is_named_so = is_run_file(path.name) or path.name.startswith("engine-")
    return path.name in (RUN_FILE, RECORD_FILE) or (is_named_so and _has_beside(path, RUN_FILE))


def _belongs_to_model(path: Path) -> bool:
    if path.name.endswith(_WEIGHTS_SUFFIXES):
        return True
    config = path.with_name("config.json")
    if _BESIDE_WEIGHTS.search(path.name) and config.is_file() and path.suffix not in (".yaml", ".yml"):
        has_weights = any(other.suffix in (".bin", *_WEIGHTS_SUFFIXES) for other in path.parent.iterdir())
        return has_weights or b'"model_type"' in config.read_bytes()
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _content_of_text(path: Path) -> Content | None:
    with open_text(path) as file:
        if stored.is_stored(file):
            return "a saved workload"
        start = file.peek()
    keys = _top_level_keys(path, start)
    if {"speeds", "device"} <= keys:
        return "a calibration"
    if keys & {"arch", "ram_total_bytes"}:
        return "a device profile"
    if "model_type" in keys:
        return "part of a model"
    if _are_of_a_project(keys) or (start.strip() and path.suffix == PROJECT_SUFFIXES[0]):
        return "a project"
    return "a workload" if _is_workload(path, start) else None


def _top_level_keys(path: Path, text: str) -> set[str]:
    """Text that cannot be parsed is searched, since a project with a mistake is still somebody's project."""
    if len(text) <= _LONGEST_PARSED_CHARS:
        with suppress(BadInputError):
            return set(parse_document(path, text, SERVICES_FORMAT).data)
    return set(map(as_key, _TOP_LEVEL_KEY.findall(text)))


def _are_of_a_project(keys: Collection[str]) -> bool:
    """An engine's own file has a few of a project's keys, such as `model`, among many others."""
    own = [key for key in keys if key != "format"]
    known = [key for key in own if key in Project.__struct_fields__]
    return bool(keys) and 2 * len(known) >= len(own)


def _is_workload(path: Path, start: str) -> bool:
    """A report's table of requests could be replayed too, but a newer report may replace it."""
    first_line = start.partition("\n")[0]
    if path.suffix not in _WORKLOAD_SUFFIXES or not start.strip() or "ttfb_ms" in first_line:
        return False
    with open_text(path) as file:
        is_only_lines = rows_of(file, LAYOUTS).layout is PROMPTS
    return path.suffix in (".txt", ".jsonl", ".ndjson") or not is_only_lines
