"""Finds the stored run that an export carries: the latest real one of exactly its set-up and workload."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.deploy.checks import way_of_sending
from edge_tuner.kinds.table import KINDS
from edge_tuner.planning.power_modes import is_in_mode
from edge_tuner.results.stored import StoredRun, list_runs, open_run
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord, RunInfo
from edge_tuner.schema.run.verification import MeasuredRun
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.storage.calibrations import hardware_of


def find_measured_run(
    whole: AnySetup,
    workloads: Mapping[str, Workload],
    carried: Mapping[str, Workload],
    fingerprints: Mapping[str, str],
) -> MeasuredRun | None:
    """`carried` has the beginning of each of the `workloads`. Only those requests of the run are kept."""
    runs, _ = list_runs()
    candidates = [run for run in runs if _is_of_setup(run.info, whole, fingerprints)]
    digests = {name: workload.digest() for name, workload in workloads.items()} if candidates else {}
    for run in candidates:
        if all(run.info.services.get(name, run.info).workload_digest == digests[name] for name in digests):
            with suppress(BadInputError):
                stored = open_run(run.folder)
                if not stored.info.partial:  # as it is if its records are damaged
                    return _measured(stored, carried)
    return None


def _is_of_setup(info: RunInfo, whole: AnySetup, fingerprints: Mapping[str, str]) -> bool:
    parts = info.services or {ONLY_SERVICE: info}
    return (
        not (info.simulated or info.partial)
        and _traffic_of(info.project) == _traffic_of(whole.project)
        and parts.keys() == whole.services.keys()
        and all(
            _is_of_service(parts[name], setup, fingerprints[name]) for name, setup in whole.services.items()
        )
    )


def _traffic_of(project: Project) -> tuple[object, ...]:
    return way_of_sending(project.workload), project.pipeline, project.pipeline and project.assistant


def _is_of_service(info: RunInfo, setup: Setup, fingerprint: str) -> bool:
    ours = setup.project
    theirs = info.project
    if (info.task, theirs.routing, theirs.speech) != (setup.task, ours.routing, ours.speech):
        return False
    if setup.attached or not info.plan:
        is_same_server = (theirs.endpoints, theirs.model) == (ours.endpoints, ours.model)
        return setup.attached and not info.plan and is_same_server
    has_other_weights = fingerprint and info.weights_fingerprint not in ("", fingerprint)
    return (
        not has_other_weights
        and _model_on_hardware(info.plan) == _model_on_hardware(setup.plan)
        and (not setup.plan.device.power_mode or is_in_mode(setup.whole_device, info.power_mode))
        and _launches(info.plan) == _launches(setup.plan)
    )


def _model_on_hardware(plan: Plan) -> tuple[object, ...]:
    return *hardware_of(plan.device), plan.kind, plan.model.name, plan.model.file_bytes


def _launches(plan: Plan) -> list[object]:
    return [KINDS[plan.kind].render(plan, engine) for engine in plan.engines]


def _measured(run: StoredRun, carried: Mapping[str, Workload]) -> MeasuredRun:
    parts = run.services or {ONLY_SERVICE: run}
    records = {}
    for name, part in {ONLY_SERVICE: run, **parts}.items():
        if workload := carried.get(name) or carried.get(ONLY_SERVICE):
            kept = range(len(workload.requests))
            records[name] = [
                _times_of(record)
                for record in part.records
                if (record.id if record.turn is None else record.turn) in kept
            ]
    plans = [part.info.plan for part in parts.values() if part.info.plan]
    summary = run.summary
    return MeasuredRun(
        name=run.folder.name,
        hardware=plans[0].device.title if plans else "",
        power_mode=run.info.device_power_mode if plans else "",
        disturbed=summary.busy_machine or summary.throttled or summary.short_of_memory,
        served_models={name: _without_folder(part.info.model_name) for name, part in parts.items()},
        engine_versions={name: part.info.engine_version for name, part in parts.items()},
        records=records,
    )


def _without_folder(model: str) -> str:
    """An attached server may name its model by a path."""
    return model.rpartition("/")[2] if model.startswith("/") else model.rpartition("\\")[2]


def _times_of(record: RequestRecord) -> RequestRecord:
    """Leaves out all text, since an error may quote a path and a turn has what was said."""
    return replace(record, gaps_us=(), steps=(), moves=(), error="", reference="", transcript="")
