"""A project's workload: reading it, and what to expect of it before it is run."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CHAT, SPEAK
from edge_tuner.schema.project.assistant import with_turn_defaults
from edge_tuner.schema.project.load import HOW_SENT, VOICE_COMMANDS, Load
from edge_tuner.schema.project.project import Project, is_far
from edge_tuner.schema.run.audio import SPOKEN_TOKEN_S
from edge_tuner.schema.run.workload import Request, Workload
from edge_tuner.schema.units import count_of, format_seconds
from edge_tuner.simulation.contention import among_busy_neighbours
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.storage.projects import named_workloads
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.files.dialect import Dialect
from edge_tuner.workloads.files.reader import read_workload
from edge_tuner.workloads.recordings.folder import holds_recordings, list_files, read_recordings
from edge_tuner.workloads.reshape import fit_to_context, fits
from edge_tuner.workloads.synthetic import generate

OnProgress = Callable[[float], object]

_FAR_ABOVE_CAPACITY = 2
_BARS = 48
_ORIGINS = {"synthetic": "Synthetic load", VOICE_COMMANDS: "Voice commands"}
_KEPT = (*HOW_SENT, "seed")  # when another workload is chosen

_reading = threading.Lock()
_last_read: dict[object, Workload] = {}  # at most one


class WorkloadSummary(NamedTuple):
    description: str
    warning: str


class Histogram(NamedTuple):
    width: float  # of each bar; the first begins at 0
    counts: list[int]


class Preview(NamedTuple):
    summary: WorkloadSummary
    task: str  # that shaped the requests
    timed: bool  # whether the source has times of its own
    facts: list[str]
    context_tokens: int | None  # unknown for attached engines
    arrivals: Histogram
    prompts: Histogram
    replies: Histogram
    durations: Histogram  # of what a transcriber hears, in seconds


def read_source(load: Load, on_progress: OnProgress = lambda _share: None) -> Workload:
    """Returns the workload before any reshaping. A file is read again only when it has changed."""
    if not load.source:
        return generate(load)
    path = Path(load.source)
    try:
        status = path.stat()
    except (OSError, ValueError):
        names = ", ".join(named_workloads())
        raise BadInputError(f"There is no workload file {path}. The bundled workloads are {names}.") from None
    key: object
    if holds_recordings(path):
        files = list_files(path)
        key = files, load.max_requests
        read = partial(read_recordings, files, load.max_requests)
    else:
        key = path, status.st_mtime_ns, status.st_size, Dialect.of(load)
        read = partial(read_workload, path, Dialect.of(load))
    with _reading:
        if key not in _last_read:
            _last_read.clear()
            _last_read[key] = read(on_progress)
        return _last_read[key]


def forget_source() -> None:
    """Frees the file that `read_source` read last."""
    with _reading:
        _last_read.clear()


def load_workload(load: Load, *, task: str = CHAT, on_progress: OnProgress = lambda _share: None) -> Workload:
    """Returns the load's requests. The worker fits them to the context, once the engines have told theirs."""
    return TASKS[task].shape(read_source(load, on_progress), load)


def require_source_here(project: Project) -> None:
    """Says why a workload was not found where it may well be on the project's far device."""
    source = project.workload.source
    if source and is_far(project.device) and not os.path.exists(source):  # noqa: PTH110
        raise BadInputError(
            f"There is no workload file {source} on this computer. Workloads are not read from the device: "
            "if it lies there, copy it here first, for example with scp. "
            f"The bundled workloads are {', '.join(named_workloads())}."
        )


def workload_of(setup: AnySetup, load: Load | None = None) -> Workload:
    """Returns the requests of `load`, or else of the project's own workload, for one model or a pipeline."""
    if load is None:
        require_source_here(setup.project)
    if isinstance(setup, Setup):
        task = setup.task
    elif setup.project.pipeline:
        task = task_shaping_turns(setup.services[setup.project.pipeline[0]].task)
    else:
        raise BadInputError("These services form no pipeline, so each has a workload of its own.")
    return load_workload(load or setup.project.workload, task=task)


