"""Improves this machine's stored calibrations with each real run."""

from pathlib import Path

from msgspec.structs import replace

from edge_tuner.results.stored import traffic_of
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.worker_messages import ServiceOrder, StartRun
from edge_tuner.storage.calibrations import (
    hardware_of,
    keep_with_evidence,
    probes_folder,
    read_evidence,
    stored_calibrations,
)
from edge_tuner.storage.migrations import upgraded_cost_settings


def recalibrate_from(order: StartRun, run: RunInfo, folder: Path) -> bool:
    """Refits and stores the calibration of each of a run's services. Returns False if none has changed."""
    is_real = all(session.running is Running.STARTED for session in order.sessions)
    if not is_real or run.error or folder.parent.resolve() == probes_folder().resolve():
        return False
    stored = stored_calibrations()
    calibrations = {
        service.name: calibration
        for service in order.services
        for calibration in stored
        if _holds_for(calibration, service, run.power_mode)
    }
    if not calibrations:
        return False
    # A worker with nothing calibrated does without the simulator.
    from edge_tuner.search.calibration.refitting import with_run
    from edge_tuner.search.calibration.timings import ServicePart

    traffic = traffic_of(run, folder)
    parts = {}
    earlier: dict[str, Evidence] = {}
    for service in order.services:
        plan = service.session.plan
        templated = service.project.workload.api != "completions"
        parts[service.name] = ServicePart(plan, traffic.records[service.name], templated, service.workload)
        if calibration := calibrations.get(service.name):
            settings = dict(upgraded_cost_settings(calibration.settings, plan.model))
            earlier[service.name] = replace(read_evidence(calibration), settings=settings)
    improved = with_run(earlier, parts, run.summary, traffic.until_s)
    changed = {name: evidence for name, evidence in improved.items() if evidence is not earlier[name]}
    for name, evidence in changed.items():
        keep_with_evidence(replace(calibrations[name], speeds=evidence.speeds, runs=evidence.runs), evidence)
    return bool(changed)


def _holds_for(calibration: Calibration, service: ServiceOrder, power_mode: str | None) -> bool:
    plan = service.session.plan
    return (
        (calibration.engine, calibration.engine_version) == (plan.kind, service.session.engine_version)
        and (calibration.model, calibration.model_bytes) == (plan.model.name, plan.model.file_bytes)
        and (hardware_of(calibration.device), calibration.power_mode)
        == (hardware_of(plan.device), power_mode)
    )
