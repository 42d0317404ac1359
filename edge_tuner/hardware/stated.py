"""Peak figures that the user states for this machine, whose profile is probed and cannot be edited."""

import os
from contextlib import suppress

from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import DeviceProfile

RAM_VARIABLE = "EDGE_TUNER_RAM_GB_S"
CORE_VARIABLE = "EDGE_TUNER_CORE_GFLOPS"
_MOST = 10**6


def with_stated_figures(device: DeviceProfile) -> DeviceProfile:
    return replace(device, ram_bandwidth_gb_s=_stated(RAM_VARIABLE), core_gflops=_stated(CORE_VARIABLE))


def _stated(variable: str) -> float:
    text = os.environ.get(variable) or "0"
    with suppress(ValueError):
        if 0 <= float(text) <= _MOST:
            return float(text)
    raise BadInputError(f"{variable} must be a number, such as 89.6, not {text!r}.")