def task_shaping_turns(first_task: str) -> str:
    """Returns the task that shapes the turns of a pipeline which begins with this one.

    A language model is given what a user might say, which is real sentences, as a speech model is.
    """
    return SPEAK if first_task == CHAT else first_task


def with_named(load: Load, name: str) -> Load:
    """Returns a bundled workload, sent in the way that `load` is."""
    return replace(named_workloads()[name], **{key: getattr(load, key) for key in _KEPT})


def with_source(load: Load, source: str) -> Load:
    """Returns the load with another file, and without the settings that suited only its former source."""
    if name_of(load):
        load = replace(Load(), **{key: getattr(load, key) for key in _KEPT})
    return load if source == load.source else replace(load, source=source, **Dialect()._asdict())


def name_of(load: Load) -> str:
    """Returns the name of the bundled workload that this load is, or an empty string."""
    return next((name for name in named_workloads() if with_named(load, name) == load), "")


def source_of(project: Project) -> str:
    """Returns the workload's file or bundled name. It is empty for synthetic load."""
    load = project.workload
    if project.pipeline and not load.source and load.texts == VOICE_COMMANDS:
        return VOICE_COMMANDS
    return load.source or name_of(load)


def offered_sources(project: Project) -> dict[str, str]:
    """Returns the sources that suit a project, and its own, each with its title. Turns need real words."""
    named = {name: name.replace("-", " ").capitalize() for name in named_workloads()}
    titles = {"": "Synthetic", **named}
    own = source_of(project)
    offered = (VOICE_COMMANDS, own) if project.pipeline else (*titles, own)
    return {source: titles.get(source) or Path(source).name for source in offered}


def load_from(project: Project, source: str) -> Load:
    """Returns the project's load with another source. A pipeline keeps its number of users."""
    load = project.workload
    if source in named_workloads():
        load = with_named(load, source)
    elif source_of(project) == VOICE_COMMANDS:
        load = with_source(with_named(load, VOICE_COMMANDS), source)
    else:
        load = with_source(load, source)
    if not project.pipeline:
        return load
    return with_turn_defaults(load, ["concurrency"], is_a_folder=os.path.isdir(source))  # noqa: PTH112


def summarise_workload(setup: Setup, workload: Workload) -> WorkloadSummary:
    load = setup.project.workload
    plan = setup.plan
    if not setup.attached:
        workload = fit_to_context(workload, plan.first_stage.max_model_len, load.too_long)
    requests = workload.requests
    size = count_of(len(requests), "request")
    if load.mode == "concurrency":
        size = f"Requests for up to {format_seconds(load.duration_s)}" if load.duration_s else size
        return WorkloadSummary("; ".join([f"{size}, {load.concurrency:,} at once", *workload.changes]), "")
    pace = f"over {format_seconds(workload.duration_s)}" if workload.duration_s >= 1 else "within a second"
    description = "; ".join([f"{size} {pace}", *workload.changes])
    if setup.attached:
        return WorkloadSummary(description, "")
    input_tokens = sum(request.input_tokens for request in requests)
    output_tokens = sum(request.output_tokens for request in requests)
    engines = simulated_engines(plan)
    busy = (among_busy_neighbours(engines, engine.index) for engine in plan.engines)
    work_s = 1 / sum(1 / engine.service_time_s(input_tokens, output_tokens) for engine in busy)
    if work_s < _FAR_ABOVE_CAPACITY * workload.duration_s + 5:
        return WorkloadSummary(description, "")
    return WorkloadSummary(
        description,
        f"By a rough estimate this is {format_seconds(work_s)} of work, so requests will pile up. "
        "Lower the speed or the lengths.",
    )


