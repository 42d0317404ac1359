"""Corrections to the class rules for what engines really do. Each gives its value and its reason."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from edge_tuner.planning.class_rules import ClassResult, has_small_gpu
from edge_tuner.planning.inputs import PlanInputs
from edge_tuner.planning.memory import footprint, kv_bytes_for, shortfall_bytes
from edge_tuner.schema.plan import StagePlan
from edge_tuner.schema.project import AUTO
from edge_tuner.schema.units import count_of

T = TypeVar("T")

_FROM_TABLE = "From the class table."
_NO_FLOAT16 = ("gemma2", "gemma3", "glm4")
_ONLY_BFLOAT16 = ("qwen3_tts",)


class Ruled(Struct, Generic[T], frozen=True):
    value: T
    why: str


class Fitted(NamedTuple):
    """One engine's stages, before they are given cores."""

    stages: tuple[StagePlan, ...]
    shortfall_bytes: int
    dtype: Ruled[str]
    length: Ruled[int]
    sequences: Ruled[int]


def lacks_bfloat16(inputs: PlanInputs) -> bool:
    device = inputs.device
    return device.cuda and not (
        device.gpu_capability >= (8, 0) if device.gpu_capability else device.supports_bf16
    )


def needs_bfloat16(inputs: PlanInputs) -> bool:
    return inputs.model.model_type.startswith(_ONLY_BFLOAT16)


def refuses_float16(inputs: PlanInputs) -> bool:
    return inputs.model.model_type.startswith(_NO_FLOAT16)


def dtypes_to_try(inputs: PlanInputs) -> list[Ruled[str]]:
    if inputs.tuning.dtype != AUTO:
        return [Ruled(inputs.tuning.dtype, "Your choice.")]
    if needs_bfloat16(inputs):
        return [Ruled("bfloat16", "This talker works only in bfloat16.")]
    if lacks_bfloat16(inputs) and refuses_float16(inputs):
        return [Ruled("float32", "This GPU has no bfloat16, and vLLM refuses this model in float16.")]
    if lacks_bfloat16(inputs):
        return [Ruled("float16", "bfloat16 needs a GPU of capability 8.0.")]
    if inputs.device.cuda or inputs.device.supports_bf16:
        return [Ruled("bfloat16", "The device computes in bfloat16.")]
    return [
        Ruled("float32", "This CPU has no bfloat16 instructions."),
        Ruled("bfloat16", "float32 does not fit. bfloat16 takes half, but is slower on this CPU."),
    ]


def clamp_length(inputs: PlanInputs) -> Ruled[int]:
    asked, positions = inputs.constants.max_model_len_stage0, inputs.model.max_positions
    if 0 < positions < asked:
        return Ruled(positions, f"The model has only {positions:,} positions.")
    return Ruled(asked, _FROM_TABLE)


def why_eager(inputs: PlanInputs, asked: bool) -> str:
    forced = not asked and has_small_gpu(inputs.device, inputs.constants)
    return "The GPU's memory is below the small-VRAM limit." if forced else _FROM_TABLE


def graph_sizes(base: StagePlan, sequences: int) -> tuple[int, ...]:
    """A batch is never larger than the sequence count, so a larger graph would only take memory."""
    return tuple(sorted({1, min(2, sequences), sequences})) if base.cudagraph_capture_sizes else ()


def gpu_fraction(inputs: PlanInputs, index: int, stage: StagePlan) -> float | None:
    """Left out, it is 0.92, and vLLM demands that share free even when KV bytes are given."""
    total = inputs.device.gpu_mem_bytes or inputs.device.ram_total_bytes
    if not (inputs.device.cuda and total):
        return None
    runtime = inputs.kind.runtime(inputs.device, eager=stage.enforce_eager)
    weights = inputs.model.stages[index].loaded_bytes(stage.dtype)
    own = weights + (stage.kv_cache_memory_bytes or 0) + runtime.gpu_bytes - runtime.gpu_context_bytes
    return min(1.0, math.ceil(100 * own / total) / 100)


def size_stages(
    inputs: PlanInputs, base: ClassResult, dtype: str, sequences: int, length: int
) -> tuple[StagePlan, ...]:
    """The model's own stages, with KV sized to need. A speech decoder has no cache."""
    first, second = base.stages
    stages = (
        replace(
            first,
            max_model_len=length,
            kv_cache_memory_bytes=kv_bytes_for(inputs, dtype, sequences, length),
            cudagraph_capture_sizes=graph_sizes(first, sequences),
        ),
        replace(second, kv_cache_memory_bytes=None, max_num_batched_tokens=second.max_model_len),
    )
    sized = [
        replace(stage, dtype=dtype, max_num_seqs=sequences) for stage in stages[: len(inputs.model.stages)]
    ]
    return tuple(
        replace(stage, gpu_memory_utilization=gpu_fraction(inputs, index, stage))
        for index, stage in enumerate(sized)
    )


def fit(inputs: PlanInputs, base: ClassResult) -> Fitted:
    """Tries fewer sequences, and then a smaller dtype, never changing what the user has pinned."""
    length = clamp_length(inputs)
    asked = inputs.constants.max_num_seqs
    fewest = asked if inputs.tuning.pin_max_num_seqs else 1
    kv_share = inputs.constants.kv_fraction_stage0 if inputs.model.speech else 1

    def missing(dtype: str, sequences: int) -> int:
        stages = size_stages(inputs, base, dtype, sequences, length.value)
        return shortfall_bytes(inputs, footprint(inputs, stages), kv_share=kv_share)

    candidates = dtypes_to_try(inputs)
    dtype = next((each for each in candidates if not missing(each.value, fewest)), candidates[-1])
    count = largest(fewest, asked, lambda sequences: not missing(dtype.value, sequences)) or fewest
    shortfall = missing(dtype.value, count)
    if count == asked:
        why = _FROM_TABLE
    else:
        why = f"Memory holds {'none' if shortfall else count} of the {count_of(asked, 'user')} asked for."
    return Fitted(
        size_stages(inputs, base, dtype.value, count, length.value),
        shortfall,
        dtype,
        length,
        Ruled(count, why),
    )


def largest(low: int, high: int, holds: Callable[[int], bool]) -> int | None:
    """The largest number in the range for which a condition holds that fails for all above it."""
    found = low + bisect_left(range(low, high + 1), True, key=lambda number: not holds(number)) - 1
    return found if found >= low else None
