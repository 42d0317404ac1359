"""Prepares a run: its workload, what to expect of it, and the order that the worker gets."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from edge_tuner.app.setup import Setup
from edge_tuner.app.verdict import blocker, misfit_message
from edge_tuner.schema.endpoints import parse_endpoint
from edge_tuner.schema.errors import BadInputError, DoesNotFitError, EdgeTunerError
from edge_tuner.schema.protocol import Endpoint, SessionOrder, StartRun
from edge_tuner.schema.units import count_of, format_seconds
from edge_tuner.schema.workload import Load, Workload
from edge_tuner.simulation.cost import simulated_engine
from edge_tuner.workloads.mooncake import read_mooncake
from edge_tuner.workloads.reshape import fit_to_context, reshape
from edge_tuner.workloads.synthetic import generate

_FAR_ABOVE_CAPACITY = 2


class Outlook(NamedTuple):
    description: str
    warning: str


def load_workload(load: Load) -> Workload:
    """Not yet fitted to a context: the worker does that, once the engines have said what theirs is."""
    if not load.source:
        return reshape(generate(load), load)
    path = Path(load.source)
    try:
        status = path.stat()
    except (OSError, ValueError):
        raise BadInputError(f"There is no trace file {path}.") from None
    return reshape(_read_trace(path, status.st_mtime_ns, status.st_size), load)


@lru_cache(maxsize=1)
def _read_trace(path: Path, *_version: int) -> Workload:
    return read_mooncake(path)


def outlook(setup: Setup, workload: Workload) -> Outlook:
    load, plan = setup.project.workload, setup.plan
    if not setup.kind.attached:
        workload = fit_to_context(workload, plan.first_stage.max_model_len, load.too_long)
    requests = workload.requests
    size = count_of(len(requests), "request")
    if load.mode == "concurrency":
        size = f"Requests for up to {format_seconds(load.duration_s)}" if load.duration_s else size
        return Outlook("; ".join([f"{size}, {load.concurrency:,} at once", *workload.changes]), "")
    description = "; ".join([f"{size} over {format_seconds(workload.duration_s)}", *workload.changes])
    if setup.kind.attached:
        return Outlook(description, "")
    tokens = sum(each.input_tokens for each in requests), sum(each.output_tokens for each in requests)
    work_s = 1 / sum(1 / simulated_engine(plan, engine).service_time_s(*tokens) for engine in plan.engines)
    if work_s < _FAR_ABOVE_CAPACITY * workload.duration_s + 5:
        return Outlook(description, "")
    return Outlook(
        description,
        f"By a rough estimate this is {format_seconds(work_s)} of work, so requests will pile up. "
        "Lower the speed or the lengths.",
    )


def session_order(setup: Setup, *, force: bool = False) -> SessionOrder:
    """`force` tries a plan that does not fit."""
    settings = setup.host.settings
    if not (setup.plan.fits or force or setup.kind.attached):
        raise DoesNotFitError(misfit_message(setup))
    if blocked := blocker(setup):
        raise EdgeTunerError(blocked.message)
    if setup.kind.attached:
        keys = {parse_endpoint(url): key for url, key in settings.api_keys.items()}
        endpoints = tuple(
            Endpoint(url, keys.get(url, "")) for url in map(parse_endpoint, setup.project.endpoints)
        )
        return SessionOrder(
            kind=setup.kind.name, plan=setup.plan, endpoints=endpoints, speech=setup.plan.model.speech
        )
    return SessionOrder(
        kind=setup.kind.name,
        plan=setup.plan,
        specs=setup.specs(),
        program="" if setup.kind.simulated else setup.installation.program,
        engine_version="" if setup.kind.simulated else setup.inputs.report.version,
        speech=setup.plan.model.speech and not setup.kind.simulated,
        voice=setup.project.workload.voice,
        memory_floor_bytes=settings.memory_floor_bytes,
        force=force,
    )


def run_order(setup: Setup, workload: Workload, *, force: bool = False, folder: str = "") -> StartRun:
    return StartRun(
        session=session_order(setup, force=force), project=setup.project, workload=workload, folder=folder
    )
