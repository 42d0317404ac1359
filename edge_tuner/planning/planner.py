"""Derives a plan: the class rules first, then the kind's corrections, then each engine's cores and GPU."""

import dataclasses

from msgspec.structs import replace

from edge_tuner.kinds.kind import Kind
from edge_tuner.planning.assumptions import assumptions, is_certain
from edge_tuner.planning.cores import Cpus, choose_cores, split_cores
from edge_tuner.planning.gpus import gpu_of
from edge_tuner.planning.limits import exceeded_limit, tightness
from edge_tuner.planning.overrides import overrides
from edge_tuner.planning.remedies import headroom_remedies, remedies
from edge_tuner.planning.tight import fit_plan
from edge_tuner.planning.warnings import plan_warnings
from edge_tuner.schema.plan.plan import EnginePlan, Plan, Pool, StagePlan
from edge_tuner.sizing.class_rules import ClassResult, apply_class_rules
from edge_tuner.sizing.inputs import PlanInputs, runtime_key
from edge_tuner.sizing.sizing import Fitted, Sizing


def class_result(inputs: PlanInputs) -> ClassResult:
    return apply_class_rules(
        inputs.device,
        inputs.model,
        inputs.constants,
        n_stages=len(inputs.model.stages),
        max_cpus=inputs.tuning.max_cpus,
        cpu_share_stage0=inputs.tuning.cpu_share_stage0,
    )


def make_plan(kind: Kind, inputs: PlanInputs, *, brief: bool = False) -> Plan:
    """Returns the settings of every engine. A plan that does not fit is returned too, with its remedies.

    A `brief` plan has the same settings and verdict, but no reasons, warnings or remedies, which take longer.
    """
    device = inputs.device
    tuning = inputs.tuning
    stage_count = len(inputs.model.stages)
    usual = kind.sizing_for(inputs.model)(inputs)
    base = class_result(inputs)
    attempt = fit_plan(usual, base)
    sizing = attempt.sizing
    splits = split_cores(choose_cores(device, tuning, stage_count), tuning, stage_count)
    engines = tuple(
        _engine(sizing, base, attempt.fitted, index, split, brief=brief) for index, split in enumerate(splits)
    )
    first_stage = engines[0].stages[0]
    limit = exceeded_limit(attempt, engines[0].footprint)
    assumed = tuple(assumptions(usual, attempt, engines[0]))
    return Plan(
        kind=kind.name,
        device=device,
        model=inputs.model,
        rules=tuning.rules,
        engines=engines,
        pool=_all_pools(attempt.pool, len(device.gpus) or 1),
        set_aside_bytes=sizing.set_aside_bytes * (len(device.gpus) or 1),
        shortfall_bytes=attempt.shortfall_bytes,
        limit=limit,
        tightness=tightness(usual, attempt, engines[0].footprint),
        assumptions=assumed,
        is_certain=is_certain(sizing, assumed, limit),
        runtime_basis=sizing.runtime_basis(first_stage),
        cache_basis=sizing.cache_basis(first_stage),
        learned=inputs.learned.get(runtime_key(first_stage)),
        asked_seqs=sizing.asked_users,
        block_tokens=sizing.stage_block_tokens(first_stage),
        chunking=base.chunking,
        stage_init_timeout_s=base.stage_init_timeout_s,
        init_timeout_s=_init_timeout_s(inputs, base, engines[0]),
        trust_remote_code=inputs.trust_remote_code,
        image=inputs.image,
        extra_flags=inputs.extra_flags,
        speculation_words=inputs.speculation_words,
        lacks=sizing.lacks,
        unused_cpu_flags=kind.unused_cpu_flags(device, inputs.report),
        refusals=tuple(sizing.refusals(first_stage)),
        warnings=() if brief else tuple(plan_warnings(kind, sizing, engines)),
        remedies=tuple(remedies(usual, base)) if attempt.shortfall_bytes and not brief else (),
        headroom_remedies=tuple(headroom_remedies(usual, base)) if attempt.is_tight and not brief else (),
    )


def _init_timeout_s(inputs: PlanInputs, base: ClassResult, engine: EnginePlan) -> int:
    """An engine whose stages are all eager needs no time to compile, whatever the class's constants say."""
    if not all(stage.enforce_eager for stage in engine.stages):
        return base.init_timeout_s
    eager = replace(inputs.constants, enforce_eager_stage0=True, enforce_eager_stage1=True)
    return class_result(dataclasses.replace(inputs, constants=eager)).init_timeout_s


def _all_pools(pool: Pool, count: int) -> Pool:
    return replace(
        pool,
        total_bytes=pool.total_bytes * count,
        usable_bytes=pool.usable_bytes * count,
        free_bytes=pool.free_bytes * count,
    )


def _with_weights(sizing: Sizing, stage: StagePlan, stage_index: int) -> StagePlan:
    return replace(
        stage,
        weights_bytes=sizing.weights_bytes(stage, stage_index),
        gpu_weights_bytes=sizing.gpu_weights_bytes(stage, stage_index),
    )


def _engine(
    sizing: Sizing,
    base: ClassResult,
    fitted: Fitted,
    index: int,
    stage_cpus: tuple[Cpus, ...],
    *,
    brief: bool,
) -> EnginePlan:
    device = sizing.device
    gpu = gpu_of(device, index)
    unified_bytes = device.ram_total_bytes if device.has_unified_gpu else 0
    gpu_bytes = gpu.mem_bytes if gpu else device.gpu_mem_bytes or unified_bytes
    placed = tuple(
        sizing.with_gpu_share(replace(stage, cpus=tuple(sorted(cpus))), stage_index, gpu_bytes)
        for stage_index, (stage, cpus) in enumerate(zip(fitted.stages, stage_cpus, strict=True))
    )
    stages = placed if sizing.tuning.rules == "fit" else sizing.class_stages(base, fitted)
    return EnginePlan(
        index=index,
        stages=tuple(_with_weights(sizing, stage, stage_index) for stage_index, stage in enumerate(stages)),
        footprint=sizing.footprint(stages),
        kv_tokens=sizing.kv_tokens(stages[0]),
        gpu=gpu.index if gpu else None,
        overrides=() if brief else overrides(sizing, base, fitted, placed),
    )
