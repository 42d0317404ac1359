"""A plan's engines as simulated ones: at calibrated speeds, or at speeds assumed for the device."""

from collections.abc import Sequence

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.scheduling.engine import BATCH_TOKENS, SimulatedEngine, SimulatedStage
from edge_tuner.scheduling.in_turn import RequestWork
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import EnginePlan, Plan
from edge_tuner.schema.plan.speeds import KNOTS, CoreCost, Speeds, StepCost
from edge_tuner.schema.project.what_if import WhatIf
from edge_tuner.simulation.assumed_speeds import assumed_speed, times_as_long
from edge_tuner.simulation.weight_reads import active_share, weight_reads

_STEP_OVERHEAD_S = 0.002
_DECODER_PASSES = 4  # over its weights for each frame, since it works at rising sample rates
_RAM_BYTES_PER_S = 60e9  # beside a GPU
_UPLOAD_BYTES_PER_S = 12e9
_UPLOAD_FROM_TOKENS = 32  # a larger step copies what is in RAM to the GPU, and computes there
_GPU_CONTENTION = 1.0  # processes take turns
_MEMORY_CONTENTION = 0.5  # about half of a step is spent reading weights


def simulated_engines(
    plan: Plan, what_if: WhatIf | None = None, speeds: Speeds | None = None
) -> list[SimulatedEngine]:
    """Returns a description of each of a plan's engines, as its kind completes it."""
    return [
        _simulated_engine(plan, engine, what_if or WhatIf(), speeds or Speeds()) for engine in plan.engines
    ]


def _simulated_engine(plan: Plan, engine: EnginePlan, what_if: WhatIf, speeds: Speeds) -> SimulatedEngine:
    stage = engine.stages[0]
    blocks, prompt_cache_tokens = _cache_sizes(plan, engine)
    assumed_contention = _GPU_CONTENTION if plan.device.has_gpu else _MEMORY_CONTENTION
    described = SimulatedEngine(
        kind=plan.kind,
        model=plan.model.name,
        task=plan.model.task,
        context_tokens=stage.max_model_len,
        max_running=stage.max_num_seqs,
        blocks=blocks,
        batch_tokens=stage.max_num_batched_tokens or BATCH_TOKENS,
        block_tokens=plan.block_tokens,
        kv_tokens=engine.kv_tokens,
        prompt_cache_tokens=prompt_cache_tokens,
        engine_settings=stage.engine_settings,
        stages=tuple(_simulated_stage(plan, engine, index, speeds) for index in range(len(engine.stages))),
        gpu=engine.gpu,
        contention=assumed_contention if speeds.contention is None else speeds.contention,
        what_if=what_if,
    )
    return KINDS[plan.kind].simulated(plan, described)


def _cache_sizes(plan: Plan, engine: EnginePlan) -> tuple[int, int]:
    """Returns the blocks of an engine's KV cache and the tokens of its prompt cache, if it has them.

    A prompt is kept with its windows, its state and its checkpoints, so a token's share of those counts.
    """
    stage = engine.stages[0]
    if not stage.kv_cache_memory_bytes:
        return engine.kv_tokens // plan.block_tokens, 0
    token_bytes = plan.model.kv_bytes_per_token(stage.kv_dtype or stage.dtype)
    blocks = stage.kv_cache_memory_bytes // (plan.block_tokens * token_bytes)
    all_slots_bytes = stage.kv_cache_memory_bytes + stage.checkpoint_bytes
    return blocks, stage.prompt_cache_bytes * engine.kv_tokens // all_slots_bytes


def _simulated_stage(plan: Plan, engine: EnginePlan, index: int, speeds: Speeds) -> SimulatedStage:
    cpus = engine.stages[index].cpus
    cores = max(1, len(cpus))
    if speeds.by_cores:
        cost = cost_at_cores(speeds.by_cores, cores)
    elif work := KINDS[plan.kind].request_work(plan):
        cost = _assumed_request_cost(work, plan.device, cores)
    else:
        processors = 1 if plan.device.has_gpu else cores
        cost = _assumed_cost(plan, engine, index, processors).scaled(speeds.speech_factor)
    return SimulatedStage(cost=cost, cpus=() if plan.device.has_gpu else cpus)


def _assumed_request_cost(work: RequestWork, device: DeviceProfile, cores: int) -> StepCost:
    return StepCost.of_line(work.fixed_s, work.per_output_s).scaled(times_as_long(device, cores))


def _assumed_cost(plan: Plan, engine: EnginePlan, index: int, processors: int) -> StepCost:
    """Returns the cost of a step that reads the weights it needs once, with two operations for each use."""
    weights = plan.model.stages[index]
    stage = engine.stages[index]
    speed = assumed_speed(plan.device)
    parameters = weights.float_parameters + 2 * weights.fixed_bytes  # quantized weights are mostly 4-bit
    passes = active_share(plan.model, stage) if index == 0 else _DECODER_PASSES
    token_s = passes * 2 * parameters / (speed.operations_per_s * processors)

    def read_s(tokens: int) -> float:
        if index > 0:
            return weights.loaded_bytes(stage.dtype) / speed.bytes_per_s
        reads = weight_reads(plan, stage, tokens)
        ram_bytes_per_s = _RAM_BYTES_PER_S if tokens < _UPLOAD_FROM_TOKENS else _UPLOAD_BYTES_PER_S
        return reads.pool_bytes / speed.bytes_per_s + reads.beside_gpu_bytes / ram_bytes_per_s

    return StepCost(step_s=tuple(_STEP_OVERHEAD_S + read_s(tokens) + tokens * token_s for tokens in KNOTS))


def cost_at_cores(measured: Sequence[CoreCost], cores: int) -> StepCost:
    """Returns the cost on this many cores, by Amdahl's law through the two nearest measured counts."""
    near, *others = sorted(measured, key=lambda point: abs(point.cores - cores))
    far = next((point for point in others if point.cores != near.cores), None)
    if near.cores == cores or not far:
        return near.cost
    along = (1 / cores - 1 / near.cores) / (1 / far.cores - 1 / near.cores)
    least, most = sorted((1, near.cores / cores))  # noise must not make cores harmful, or superlinear

    def interpolate(near_s: float, far_s: float) -> float:
        return min(near_s * most, max(near_s * least, near_s + (far_s - near_s) * along))

    return replace(
        near.cost,
        step_s=tuple(map(interpolate, near.cost.step_s, far.cost.step_s)),
        prefill_pair_s=interpolate(near.cost.prefill_pair_s, far.cost.prefill_pair_s),
        decode_pair_s=interpolate(near.cost.decode_pair_s, far.cost.decode_pair_s),
        sequence_s=interpolate(near.cost.sequence_s, far.cost.sequence_s),
    )
