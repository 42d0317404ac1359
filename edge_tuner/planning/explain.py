"""The overrides table and the warnings: a plan in the user's terms."""

from collections import Counter
from collections.abc import Iterator, Sequence

from edge_tuner.planning.class_rules import ClassResult
from edge_tuner.planning.fit_rules import Fitted, lacks_bfloat16, needs_bfloat16, refuses_float16, why_eager
from edge_tuner.planning.inputs import PlanInputs
from edge_tuner.planning.memory import footprint, host_shortfall_bytes
from edge_tuner.schema.plan import EnginePlan, Override, StagePlan
from edge_tuner.schema.units import count_of, format_bytes, format_cpus

_NONE = "none"


def overrides(
    inputs: PlanInputs, base: ClassResult, fitted: Fitted, stages: Sequence[StagePlan]
) -> Iterator[Override]:
    """`stages` are one engine's fitted stages, with their cores."""
    speech = inputs.model.speech
    old, new = base.stages[0], stages[0]

    def named(index: int, setting: str) -> str:
        return (
            f"{inputs.model.stage_names[index].title()} {setting}"
            if speech
            else setting[0].upper() + setting[1:]
        )

    need = (
        f"{count_of(new.max_num_seqs, 'sequence')} × {new.max_model_len:,} tokens, plus the reserved block."
    )
    yield Override(named(0, "KV cache"), _kv(old), _kv(new), f"{need} More would sit idle.")
    if speech:
        yield Override(
            named(1, "KV cache"), _kv(base.stages[1]), _NONE, "This decoder has no attention cache."
        )
    for index, stage in enumerate(stages):
        before = format_cpus(base.stages[index].cpus) or "any"
        yield Override(
            named(index, "CPUs"), before, format_cpus(stage.cpus) or "any", _why_cpus(inputs, index, stages)
        )
    used = footprint(inputs, stages)
    yield Override(
        "Weights",
        format_bytes(inputs.model.file_bytes),
        format_bytes(used.weights_bytes),
        f"As loaded in {new.dtype}.",
    )
    basis = inputs.kind.runtime(inputs.device, eager=new.enforce_eager).basis
    source = "measured on another machine" if basis == "measured" else "an assumed figure"
    yield Override(
        "Runtime",
        format_bytes(base.activation_bytes),
        format_bytes(used.runtime_bytes),
        f"The engine's own memory, activations included; {source}.",
    )
    yield Override("Precision", old.dtype, new.dtype, fitted.dtype.why)
    yield Override("Users per engine", str(old.max_num_seqs), str(new.max_num_seqs), fitted.sequences.why)
    yield Override(named(0, "context"), f"{old.max_model_len:,}", f"{new.max_model_len:,}", fitted.length.why)
    asked_eager = inputs.constants.enforce_eager_stage0, inputs.constants.enforce_eager_stage1
    for index, stage in enumerate(stages):
        mode = "on" if stage.enforce_eager else "off"
        yield Override(named(index, "eager mode"), mode, mode, why_eager(inputs, asked_eager[index]))
        if stage.gpu_memory_utilization is not None:
            why = "Its own share. vLLM would otherwise demand 92% of the GPU free."
            yield Override(named(index, "GPU share"), "unset", f"{stage.gpu_memory_utilization:.0%}", why)
    if new.cudagraph_capture_sizes:
        yield Override(
            "Graph sizes", _graphs(old), _graphs(new), "No batch is larger than the users per engine."
        )
    if speech:
        budget = f"{stages[1].max_num_batched_tokens:,}"
        yield Override("Decoder batch", "unset", budget, "The decoder takes a whole sequence in one step.")


def _kv(stage: StagePlan) -> str:
    return format_bytes(stage.kv_cache_memory_bytes or 0)


def _graphs(stage: StagePlan) -> str:
    return ", ".join(map(str, stage.cudagraph_capture_sizes))


def _why_cpus(inputs: PlanInputs, index: int, stages: Sequence[StagePlan]) -> str:
    if not stages[index].cpus:
        return "The device's profile lists no CPUs."
    if index > 0:
        shared = stages[0].cpus == stages[index].cpus
        return "There is no core left for it alone." if shared else "No core is shared with the talker."
    if inputs.device.cuda:
        return "The engine's processes are kept on these cores."
    return (
        "One thread on each physical core."
        if inputs.model.speech
        else "One stage gets all of its engine's cores, one thread each."
    )


def warnings(inputs: PlanInputs, engines: Sequence[EnginePlan]) -> Iterator[str]:
    model, first = inputs.model, engines[0].stages[0]
    yield from inputs.kind.warnings(inputs.device)
    if not (inputs.device.ram_total_bytes or inputs.device.gpu_mem_bytes):
        yield "The device's profile does not say how much memory it has."
    if model.geometry is None:
        yield "The model's config gives no attention sizes, so a token is assumed to take 8 KiB of KV cache."
    if not all(weights.loaded_bytes(first.dtype) for weights in model.stages):
        yield "The model has no safetensors weights to measure, so the plan leaves no room for them."
    if missing := host_shortfall_bytes(inputs, engines[0].footprint):
        yield f"Beside the GPU's memory, the engines need {format_bytes(missing)} more RAM than is free."
    if first.dtype == "bfloat16" and lacks_bfloat16(inputs):
        yield "This GPU has no bfloat16, so the engine may refuse to start."
    if (needs_bfloat16(inputs) and first.dtype != "bfloat16") or (
        refuses_float16(inputs) and first.dtype == "float16"
    ):
        yield f"{model.name} does not work in {first.dtype}."
    if 0 < model.max_positions < first.max_model_len:
        yield f"The model has only {model.max_positions:,} positions, so vLLM will refuse this context."
    uses = Counter(cpu for engine in engines for stage in engine.stages for cpu in stage.cpus)
    if shared := [cpu for cpu, count in uses.items() if count > 1]:
        why = (
            "The class rules plan for one engine"
            if inputs.tuning.rules == "class"
            else "There are too few cores"
        )
        yield f"{why}, so CPU {format_cpus(shared)} is shared. What shares it will be slower."
