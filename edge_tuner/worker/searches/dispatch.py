"""Leads each kind of order to its search."""

from edge_tuner.app.runs.workloads import forget_source
from edge_tuner.app.tuning.snapshots import set_up_from
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.schema.search_messages import AnySearchOrder, StartCalibration, StartTuning
from edge_tuner.worker.searches.calibration import make_calibrations
from edge_tuner.worker.searches.capacity import sweep_capacity
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.power import require_power_sensor
from edge_tuner.worker.searches.tuning import tune


def search(order: AnySearchOrder, context: SearchContext) -> None:
    """Blocks until the search ends. All that it finds is announced."""
    setup = set_up_from(order.snapshot, power_mode=Sensors().read().power_mode)
    try:
        if isinstance(order, StartCalibration):
            make_calibrations(setup, context)
        elif isinstance(order, StartTuning):
            if setup.project.search.goal == "energy":
                require_power_sensor(service.plan for service in setup.services.values())
            tune(setup, context, order.model_files, resume=order.resume)
        else:
            sweep_capacity(setup, context)
    finally:
        forget_source()  # It may be large, and the worker lives on beside the engines.
