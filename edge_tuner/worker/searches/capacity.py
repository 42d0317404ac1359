"""Measures on this machine how many users a set-up holds, beginning at the predicted answer."""

from datetime import datetime

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.calibrations import CalibrationStatus, read_calibration_statuses
from edge_tuner.app.tuning.capacity import current_of, predicted_curve
from edge_tuner.results.folder import claim_folder
from edge_tuner.schema.run.trials import Capacity
from edge_tuner.schema.search_messages import CapacityFound
from edge_tuner.search.capacity import measure_capacity, with_answer
from edge_tuner.storage.tunings import tunings_folder
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig


def sweep_capacity(setup: AnySetup, context: SearchContext) -> None:
    """Announces the curve whenever it grows, and lastly with its answer."""

    def announce(so_far: Capacity) -> None:
        context.announce(CapacityFound(so_far))

    setup = readiness.without_what_ifs(setup)
    rig = WorkerRig(setup, context, claim_folder("", datetime.now(), tunings_folder()))
    until_s = rig.clock() + 60 * setup.project.search.budget_min
    current = current_of(rig, setup)
    capacity = Capacity(simulated=False, task=current.task)
    if not readiness.why_not_predicted(setup):
        statuses = read_calibration_statuses(setup)
        if rig.simulated:  # Simulated engines run at the assumed speeds, whatever was calibrated.
            statuses = dict.fromkeys(statuses, CalibrationStatus())
        capacity = predicted_curve(rig, current, statuses)
        announce(capacity)
    capacity = measure_capacity(rig, current, capacity, announce, until_s)
    announce(with_answer(capacity))
