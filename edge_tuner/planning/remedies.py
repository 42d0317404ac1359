"""Changes that would make a plan fit. Each is tried before it is offered."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from edge_tuner.planning.class_rules import ClassResult
from edge_tuner.planning.dtypes import lacks_bfloat16, refuses_float16
from edge_tuner.planning.fit_rules import fit
from edge_tuner.planning.inputs import PlanInputs
from edge_tuner.planning.ruled import largest
from edge_tuner.schema.plan import Remedy
from edge_tuner.schema.project import CONSTANTS
from edge_tuner.schema.units import GIB, count_of

_HEADROOM_STEP = GIB // 4


def remedies(inputs: PlanInputs, base: ClassResult) -> Iterator[Remedy]:
    """None of these keys changes what the fit rules take from `base`."""

    def fits(key: str, value: object) -> bool:
        section = "constants" if key in CONSTANTS else "tuning"
        changed = dataclasses.replace(inputs, **{section: replace(getattr(inputs, section), **{key: value})})
        return not fit(changed, base).shortfall_bytes

    tuning, constants = inputs.tuning, inputs.constants
    if tuning.rules == "class":
        if fits("rules", "fit"):
            yield Remedy("Use the fitted values", "rules", "fit")
        return
    if engines := largest(
        len(inputs.device.gpus) or 1, tuning.engines - 1, lambda count: fits("engines", count)
    ):
        yield Remedy(f"Use {count_of(engines, 'engine')}", "engines", engines)
    if tuning.pin_max_num_seqs and fits("pin_max_num_seqs", False):
        yield Remedy("Allow fewer users", "pin_max_num_seqs", False)
    block = inputs.kind.block_tokens(inputs.device)
    most_blocks = constants.max_model_len_stage0 // block
    if blocks := largest(1, most_blocks, lambda count: fits("max_model_len_stage0", count * block)):
        yield Remedy(f"Shorten to {blocks * block:,} tokens", "max_model_len_stage0", blocks * block)
    most_steps = constants.headroom_bytes // _HEADROOM_STEP
    steps = largest(0, most_steps, lambda count: fits("headroom_bytes", count * _HEADROOM_STEP))
    if steps is not None:
        yield Remedy(
            f"Keep {steps * _HEADROOM_STEP / GIB:g} GiB headroom", "headroom_bytes", steps * _HEADROOM_STEP
        )
    half = "float16" if lacks_bfloat16(inputs) else "bfloat16"
    if (
        tuning.dtype == "float32"
        and not (half == "float16" and refuses_float16(inputs))
        and fits("dtype", half)
    ):
        yield Remedy(f"Use {half}", "dtype", half)
    if inputs.kind.layered and tuning.gpu_layers > 0 and fits("gpu_layers", -1):
        yield Remedy("Fewer layers on the GPU", "gpu_layers", -1)
    smaller = (name for name in inputs.kind.kv_dtypes(inputs.device, inputs.model) if fits("kv_dtype", name))
    if name := next(smaller, None):
        yield Remedy(f"Keep the KV cache in {name}", "kv_dtype", name)
