"""Opens stored runs: whole or cut off, from this machine or another."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from edge_tuner.results.folder import REQUESTS_FILE, RUN_FILE, SAMPLES_FILE, runs_folder, service_folder
from edge_tuner.results.labels import RunLabel, label_or_problem
from edge_tuner.results.summaries.services import tally_for, task_of_services, with_services
from edge_tuner.results.summaries.tally import Tally
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.services import check_service_name
from edge_tuner.schema.run.records import (
    PIPELINE,
    SIDE_BY_SIDE,
    RequestRecord,
    RunInfo,
    Sample,
    Summary,
    Traffic,
)
from edge_tuner.schema.units import count_of
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.storage.files.document import SERVICES_FORMAT, read_document
from edge_tuner.storage.migrations import upgraded_run
from edge_tuner.tasks.table import TASKS

T = TypeVar("T")

_FIRST_REQUESTS = 200
_FIRST_OUTPUTS = 8000


class ListedRun(NamedTuple):
    """What a folder's `run.json` and its label say. Reading them is quick, however long the run was."""

    folder: Path
    info: RunInfo
    label: RunLabel = RunLabel()
    label_problem: str = ""

    @property
    def name(self) -> str:
        return self.label.name or self.folder.name

    @property
    def started(self) -> datetime:
        return _moment(self.info.started)


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A run's folder, read whole. `open_run` makes it, for comparisons, reports and the Run page."""

    folder: Path
    info: RunInfo
    summary: Summary
    tally: Tally
    records: list[RequestRecord]  # in order of ending
    services: "Mapping[str, StoredRun]" = field(default_factory=dict)
    label: RunLabel = field(default_factory=RunLabel)

    @property
    def name(self) -> str:
        """The name that the user gave it, or else its folder's."""
        return self.label.name or self.folder.name

    @property
    def started(self) -> datetime:
        return _moment(self.info.started)


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def is_run(path: Path) -> bool:
    return path.name == RUN_FILE or os.path.isfile(path / RUN_FILE)  # noqa: PTH113 (pathlib may raise)


def find_run(reference: str) -> Path:
    """Returns the folder of a path, or of one of the user's runs by its folder's name or its own."""
    for path in (Path(reference), runs_folder() / reference):
        with suppress(OSError, ValueError):
            if reference and is_run(path):
                return (path.parent if path.name == RUN_FILE else path).resolve()
    named = runs_named(reference)
    if len(named) > 1:
        folders = ", ".join(folder.name for folder in named)
        raise BadInputError(f"{len(named)} runs are named {reference}. Give one of their folders: {folders}.")
    if not named:
        raise BadInputError(f"{reference} is not a run: it has no {RUN_FILE}. `edge-tuner runs` lists yours.")
    return named[0].resolve()


def runs_named(name: str) -> list[Path]:
    """Returns the folders of the user's runs that were given this name."""
    folders = sorted(path.parent for path in runs_folder().glob(f"*/{RUN_FILE}"))
    return [folder for folder in folders if name and label_or_problem(folder)[0].name == name]


def read_listed_run(folder: Path, encoding: str = "") -> ListedRun:
    document = read_document(folder / RUN_FILE, SERVICES_FORMAT, encoding)
    info = document.convert(RunInfo, upgraded_run(document.data))
    try:
        _moment(info.started)
    except ValueError:
        raise document.error(("started",), f"{info.started!r} is not a date and time.") from None
    for name in info.services:
        try:
            check_service_name(name, ())  # It is about to name a folder.
        except BadInputError as error:
            raise document.error(("services",), str(error)) from None
    if info.services.keys() != {*info.project.services, *info.project.pipeline}:
        raise document.error(("services",), "these are not the services of the run's project.")
    if info.services and info.task != task_of_services(info.project):
        raise document.error(("task",), f"{info.task!r} is not what its services did.")
    for one_model in info.services.values() or [info]:
        if one_model.task not in TASKS:
            raise document.error(("task",), f"this version has no task {one_model.task!r}.")
        if not one_model.engine_count:
            raise document.error((), "the run has no engines.")
    return ListedRun(folder, info, *label_or_problem(folder))


def list_runs() -> tuple[list[ListedRun], list[str]]:
    """Returns the user's runs, newest first, and what is wrong with any that cannot be read."""
    runs = []
    problems = []
    for path in runs_folder().glob(f"*/{RUN_FILE}"):
        try:
            runs.append(read_listed_run(path.parent))
        except BadInputError as error:
            problems.append(str(error))
    problems += [run.label_problem for run in runs if run.label_problem]
    return sorted(runs, key=lambda run: run.started, reverse=True), problems


