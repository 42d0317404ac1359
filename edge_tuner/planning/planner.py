"""Derives a plan: the class rules first, then their corrections."""

from msgspec.structs import replace

from edge_tuner.planning import explain
from edge_tuner.planning.class_rules import ClassResult, apply_class_rules
from edge_tuner.planning.cores import choose_cores, split_cores
from edge_tuner.planning.fit_rules import fit
from edge_tuner.planning.inputs import PlanInputs
from edge_tuner.planning.memory import footprint, kv_bytes_for, kv_tokens, memory_pool, shortfall_bytes
from edge_tuner.planning.remedies import remedies
from edge_tuner.schema.plan import EnginePlan, Plan


def class_result(inputs: PlanInputs) -> ClassResult:
    return apply_class_rules(
        inputs.device,
        inputs.model,
        inputs.constants,
        n_stages=len(inputs.model.stages),
        max_cpus=inputs.tuning.max_cpus,
        cpu_share_stage0=inputs.tuning.cpu_share_stage0,
    )


def make_plan(inputs: PlanInputs) -> Plan:
    device, tuning, stage_count = inputs.device, inputs.tuning, len(inputs.model.stages)
    base = class_result(inputs)
    fitted = fit(inputs, base)
    engines = []
    for index, split in enumerate(
        split_cores(choose_cores(device, tuning, stage_count), tuning, stage_count)
    ):
        placed = tuple(
            replace(stage, cpus=tuple(sorted(cpus))) for stage, cpus in zip(fitted.stages, split, strict=True)
        )
        stages = placed if tuning.rules == "fit" else base.stages[:stage_count]
        engines.append(
            EnginePlan(
                index=index,
                stages=stages,
                footprint=footprint(inputs, stages),
                kv_tokens=kv_tokens(inputs, stages[0]),
                overrides=tuple(explain.overrides(inputs, base, fitted, placed)),
            )
        )
    shortfall = fitted.shortfall_bytes if tuning.rules == "fit" else _class_shortfall(inputs, engines[0])
    return Plan(
        device=device,
        model=inputs.model,
        rules=tuning.rules,
        engines=tuple(engines),
        pool=memory_pool(device, inputs.constants.headroom_bytes),
        shortfall_bytes=shortfall,
        runtime_basis=inputs.kind.runtime(device, eager=True).basis,
        asked_seqs=inputs.constants.max_num_seqs,
        block_tokens=inputs.kind.block_tokens(device),
        chunking=base.chunking,
        stage_init_timeout_s=base.stage_init_timeout_s,
        init_timeout_s=base.init_timeout_s,
        trust_remote_code=inputs.trust_remote_code,
        warnings=tuple(explain.warnings(inputs, engines)),
        remedies=tuple(remedies(inputs, base)) if shortfall else (),
    )


def _class_shortfall(inputs: PlanInputs, engine: EnginePlan) -> int:
    """The class rules' cache must be in memory, and must also hold the one sequence that they promise."""
    stage = engine.stages[0]
    least = kv_bytes_for(inputs, stage.dtype, 1, stage.max_model_len)
    needed = replace(engine.footprint, kv_bytes=max(least, engine.footprint.kv_bytes))
    return max(shortfall_bytes(inputs, needed), least - engine.footprint.kv_bytes)
