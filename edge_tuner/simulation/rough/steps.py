"""The rough cost of a step: its work, at a processor's peak figures, less what the fit says is lost."""

from collections.abc import Callable
from math import hypot
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.plan.plan import EnginePlan, Plan
from edge_tuner.schema.plan.rates import Terms
from edge_tuner.schema.plan.speeds import KNOTS, StepCost
from edge_tuner.simulation.rough.processors import Processor, cpu_processor, gpu_processor
from edge_tuner.simulation.rough.work import StageWork, stage_work
from edge_tuner.storage.chips import fitted_rates

_UPLOAD_BYTES_PER_S = 12e9  # assumed, over PCIe
_UPLOAD_FROM_TOKENS = 32  # a larger step computes on the GPU even what is kept in RAM
_REFERENCE_CORE = 64e9  # operations in a second, of the core for which `Terms.layer_us` holds


class Pace(NamedTuple):
    """A processor with the terms that were fitted for an engine on it."""

    processor: Processor
    terms: Terms

    @property
    def bytes_per_s(self) -> float:
        return self.processor.bytes_per_s * self.terms.bandwidth

    @property
    def narrow_per_s(self) -> float:
        return self.processor.operations_per_s * self.terms.narrow

    @property
    def wide_per_s(self) -> float:
        return self.processor.operations_per_s * self.terms.wide

    @property
    def layer_s(self) -> float:
        return 1e-6 * self.terms.layer_us * _REFERENCE_CORE / self.processor.core_operations_per_s


def stage_processors(plan: Plan, engine: EnginePlan, index: int) -> tuple[Processor, Processor]:
    """Returns what a stage computes on, and its cores. Without a GPU those are the same."""
    used_flags = tuple(flag for flag in plan.device.cpu_flags if flag not in plan.unused_cpu_flags)
    device = replace(plan.device, cpu_flags=used_flags)
    cores = cpu_processor(device, engine.stages[index].cpus or device.allowed_cpus or range(device.n_logical))
    return gpu_processor(plan.device, engine.gpu) if device.has_gpu else cores, cores


def rough_cost(plan: Plan, engine: EnginePlan, index: int) -> StepCost:
    main, cores = (
        Pace(processor, fitted_rates().terms(processor.levels(plan.kind)))
        for processor in stage_processors(plan, engine, index)
    )
    work = stage_work(plan, engine.stages[index], index)
    return step_cost(work, main, cores, uploads=not plan.device.has_unified_gpu)


def step_cost(work: StageWork, main: Pace, cores: Pace, *, uploads: bool) -> StepCost:
    """`cores` compute what is not on the GPU. `uploads` says whether that GPU has a memory of its own."""
    dense_on_cpu = work.dense_share_on_cpu
    experts_on_cpu = work.expert_share_on_cpu

    def step_s(tokens: int) -> float:
        if not (dense_on_cpu or experts_on_cpu):
            return _pass_s(work, main, tokens)
        if tokens < _UPLOAD_FROM_TOKENS:
            gpu_s = _pass_s(work, main, tokens, 1 - dense_on_cpu, 1 - experts_on_cpu)
            return gpu_s + _pass_s(work, cores, tokens, dense_on_cpu, experts_on_cpu, has_head=False)
        expert_bytes = work.experts.stored_bytes * work.touched_share(tokens) * experts_on_cpu
        uploaded_bytes = work.dense.stored_bytes * dense_on_cpu + expert_bytes if uploads else 0
        return _pass_s(work, main, tokens) + uploaded_bytes / _UPLOAD_BYTES_PER_S

    def decode_pair_s(pace: Pace) -> float:
        arithmetic_s = work.pair_operations / (pace.narrow_per_s * pace.terms.narrow_attention)
        return hypot(work.pair_bytes / pace.bytes_per_s, arithmetic_s * pace.processor.attention_slowdown)

    def state_s(pace: Pace) -> float:
        return work.state_operations / (pace.narrow_per_s * pace.terms.state)

    def over_all_layers(seconds_at: Callable[[Pace], float]) -> float:
        return (1 - dense_on_cpu) * seconds_at(main) + dense_on_cpu * seconds_at(cores)

    return StepCost(
        step_s=tuple(map(step_s, KNOTS)),
        prefill_pair_s=work.pair_operations / (main.wide_per_s * main.terms.wide_attention),
        decode_pair_s=over_all_layers(decode_pair_s),
        sequence_s=2 * work.head.parameters / main.wide_per_s + over_all_layers(state_s),
    )


def _pass_s(
    work: StageWork, pace: Pace, tokens: int, dense: float = 1, experts: float = 1, *, has_head: bool = True
) -> float:
    """Returns the time of a pass over these shares of the dense weights and of the experts.

    Reading and arithmetic overlap, though not wholly, so the pass takes a little longer than the slower one.
    """
    head = 1 if has_head else 0
    touched = experts * work.touched_share(tokens)
    read_bytes = (
        dense * work.dense.stored_bytes + head * work.head.stored_bytes + touched * work.experts.stored_bytes
    )
    unpacked = dense * work.dense.parameters + head * work.head.parameters + touched * work.experts.parameters
    chosen = experts * work.chosen_share * work.experts.parameters
    per_further_token = dense * work.dense.parameters + chosen / pace.terms.wide_experts
    arithmetic_s = 2 * (unpacked / pace.narrow_per_s + (tokens - 1) * per_further_token / pace.wide_per_s)
    return dense * work.layers * pace.layer_s + hypot(read_bytes / pace.bytes_per_s, arithmetic_s)