def preview(
    setup: Setup, on_progress: OnProgress = lambda _share: None, *, as_turns: bool = False
) -> Preview:
    """Describes the requests before they are fitted to the context, so that it shows what will be cut.

    With `as_turns`, the set-up is that of a pipeline's first service.
    """
    load = setup.project.workload
    source = read_source(load, on_progress)
    task = TASKS[task_shaping_turns(setup.task) if as_turns else setup.task]
    workload = task.shape(source, load)
    requests = workload.requests
    context = None if setup.attached or as_turns else setup.plan.first_stage.max_model_len
    facts = [describe(workload, heard=task.takes_audio, noun="turn" if as_turns else "request")]
    if not (task.takes_audio or as_turns):
        facts.append(_fit_in_words(requests, context, load.too_long))
    facts += [f"Note: {remark}." for remark in workload.remarks]
    if workload.changes:
        facts.append(f"Reshaping: {'; '.join(workload.changes)}.")
    return Preview(
        _summarise_turns(load, workload) if as_turns else summarise_workload(setup, workload),
        task.name,
        source.timed,
        facts,
        context,
        _histogram([request.arrival_s for request in requests]),
        _histogram([request.input_tokens for request in requests], least_width=1),
        _histogram([request.output_tokens for request in requests], least_width=1),
        _histogram([_spoken_s(request, workload) for request in requests]),
    )


def _summarise_turns(load: Load, workload: Workload) -> WorkloadSummary:
    size = count_of(len(workload.requests), "turn")
    if load.mode == "concurrency":
        size = f"Turns for up to {format_seconds(load.duration_s)}" if load.duration_s else size
        pace = f"{size}, {count_of(load.concurrency, 'user')} at once"
    else:
        pace = f"{size} over {format_seconds(workload.duration_s)}"
    return WorkloadSummary("; ".join([pace, *workload.changes]), "")


def _spoken_s(request: Request, workload: Workload) -> float:
    """Returns the length of a transcriber's request, which is an estimate until its text has been spoken."""
    recording = workload.recordings.get(request.turn.recording) if request.turn else None
    return recording.duration_s if recording else request.output_tokens * SPOKEN_TOKEN_S


def has_real_text(workload: Workload) -> bool:
    return any(request.turn and request.turn.messages for request in workload.requests)


def describe(workload: Workload, *, heard: bool = False, noun: str = "request") -> str:
    """`heard` says that it is for a transcriber."""
    size = count_of(len(workload.requests), noun)
    conversations = workload.conversations()
    if conversations < len(workload.requests):
        size += f" in {count_of(conversations, 'conversation')}"
    origin = _ORIGINS.get(workload.format, f"Read as {workload.format}")
    if recordings := workload.recordings.values():
        audio_s = sum(recording.duration_s for recording in recordings)
        told = sum(bool(recording.text) for recording in recordings)
        return (
            f"{origin}: {size}, with {format_seconds(audio_s)} of audio "
            f"in {count_of(len(recordings), 'recording')}, and {count_of(told, 'transcript')}."
        )
    if heard:
        return f"{origin}: {size}. A voice speaks each text once, before the first run that needs it."
    caveat = " The lengths of real text are estimates." if has_real_text(workload) else ""
    return f"{origin}: {size}.{caveat}"


def _fit_in_words(requests: Sequence[Request], context: int | None, too_long: str) -> str:
    if context is None:
        return "How many fit is known once the attached engines have told their context."
    fitting = sum(1 for request in requests if fits(request, context))
    if fitting == len(requests):
        return f"All fit the context of {context:,} tokens."
    fate = {"drop": "dropped", "scale": "scaled down", "clip": "clipped"}[too_long]
    share = f"{fitting:,} of {len(requests):,} ({fitting / len(requests):.0%})"
    return f"{share} fit the context of {context:,} tokens. The others will be {fate}."


def _histogram(values: Sequence[float], least_width: float = 0.01) -> Histogram:
    width = max(least_width, 1.001 * max(values) / _BARS)
    counts = [0] * _BARS
    for value in values:
        counts[int(value / width)] += 1
    return Histogram(width, counts)
