"""The fixed yardstick against which a speech model with two stages is calibrated.

Such a calibration stores only a factor on these costs, so they must never change.
"""

import re
from typing import NamedTuple

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import Plan, StagePlan
from edge_tuner.schema.plan.speeds import StepCost


class _ClassSpeed(NamedTuple):
    bytes_per_s: float
    operations_per_s: float  # of the GPU, or of one core


_BY_CLASS = {
    "cuda_discrete": _ClassSpeed(250e9, 20e12),
    "jetson": _ClassSpeed(100e9, 6e12),
    "x86_cpu": _ClassSpeed(80e9, 300e9),
    "arm64_cpu": _ClassSpeed(25e9, 60e9),
    "npu_phone": _ClassSpeed(40e9, 60e9),
}
# Other makers' GPUs have no class of their own. The first pattern that is found in the name decides.
_BY_GPU_NAME = {
    r"Apple.* Ultra": _ClassSpeed(500e9, 16e12),
    r"Apple.* Max": _ClassSpeed(330e9, 9e12),
    r"Apple.* Pro": _ClassSpeed(190e9, 5e12),
    r"Apple": _ClassSpeed(85e9, 3e12),
    r"80\d0S|GFX1151|STRIX_HALO": _ClassSpeed(230e9, 18e12),
}
_OTHER_INTEGRATED = _ClassSpeed(70e9, 3e12)
_OTHER_DISCRETE = _ClassSpeed(250e9, 10e12)
_STEP_OVERHEAD_S = 0.002
_DECODER_PASSES = 4


def class_cost(plan: Plan, stage: StagePlan, index: int) -> StepCost:
    """Returns the cost of a step that reads the weights once, with two operations for each use of one."""
    weights = plan.model.stages[index]
    speed = _class_speed(plan.device)
    processors = 1 if plan.device.has_gpu else max(1, len(stage.cpus))
    parameters = weights.float_parameters + 2 * weights.fixed_bytes
    passes = _DECODER_PASSES if index else 1
    token_s = passes * 2 * parameters / (speed.operations_per_s * processors)
    return StepCost.of_line(_STEP_OVERHEAD_S + weights.loaded_bytes(stage.dtype) / speed.bytes_per_s, token_s)


def _class_speed(device: DeviceProfile) -> _ClassSpeed:
    if device.cuda or not device.has_gpu:
        return _BY_CLASS[device.hardware_class]
    for pattern, speed in _BY_GPU_NAME.items():
        if re.search(pattern, device.gpu_name, re.IGNORECASE):
            return speed
    return _OTHER_INTEGRATED if device.has_unified_gpu else _OTHER_DISCRETE
