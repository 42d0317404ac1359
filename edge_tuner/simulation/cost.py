"""How long a simulated step takes. Every figure here is assumed: nothing is calibrated to the device."""

from typing import NamedTuple

from msgspec import Struct

from edge_tuner.schema.plan import EnginePlan, Plan

_STEP_OVERHEAD_S = 0.002
_BATCH_TOKENS = 2048
_DECODER_PASSES = 4  # over its weights for each frame, since it works at rising sample rates


class _Speed(NamedTuple):
    bytes_per_s: float
    operations_per_s: float  # of the GPU, or of one core


_SPEEDS = {
    "cuda_discrete": _Speed(250e9, 20e12),
    "jetson": _Speed(100e9, 6e12),
    "x86_cpu": _Speed(80e9, 300e9),
    "arm64_cpu": _Speed(25e9, 60e9),
    "npu_phone": _Speed(40e9, 60e9),
}


class SimulatedDecoder(Struct, frozen=True, kw_only=True):
    """Turns a talker's frames into audio, a chunk at a time, beside the talker."""

    first_chunk_frames: int
    step_s: float
    frame_s: float

    def chunk_time_s(self, frames: int) -> float:
        return self.step_s + frames * self.frame_s


class SimulatedEngine(Struct, frozen=True, kw_only=True):
    model: str
    context_tokens: int
    max_running: int
    blocks: int
    block_tokens: int
    kv_tokens: int
    batch_tokens: int = _BATCH_TOKENS
    step_s: float  # to read the weights once
    token_s: float  # for each token in the step
    decoder: SimulatedDecoder | None = None  # of a speech model

    def step_time_s(self, tokens: int) -> float:
        return self.step_s + tokens * self.token_s

    def service_time_s(self, input_tokens: float, output_tokens: float) -> float:
        """The engine's time for one request, when its batch is always full."""
        return (input_tokens + output_tokens) * self.token_s + output_tokens * self.step_s / self.max_running


def _costs(plan: Plan, engine: EnginePlan, index: int) -> tuple[float, float]:
    """A stage's time to read its weights, and to compute one token.

    Engines divide the memory bandwidth, the GPU, and any core that they share.
    """
    stage, weights = engine.stages[index], plan.model.stages[index]
    speed = _SPEEDS[plan.device.hardware_class]
    if plan.device.cuda or not stage.cpus:
        compute_share = 1 / len(plan.engines)
    else:
        compute_share = sum(1 / sum(cpu in other.cpus for other in plan.engines) for cpu in stage.cpus)
    parameters = weights.float_parameters + 2 * weights.fixed_bytes  # quantized weights are mostly 4-bit
    return (
        _STEP_OVERHEAD_S + weights.loaded_bytes(stage.dtype) * len(plan.engines) / speed.bytes_per_s,
        2 * parameters / (speed.operations_per_s * compute_share),
    )


def _decoder(plan: Plan, engine: EnginePlan) -> SimulatedDecoder:
    step_s, pass_s = _costs(plan, engine, 1)
    return SimulatedDecoder(
        first_chunk_frames=plan.chunking.min_frames, step_s=step_s, frame_s=_DECODER_PASSES * pass_s
    )


def simulated_engine(plan: Plan, engine: EnginePlan) -> SimulatedEngine:
    stage, (step_s, token_s) = engine.stages[0], _costs(plan, engine, 0)
    block_bytes = plan.block_tokens * plan.model.kv_bytes_per_token(stage.kv_dtype or stage.dtype)
    return SimulatedEngine(
        model=plan.model.name,
        context_tokens=stage.max_model_len,
        max_running=stage.max_num_seqs,
        blocks=(stage.kv_cache_memory_bytes or 0) // block_bytes,
        batch_tokens=stage.max_num_batched_tokens or _BATCH_TOKENS,
        block_tokens=plan.block_tokens,
        kv_tokens=engine.kv_tokens,
        step_s=step_s,
        token_s=token_s,
        decoder=_decoder(plan, engine) if plan.model.speech else None,
    )