def open_run(folder: Path, encoding: str = "") -> StoredRun:
    """A run that was cut off is summed up from what it had written, and is partial."""
    _, info, label, label_problem = read_listed_run(folder, encoding)
    damage = [label_problem] if label_problem else []
    tally = tally_for(info.project, info.engine_count)
    engines = 1 if info.task == PIPELINE else info.engine_count  # A turn has none, and counts as the first's.
    records = []
    for record in _read_lines(folder / REQUESTS_FILE, RequestRecord, damage):
        if record.ended_s is None or record.state in _OPEN or (record.engine or 0) not in range(engines):
            raise BadInputError(f"{folder / REQUESTS_FILE}: request {record.id} is not one of this run's.")
        tally.add_record(record)
        records.append(replace(record, gaps_us=()))
    for sample in _read_lines(folder / SAMPLES_FILE, Sample, damage):
        tally.add_sample(sample)
    services = {name: _open_service(folder, name) for name in info.services}
    tally.cover(service.tally for service in services.values())
    summaries = {name: service.summary for name, service in services.items()}
    found = with_services(tally.headline(), summaries, info.task).requests if services else tally.counts
    is_any_service_cut = any(service.info.state == "running" for service in services.values())
    if info.summary and info.summary.requests == found and not is_any_service_cut:
        summary = replace(info.summary, warnings=(*info.summary.warnings, *damage), services=summaries)
        return StoredRun(folder, info, summary, tally, records, services, label)
    if not info.summary:
        cuts = ["The run was cut off, or is still going on. Requests that were open then are missing."]
    elif info.summary.requests != found and info.task != SIDE_BY_SIDE:
        cuts = [f"{REQUESTS_FILE} has {found.total:,} of {info.summary.requests.total:,} requests."]
    else:
        cuts = []  # A service's own warning tells of it.
    summary = with_services(tally.summary((*cuts, *damage, *info.notes)), summaries, info.task)
    infos = {name: service.info for name, service in services.items()}
    info = replace(info, state="running", summary=summary, services=infos)
    return StoredRun(folder, info, summary, tally, records, services, label)


def traffic_of(info: RunInfo, folder: Path) -> Traffic:
    """Returns the first requests of each service of a run, from which its engines' speeds are learned."""
    folders = {name: service_folder(folder, name) for name in info.services} or {ONLY_SERVICE: folder}
    read = {name: _first_records(own) for name, own in folders.items()}
    return Traffic(
        {name: records for name, (records, _) in read.items()}, min(until_s for _, until_s in read.values())
    )


def _first_records(folder: Path) -> tuple[list[RequestRecord], float]:
    """Returns all the requests that were sent before some moment, with their gaps, and that moment."""
    records: list[RequestRecord] = []
    outputs = 0
    until_s = math.inf
    for record in _read_lines(folder / REQUESTS_FILE, RequestRecord, []):
        if until_s == math.inf:
            records.append(record)
            outputs += len(record.gaps_us) + 1
            if len(records) == _FIRST_REQUESTS or outputs >= _FIRST_OUTPUTS:
                until_s = record.ended_s or 0
        elif record.dispatched_s is not None and record.dispatched_s < until_s:
            records.append(record)
    return records, until_s


def _open_service(run_folder: Path, service: str) -> StoredRun:
    folder = service_folder(run_folder, service)
    if not is_run(folder):
        raise BadInputError(
            f"{run_folder}: the run's service {service} is missing, which belongs in {folder}."
        )
    if read_listed_run(folder).info.services:
        raise BadInputError(f"{folder} is not the run of one service.")
    return open_run(folder)


_OPEN = ("queued", "dispatched", "streaming")


def _read_lines(path: Path, line_type: type[T], damage: list[str]) -> Iterator[T]:
    """Reads bytes, since a power cut can leave zeros or half of a character at the end."""
    decode: Any = msgspec.json.Decoder(line_type).decode
    unread = []
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                        yield decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    unread.append(number)
    except FileNotFoundError:
        damage.append(f"{path.name} is missing.")
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None
    if unread:
        damage.append(
            f"{path.name}: {count_of(len(unread), 'line')} could not be read, from line {unread[0]}."
        )


def log_lines(folder: Path, engine: int) -> list[str]:
    with suppress(OSError):
        return (folder / f"engine-{engine}.log").read_text(encoding="utf-8", errors="replace").splitlines()
    return []
