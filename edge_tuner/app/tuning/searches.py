"""Orders a calibration, a tuning or a capacity sweep of the worker, and keeps up with what it finds."""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.models.quality.floor import files_to_search
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.orders import service_orders
from edge_tuner.app.runs.workloads import read_source
from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.calibrations import calibratable_services
from edge_tuner.app.tuning.mirror import tuning_folder
from edge_tuner.app.tuning.snapshots import snapshot_of
from edge_tuner.app.tuning.tuning import StoredTuning
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.sender import send_path
from edge_tuner.schema.child_messages import Failure, OnProgress
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.run.quality import QualityResult
from edge_tuner.schema.run.trials import Capacity
from edge_tuner.schema.search_messages import (
    AnySearchOrder,
    Calibrated,
    QualityMeasured,
    SearchEvent,
    SearchStatus,
    StartCalibration,
    StartSweep,
    StartTuning,
    TuningStored,
)
from edge_tuner.schema.worker_messages import JobEnded
from edge_tuner.storage.files.text import encoding_of
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.recordings.folder import holds_recordings

PREPARING = SearchStatus("Preparing")


def calibration_order(setup: AnySetup) -> StartCalibration:
    """Like the next two, it raises for what cannot be searched. The engines must have been asked."""
    calibratable_services(setup)
    return StartCalibration(project=setup.project, snapshot=snapshot_of(setup))


def tuning_order(setup: AnySetup, *, resume: bool = False) -> StartTuning:
    if reason := readiness.why_not_tuned(setup):
        raise BadInputError(reason)
    readiness.check_held_names(setup)
    service_orders(setup)  # raises if it does not fit or cannot start
    return StartTuning(
        project=setup.project, snapshot=snapshot_of(setup), resume=resume, model_files=files_to_search(setup)
    )


def sweep_order(setup: AnySetup) -> StartSweep:
    if reason := readiness.why_not_swept(setup):
        raise BadInputError(reason)
    service_orders(setup)
    return StartSweep(project=setup.project, snapshot=snapshot_of(setup))


def with_files_sent(
    order: AnySearchOrder, setup: AnySetup, *, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> AnySearchOrder:
    """Puts the files that a search reads on its machine, since it makes many loads from them there."""
    machine = setup.host.machine
    if machine.is_local:
        return order
    files = {
        name: send_path(machine, Path(name), on_progress=on_progress, cancelled=cancelled)
        for name in _files_read(order, setup)
    }
    load = setup.project.workload
    is_detected = load.source in files and not (load.encoding or holds_recordings(Path(load.source)))
    encoding = encoding_of(Path(load.source)) if is_detected else ""
    return replace(order, files=files, workload_encoding=encoding)


def _files_read(order: AnySearchOrder, setup: AnySetup) -> Iterable[str]:
    services = setup.services.values()
    projects = [service.project for service in services if TASKS[service.task].replies_with_audio]
    names = [project.speech.ref_audio for project in projects if project.speech.clones]
    # A calibration makes its own requests, except for a transcriber.
    hears = any(TASKS[service.task].takes_audio for service in services)
    if hears or not isinstance(order, StartCalibration):
        read_source(setup.project.workload)  # A mistake in it is then told under the user's own path.
        names.append(setup.project.workload.source)
    return dict.fromkeys(filter(None, names))


class SearchProgress:
    """What a search has found so far. The run controller makes one for each that it starts or follows."""

    def __init__(self, job: OpenJob, machine: Machine) -> None:
        self.kind = job.kind
        self.project = job.project
        self.machine = machine
        self.status = PREPARING
        self.calibrations: dict[str, Calibration] = {}  # by service
        self.tuning: StoredTuning | None = None
        self.capacity: Capacity | None = None
        self.quality: dict[str, QualityResult] = {}  # by model
        self.ended: JobEnded | None = None

    @property
    def stopped(self) -> bool:
        return bool(self.ended and self.ended.stopped)

    @property
    def error(self) -> EdgeTunerError | None:
        if not (self.ended and self.ended.error):
            return None
        return Failure(self.ended.error, self.ended.exit_status).as_error()

    def take(self, event: SearchEvent) -> None:
        if isinstance(event, SearchStatus):
            self.status = event
        elif isinstance(event, Calibrated):
            self.calibrations = event.calibrations
        elif isinstance(event, TuningStored):
            self.tuning = StoredTuning(tuning_folder(self.machine.address, event.name), event.record)
        elif isinstance(event, QualityMeasured):
            self.quality = event.results
        else:
            self.capacity = event.capacity
