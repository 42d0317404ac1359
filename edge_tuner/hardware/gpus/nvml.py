"""NVIDIA GPUs through NVML. Every call may fail by itself: Orin answers little but its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edge_tuner.schema.plan.device import Gpu

_GRAPHICS_CLOCK = 0
_MEMORY_CLOCK = 2
_USUAL_CLOCK_SHARE = 0.8  # NVML gives the most that a GPU could be set to, which is above its boost clock


def ask(function: str, *arguments: object) -> Any:
    """The answer of `nvml<function>`, or None."""
    import pynvml

    try:
        return getattr(pynvml, f"nvml{function}")(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):  # some WSL2 drivers give a name that is not text
        return None


@contextmanager
def gpu_handles() -> Iterator[list[object]]:
    """In NVML's order, which is that of the PCI bus. A GPU that cannot be opened keeps its place, as None."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError, OSError):
        yield []
        return
    try:
        yield [ask("DeviceGetHandleByIndex", index) for index in range(ask("DeviceGetCount") or 0)]
    finally:
        ask("Shutdown")


def read_gpus() -> list[Gpu]:
    with gpu_handles() as handles:
        return [_describe(index, handle) for index, handle in enumerate(handles) if handle is not None]


def _describe(index: int, handle: object) -> Gpu:
    memory, capability = ask("DeviceGetMemoryInfo", handle), ask("DeviceGetCudaComputeCapability", handle)
    bus_bits = ask("DeviceGetMemoryBusWidth", handle) or 0
    memory_mhz = ask("DeviceGetMaxClockInfo", handle, _MEMORY_CLOCK) or 0
    cores = ask("DeviceGetNumGpuCores", handle) or 0
    core_mhz = _USUAL_CLOCK_SHARE * (ask("DeviceGetMaxClockInfo", handle, _GRAPHICS_CLOCK) or 0)
    return Gpu(
        index=index,
        name=ask("DeviceGetName", handle) or "NVIDIA GPU",
        mem_bytes=memory.total if memory else 0,
        free_bytes=max(1, memory.free) if memory and memory.total else 0,  # 0 would mean unknown
        capability=tuple(capability) if capability and capability[0] else None,
        bandwidth_gb_s=round(bus_bits / 8 * 2 * memory_mhz / 1e3, 1),  # two transfers in each cycle
        tflops=round(2 * cores * core_mhz / 1e6, 1),
    )
