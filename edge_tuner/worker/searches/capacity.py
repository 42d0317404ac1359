"""Measures on this machine how many users a set-up holds, beginning at the predicted answer."""

from collections.abc import Callable
from datetime import datetime

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.calibrations import read_calibration_statuses
from edge_tuner.app.tuning.capacity import current_of, predicted_curve
from edge_tuner.results.folder import claim_folder
from edge_tuner.schema.run.trials import Capacity
from edge_tuner.schema.search_messages import CapacityFound
from edge_tuner.search.capacity import measure_capacity, with_answer
from edge_tuner.storage.tunings import held_tuning, tunings_folder, write_capacity
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig


def sweep_capacity(setup: AnySetup, context: SearchContext) -> None:
    """Announces the curve whenever it grows. It is stored too, since no client may be there at the end."""
    folder = claim_folder("", datetime.now(), tunings_folder())

    def keep(so_far: Capacity) -> None:
        write_capacity(with_answer(so_far), folder)
        context.announce(CapacityFound(so_far))

    setup = readiness.without_what_ifs(setup)
    with held_tuning(folder):
        _sweep(setup, WorkerRig(setup, context, folder), keep)


def _sweep(setup: AnySetup, rig: WorkerRig, keep: Callable[[Capacity], object]) -> None:
    until_s = rig.clock() + 60 * setup.project.search.budget_min
    current = current_of(rig, setup)
    capacity = Capacity(simulated=False, task=current.task)
    if not readiness.why_not_predicted(setup):
        capacity = predicted_curve(rig, current, read_calibration_statuses(setup))
        keep(capacity)
    capacity = measure_capacity(rig, current, capacity, keep, until_s)
    keep(with_answer(capacity))
