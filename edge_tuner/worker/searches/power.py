"""Whether this machine's sensors can tell how much energy a set-up uses."""

import time
from collections.abc import Iterable

from edge_tuner.hardware.sensors import Sensors
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.sizing.pool import has_own_gpu_memory

_COUNTER_SPAN_S = 0.05  # An energy counter gives a power only from its second reading.
_NO_SENSOR = (
    "Energy cannot be tuned here, since no power sensor can be read. That takes a Jetson's power monitor, "
    "an NVIDIA GPU, or on Linux a battery that is discharging or a readable RAPL counter."
)


def require_power_sensor(plans: Iterable[Plan]) -> None:
    """Raises BadInputError unless the sensor that runs will read covers what these plans compute on."""
    sensors = Sensors()
    sensors.read()
    time.sleep(_COUNTER_SPAN_S)
    source = sensors.read().power_source
    if not source:
        raise BadInputError(_NO_SENSOR)
    if not all(_covers(source, plan) for plan in plans):
        raise BadInputError(
            f"Energy cannot be tuned here: the power sensor covers only the {source}, "
            "and an engine computes elsewhere."
        )


def _covers(source: str, plan: Plan) -> bool:
    if source == "GPU":  # Only NVIDIA's are read.
        return plan.device.has_gpu and plan.device.gpu_vendor == "nvidia"
    return source != "CPU package" or not has_own_gpu_memory(plan.device)
