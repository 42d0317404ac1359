"""Tunes a set-up on this machine, or resumes its tuning, and stores the record here after every step."""

import time
from datetime import datetime
from statistics import fmean

from msgspec.structs import replace

from edge_tuner import __version__
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.app.tuning.tuning import StoredTuning, engine_names, last_tuning
from edge_tuner.results.folder import claim_folder
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.run.quality import SearchedFile
from edge_tuner.schema.run.trials import TuningRecord
from edge_tuner.schema.search_messages import TuningStored
from edge_tuner.search.tuner.tuner import Tuner
from edge_tuner.storage.calibrations import read_evidence
from edge_tuner.storage.files.document import SERVICES_FORMAT
from edge_tuner.storage.tunings import held_tuning, read_tuning, tunings_folder, write_tuning
from edge_tuner.worker.searches.calibration import make_calibrations
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig

_SIMULATED_START_S = 1.0


def tune(
    setup: AnySetup, context: SearchContext, model_files: tuple[SearchedFile, ...] = (), *, resume: bool
) -> None:
    """Tunes a set-up, and first calibrates it where that is needed. A resumed one gets its budget again."""
    began_s = time.monotonic()
    digest = workload_of(setup, context.located(setup.project.workload)).digest()
    folder, record = _tuning_to_resume(setup, digest) if resume else _new_tuning(setup, digest, model_files)
    with held_tuning(folder):
        if resume and read_tuning(folder, "utf-8") != record:
            raise EdgeTunerError("Another copy of Edge Tuner has just gone on with this tuning. Try again.")
        _search(readiness.without_what_ifs(setup), context, StoredTuning(folder, record), began_s)


def _search(setup: AnySetup, context: SearchContext, start: StoredTuning, began_s: float) -> None:
    folder, record = start

    def keep(updated: TuningRecord) -> None:
        write_tuning(updated, folder)
        context.announce(TuningStored(folder.name, updated))

    keep(record)
    evidence = {
        name: Evidence(speeds=read_calibration_status(service).speeds)
        for name, service in setup.services.items()
    }
    start_s = _SIMULATED_START_S
    if not readiness.is_simulated(setup):
        calibrations = make_calibrations(setup, context, tuning_started=record.started)
        evidence |= {name: read_evidence(calibration) for name, calibration in calibrations.items()}
        start_s = fmean(calibration.start_s for calibration in calibrations.values())
        error = max(calibration.error for calibration in calibrations.values())
        record = replace(record, calibration_error=error, spent_s=record.spent_s + time.monotonic() - began_s)
    until_s = began_s + 60 * setup.project.search.budget_min
    rig = WorkerRig(setup, context, folder, model_files=record.model_files)
    Tuner(rig, record, evidence, keep, start_s=start_s, until_s=until_s).tune()


def _new_tuning(setup: AnySetup, digest: str, model_files: tuple[SearchedFile, ...]) -> StoredTuning:
    started = datetime.now().astimezone()
    record = TuningRecord(
        format=SERVICES_FORMAT if setup.project.services else 1,
        version=__version__,
        started=started.isoformat(timespec="seconds"),
        engine=engine_names(setup),
        simulated=readiness.is_simulated(setup),
        project=setup.project,
        workload_digest=digest,
        model_files=model_files,
    )
    return StoredTuning(claim_folder("", started, tunings_folder()), record)


def _tuning_to_resume(setup: AnySetup, digest: str) -> StoredTuning:
    stored = last_tuning(setup)
    if not stored or stored.record.finding:
        raise BadInputError("No tuning of these settings was left unfinished, so there is none to resume.")
    if stored.record.workload_digest != digest:
        raise BadInputError("The workload's file has changed since that tuning was stopped. Begin a new one.")
    return stored
