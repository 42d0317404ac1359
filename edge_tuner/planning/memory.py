"""What there is of memory, what engines take of it, and how much is missing."""

import math
from collections.abc import Sequence

from edge_tuner.planning.inputs import PlanInputs
from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.plan import Footprint, Pool, StagePlan
from edge_tuner.schema.units import GIB, MIB

_MARGIN_BYTES = 256 * MIB
_WSL2_HIDDEN_BYTES = int(1.75 * GIB)  # NVML shows this much more than CUDA is given


def has_own_gpu_memory(device: DeviceProfile) -> bool:
    return device.accelerator == "cuda_discrete" and device.gpu_mem_bytes > 0


def free_ram_bytes(device: DeviceProfile) -> int:
    """What engines may take of the RAM, within the cgroup's limit."""
    free = device.ram_available_bytes or device.ram_total_bytes
    return (min(free, device.cgroup_free_bytes) if device.cgroup_limit_bytes else free) - _MARGIN_BYTES


def memory_pool(device: DeviceProfile, headroom_bytes: int) -> Pool:
    node = 0 if device.cuda else device.numa_node_bytes  # vLLM on CPU draws on one node
    if has_own_gpu_memory(device):
        name, total = "GPU memory", device.gpu_mem_bytes
        hidden = _WSL2_HIDDEN_BYTES if device.host_os == "wsl2" else 0
        free = (device.gpu_free_bytes or total) - hidden - _MARGIN_BYTES
    else:
        name = "Unified memory" if device.accelerator == "cuda_unified" else "Memory"
        sizes = (
            device.ram_total_bytes,
            device.cgroup_limit_bytes,
            device.gpu_mem_bytes if device.cuda else 0,
        )
        total = min(filter(None, sizes), default=0)
        free = free_ram_bytes(device) if device.ram_total_bytes else total - _MARGIN_BYTES
    usable = min(total - headroom_bytes, free, node or total)
    return Pool(
        name=name,
        total_bytes=total,
        usable_bytes=usable,
        held_by="headroom"
        if usable == total - headroom_bytes
        else "in use"
        if usable == free
        else "other nodes",
    )


def kv_bytes_for(inputs: PlanInputs, dtype: str, sequences: int, length: int) -> int:
    """vLLM reserves one block, so exactly the sequences' bytes fail to start."""
    block = inputs.kind.block_tokens(inputs.device)
    return (sequences * math.ceil(length / block) + 1) * block * inputs.model.kv_bytes_per_token(dtype)


def kv_tokens(inputs: PlanInputs, stage: StagePlan) -> int:
    """The cache's capacity as vLLM reports it, which leaves out the padding of each sequence's last block."""
    block = inputs.kind.block_tokens(inputs.device)
    blocks = (stage.kv_cache_memory_bytes or 0) // (block * inputs.model.kv_bytes_per_token(stage.dtype))
    return int(blocks / math.ceil(stage.max_model_len / block) * stage.max_model_len)


def footprint(inputs: PlanInputs, stages: Sequence[StagePlan]) -> Footprint:
    runtimes = [inputs.kind.runtime(inputs.device, eager=stage.enforce_eager) for stage in stages]
    host_bytes = sum(runtime.host_bytes for runtime in runtimes)
    apart = has_own_gpu_memory(inputs.device)
    return Footprint(
        weights_bytes=sum(weights.loaded_bytes(stages[0].dtype) for weights in inputs.model.stages),
        runtime_bytes=sum(runtime.gpu_bytes for runtime in runtimes) + (0 if apart else host_bytes),
        kv_bytes=stages[0].kv_cache_memory_bytes or 0,
        host_bytes=host_bytes if apart else 0,
    )


def host_shortfall_bytes(inputs: PlanInputs, each: Footprint) -> int:
    if not (each.host_bytes and inputs.device.ram_total_bytes):
        return 0
    return max(0, inputs.tuning.engines * each.host_bytes - free_ram_bytes(inputs.device))


def shortfall_bytes(inputs: PlanInputs, each: Footprint, *, kv_share: float = 1) -> int:
    """How much more memory would let the KV caches fit within `kv_share` of the room that is left."""
    engines = inputs.tuning.engines
    pool = memory_pool(inputs.device, inputs.constants.headroom_bytes)
    room = pool.usable_bytes - engines * (each.weights_bytes + each.runtime_bytes)
    return max(math.ceil(engines * each.kv_bytes / kv_share) - room, host_shortfall_bytes(inputs, each))
