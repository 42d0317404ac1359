"""The figures of a plan that are not known, and whether its verdict depends on them."""

from collections.abc import Iterator, Sequence

from edge_tuner.planning.limits import CLASS_CACHE, HOST_RAM
from edge_tuner.planning.tight import Attempt, assumed_in_use_bytes
from edge_tuner.schema.plan.plan import Assumption, EnginePlan, Limit
from edge_tuner.sizing.pool import engines_per_pool, has_own_gpu_memory
from edge_tuner.sizing.sizing import Sizing

_RUNTIME_IN_RAM = "runtime memory in RAM"
_CACHE = "KV cache"
IN_USE = "memory in use by other programs"


def assumptions(usual: Sizing, attempt: Attempt, engine: EnginePlan) -> Iterator[Assumption]:
    """Gives every assumed figure of the plan. `usual` is the sizing with the whole headroom."""
    sizing = attempt.sizing
    engines = sizing.tuning.engines
    first = engine.stages[0]
    basis = sizing.runtime_basis(first)
    if basis in ("assumed", "reported"):
        on_own_gpu = has_own_gpu_memory(sizing.device)
        name = "runtime memory on the GPU" if on_own_gpu else "runtime memory"
        yield Assumption(name=name, size_bytes=engines * engine.footprint.runtime_bytes, basis=basis)
        in_ram = sum(
            sizing.stage_runtime(stage, index).host_bytes for index, stage in enumerate(engine.stages)
        )
        if on_own_gpu and in_ram:
            yield Assumption(name=_RUNTIME_IN_RAM, size_bytes=engines * in_ram, basis=basis)
    if sizing.cache_basis(first) in ("assumed", "left to engine"):
        yield Assumption(name=_CACHE, size_bytes=engines * sizing.cache_bytes(first))
    if not all(stage.weights_bytes for stage in engine.stages):
        yield Assumption(name="weights", size_bytes=0)
    if in_use := _guessed_in_use_bytes(usual, attempt):
        yield Assumption(name=IN_USE, size_bytes=in_use)


def _guessed_in_use_bytes(usual: Sizing, attempt: Attempt) -> int:
    """Returns what other programs are only guessed to hold, for a plan that is up against that."""
    pool = attempt.pool
    if pool != usual.pool and (in_use := assumed_in_use_bytes(usual)):
        return in_use
    is_against_it = pool.held_by == "in use" and (attempt.is_tight or attempt.shortfall_bytes > 0)
    return pool.in_use_bytes if is_against_it and usual.device.free_memory_is_assumed else 0


def is_certain(sizing: Sizing, assumed: Sequence[Assumption], exceeded: Limit | None) -> bool:
    """Returns whether the plan would fit, or fail to fit, whatever the assumed figures really are."""
    if exceeded is None:
        return not assumed
    engines = sizing.tuning.engines
    if exceeded.name == CLASS_CACHE:
        return not any(figure.name == _CACHE for figure in assumed)
    if exceeded.name == HOST_RAM:  # What is assumed on the GPU counts too, since it pushes layers into RAM.
        return exceeded.shortfall_bytes > sum(figure.size_bytes for figure in assumed)
    share_in_pool = engines_per_pool(sizing.device, engines) / engines
    doubtful_bytes = sum(
        figure.size_bytes * (1 if figure.name == IN_USE else share_in_pool)
        for figure in assumed
        if figure.name != _RUNTIME_IN_RAM
    )
    return exceeded.shortfall_bytes > doubtful_bytes
