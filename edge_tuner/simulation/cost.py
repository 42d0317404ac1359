"""A plan's engines as simulated ones: at calibrated speeds, or at rough ones for the device."""

from collections.abc import Sequence

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.scheduling.engine import BATCH_TOKENS, SimulatedEngine, SimulatedStage
from edge_tuner.schema.plan.plan import EnginePlan, Plan
from edge_tuner.schema.plan.speeds import CoreCost, Speeds, StepCost
from edge_tuner.schema.project.what_if import WhatIf
from edge_tuner.simulation.class_speeds import class_cost
from edge_tuner.simulation.rough.requests import rough_request_cost
from edge_tuner.simulation.rough.steps import rough_cost, stage_processors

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
    stage = engine.stages[index]
    if speeds.by_cores:
        cost = cost_at_cores(speeds.by_cores, max(1, len(stage.cpus)))
    elif work := KINDS[plan.kind].request_work(plan):
        processor, _ = stage_processors(plan, engine, index)
        cost = rough_request_cost(work, processor, is_gpu=plan.device.has_gpu)
    elif speeds.scales_class_costs:
        cost = class_cost(plan, stage, index).scaled(speeds.speech_factor)
    else:
        cost = rough_cost(plan, engine, index).scaled(speeds.speech_factor)
    return SimulatedStage(cost=cost, cpus=() if plan.device.has_gpu else stage.cpus)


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
