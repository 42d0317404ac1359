"""How many users a set-up holds within its targets: a predicted curve, and real runs around its knee."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import WITHIN_TARGETS
from edge_tuner.schema.run.trials import Capacity, CapacityPoint
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.schema.units import count_of
from edge_tuner.search.cooling import Cooling
from edge_tuner.search.goals import figures_of, holds
from edge_tuner.search.prediction.figures import predict_figures
from edge_tuner.search.rig import Arrangement, Arranger, Rig, SpeedsByService

USER_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_MOST_USERS = USER_COUNTS[-1]
_BASIS_LABELS = {
    "rough": "Predicted roughly, with no calibration",
    "stale": "Predicted from a stale calibration",
}
_POINTS_PAST_THE_KNEE = 3
_FEWEST_REQUESTS = 20
_REQUESTS_PER_USER = 4


def with_users(load: Load, users: int) -> Load:
    """Returns the load with which a sweep tries this many users."""
    turns = 1 if load.source else load.turns
    count = max(_FEWEST_REQUESTS, _REQUESTS_PER_USER * users, 2 * users * turns)
    return replace(
        load, mode="concurrency", concurrency=users, requests=count, max_requests=count, duration_s=0.0
    )


def _can_try(rig: Arranger, load: Load, users: int) -> bool:
    """Returns whether the count is within the sweep, and the workload has a conversation for every user."""
    return users <= _MOST_USERS and rig.workload(with_users(load, users)).conversations() >= users


def _most_held(points: tuple[CapacityPoint, ...]) -> int:
    """Returns the largest count of users below the first that misses the targets, or 0 if there is none."""
    missed = min((point.users for point in points if not holds(point.figures)), default=_MOST_USERS + 1)
    return max((point.users for point in points if point.users < missed), default=0)


def _first_above(points: tuple[CapacityPoint, ...], users: int) -> CapacityPoint | None:
    return next((point for point in points if point.users > users), None)


def predicted_capacity(rig: Arranger, current: Arrangement, speeds: SpeedsByService) -> Capacity:
    """Returns the predicted curve, from one user to a few points past the first that misses the targets."""
    points = _predicted_points(rig, current, speeds, _POINTS_PAST_THE_KNEE)
    return Capacity(simulated=True, task=current.task, predicted=points)


def with_range(
    capacity: Capacity, rig: Arranger, current: Arrangement, ends: Iterable[SpeedsByService]
) -> Capacity:
    """Returns a predicted capacity with the fewest and the most users that it holds at these speeds."""
    curves = (capacity.predicted, *(_predicted_points(rig, current, speeds, 1) for speeds in ends))
    held = list(map(_most_held, curves))
    return replace(capacity, users_range=(min(held), max(held)))


def _predicted_points(
    rig: Arranger, current: Arrangement, speeds: SpeedsByService, most_misses: int
) -> tuple[CapacityPoint, ...]:
    load = current.project.workload
    points: list[CapacityPoint] = []
    for users in USER_COUNTS:
        missed = [point for point in points if not holds(point.figures)]
        if len(missed) == most_misses or not _can_try(rig, load, users):
            break
        figures = predict_figures(rig, current.with_load(with_users(load, users)), speeds)
        points.append(CapacityPoint(users=users, figures=figures))
    return tuple(points)


def measure_capacity(
    rig: Rig, current: Arrangement, capacity: Capacity, keep: Callable[[Capacity], object], until_s: float
) -> Capacity:
    """Returns the capacity with measured points added. `keep` gets it after every point.

    The first run is at the predicted answer. Later ones move by growing strides until one count holds
    and another misses, and then halve the gap between the two.
    """
    capacity = replace(capacity, simulated=rig.simulated)
    cooling = Cooling(rig)
    users = max(1, _most_held(capacity.predicted))
    stride = 1
    while True:
        cooling.wait(until_s - rig.clock())
        points = (*capacity.measured, _measure_point(rig, current, users))
        capacity = replace(capacity, measured=tuple(sorted(points, key=lambda point: point.users)))
        keep(capacity)
        least_stride = 2 * stride if len(points) > 1 else 1
        stride = max(least_stride, users // 4)
        held = _most_held(capacity.measured)
        users = _next_users(held, _first_above(capacity.measured, held), stride)
        if users <= held or rig.clock() > until_s or not _can_try(rig, current.project.workload, users):
            return capacity


def _measure_point(rig: Rig, current: Arrangement, users: int) -> CapacityPoint:
    rig.tell(SearchStatus(f"Trying {count_of(users, 'user')}"))
    measured = rig.measure(current.with_load(with_users(current.project.workload, users)))
    if not measured.summary:
        raise EdgeTunerError(measured.error)
    figures = figures_of(measured.summary, current, real=not rig.simulated)
    return CapacityPoint(users=users, figures=figures)


def _next_users(held: int, missed: CapacityPoint | None, stride: int) -> int:
    if missed is None:
        return held + stride
    if held:
        return (held + missed.users) // 2
    return max(missed.users // 2, missed.users - stride)


def with_answer(capacity: Capacity) -> Capacity:
    """Returns the capacity with its answer filled in, from the measured points if it has any."""
    points = capacity.measured or capacity.predicted
    held = _most_held(points)
    missed = _first_above(points, held)
    rule = f"{WITHIN_TARGETS:.0%} of requests within the targets"
    if not missed:
        text = f"at least {count_of(held, 'user')} at once, with {rule}. No more were tried."
    elif not held:
        least = "even one user" if missed.users == 1 else f"{missed.users} users, the fewest that were tried"
        text = f"it does not hold {least}: {missed.figures.attainment:.0%} of requests met the targets."
    else:
        beyond = f"With {missed.users} users, {missed.figures.attainment:.0%} are."
        text = f"it holds {count_of(held, 'user')} at once, with {rule}. {beyond}"
    return replace(capacity, users=held, text=f"{_basis_label(capacity)}: {text}{_range_remark(capacity)}")


def _range_remark(capacity: Capacity) -> str:
    if capacity.measured or not capacity.users_range:
        return ""
    fewest, most = capacity.users_range
    ends = "from the slow to the fast end of what the device may do"
    if fewest == most:
        return f" That is so {ends}."
    return f" The range is {fewest} to {count_of(most, 'user')}, {ends}."


def _basis_label(capacity: Capacity) -> str:
    if not capacity.measured:
        return _BASIS_LABELS.get(capacity.basis, "Predicted")
    return "Simulated" if capacity.simulated else "Measured"
