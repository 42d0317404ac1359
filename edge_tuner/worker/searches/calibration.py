"""Calibrates the services of a set-up on this machine, and stores each calibration here."""

import shutil
from datetime import datetime

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup, set_up
from edge_tuner.app.tuning.calibrations import calibratable_services, read_calibration_status
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.search_messages import Calibrated, SearchEvent, SearchStatus
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.search.calibration.calibration import calibrate
from edge_tuner.storage.calibrations import (
    keep_with_evidence,
    probes_folder,
)
from edge_tuner.storage.files.locks import locked
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig

_LOAD_SAMPLE_S = 1


def make_calibration(setup: Setup, context: SearchContext) -> Calibration:
    """Measures, stores and returns a calibration. The set-up's engine must have been checked."""
    refusal = "Another copy of Edge Tuner is calibrating. Let it end first."
    with locked(probes_folder().with_name(".probes.lock"), refusal):
        calibration, evidence = _measured_calibration(setup, context)
    keep_with_evidence(calibration, replace(evidence, made=calibration.made))
    return calibration


def make_calibrations(
    setup: AnySetup, context: SearchContext, *, tuning_started: str = ""
) -> dict[str, Calibration]:
    """Calibrates each service in turn, with the device to itself. It skips any that it cannot measure.

    A tuning gives the time at which it began, and keeps the calibrations that it can use.
    """
    calibrations = {}
    for name, service in calibratable_services(setup).items():
        kept = read_calibration_status(service).for_tuning(tuning_started) if tuning_started else None
        alone = set_up(service.project, service.host, service.resolved)
        calibrations[name] = kept or make_calibration(alone, _about_service(name, context))
        context.announce(Calibrated(dict(calibrations)))
    return calibrations


def _about_service(name: str, context: SearchContext) -> SearchContext:
    def announce(event: SearchEvent) -> None:
        if isinstance(event, SearchStatus):
            event = SearchStatus(with_service_name(name, event.text), event.left_s)
        context.announce(event)

    return context._replace(announce=announce)


def _measured_calibration(setup: Setup, context: SearchContext) -> tuple[Calibration, Evidence]:
    shutil.rmtree(probes_folder(), ignore_errors=True)
    rig = WorkerRig(setup, context, probes_folder(), calibrating=True)
    began_s = rig.clock()
    rig.sensors()  # a load is an average since the reading before
    rig.pause(_LOAD_SAMPLE_S)
    load_before = rig.sensors().cpu_load
    fitted = calibrate(rig)
    other_load = load_before if fitted.other_load is None else fitted.other_load
    calibration = Calibration(
        made=datetime.now().astimezone().isoformat(timespec="seconds"),
        engine=setup.engine_name,
        engine_version=setup.inputs.report.version,
        model=setup.plan.model.name,
        task=setup.task,
        model_bytes=setup.plan.model.file_bytes,
        power_mode=rig.sensors().power_mode,
        other_load=None if other_load is None else round(other_load, 2),
        settings=fitted.evidence.settings or {},
        error=round(fitted.error, 4),
        probes=fitted.probes,
        start_s=round(fitted.start_s, 1),
        took_s=round(rig.clock() - began_s, 1),
        speeds=fitted.speeds,
        device=setup.plan.device,
    )
    return calibration, fitted.evidence
