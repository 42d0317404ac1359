"""The predicted part of a capacity sweep, which needs no machine."""

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.orders import service_orders
from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.arranger import SetupArranger
from edge_tuner.app.tuning.calibrations import CalibrationStatus, read_calibration_statuses, weakest_of
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.run.trials import Capacity
from edge_tuner.search.capacity import predicted_capacity, with_answer, with_range
from edge_tuner.search.rig import Arrangement, Arranger, StopFlag


def predict_capacity(setup: AnySetup, stop: StopFlag) -> Capacity:
    """Returns how many users a set-up is predicted to hold."""
    if reason := readiness.why_not_swept(setup) or readiness.why_not_predicted(setup):
        raise BadInputError(reason)
    if not readiness.fits(setup):
        service_orders(setup)  # raises, and says by how much it does not fit
    arranger = SetupArranger(setup, stop)
    return with_answer(
        predicted_curve(arranger, current_of(arranger, setup), read_calibration_statuses(setup))
    )


def current_of(arranger: Arranger, setup: AnySetup) -> Arrangement:
    """Returns the set-up's own arrangement, or raises why its engines would refuse it."""
    if current := arranger.arrange({}):
        return current
    raise EdgeTunerError(
        " ".join(text for service in setup.services.values() for text in service.plan.refusals)
    )


def predicted_curve(
    arranger: Arranger, current: Arrangement, statuses: dict[str, CalibrationStatus]
) -> Capacity:
    speeds = {name: status.speeds for name, status in statuses.items()}
    capacity = replace(predicted_capacity(arranger, current, speeds), basis=weakest_of(statuses).basis)
    ends = {name: status.ends(current.plans[name]) for name, status in statuses.items()}
    fast = {name: both.fast for name, both in ends.items()}
    slow = {name: both.slow for name, both in ends.items()}
    return with_range(capacity, arranger, current, (fast, slow))
