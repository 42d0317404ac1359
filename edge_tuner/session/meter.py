"""How much of its plan's memory pool a session uses."""

from collections.abc import Sequence

from edge_tuner.planning.pool import has_own_gpu_memory
from edge_tuner.schema.device import Reading
from edge_tuner.schema.plan import Plan


def pool_used_bytes(
    plan: Plan, before: Reading, now: Reading, tree_bytes: Sequence[int | None]
) -> int | None:
    """`before` is from just before the engines started, and `tree_bytes` is each engine's PSS."""
    if has_own_gpu_memory(plan.device):
        return _rise(before.gpu_used_bytes, now.gpu_used_bytes)
    if plan.device.cuda or plan.image:  # PSS misses CUDA's allocations, and a container is not our child
        return _rise(now.ram_available_bytes, before.ram_available_bytes)
    return None if None in tree_bytes else sum(size or 0 for size in tree_bytes)


def _rise(start: int | None, end: int | None) -> int | None:
    return None if start is None or end is None else max(0, end - start)
