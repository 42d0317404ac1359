"""The NVIDIA GPU through NVML. Every call may fail by itself: Orin answers little but its name."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Gpu:
    name: str
    total_bytes: int
    free_bytes: int
    capability: tuple[int, ...] | None


def read_gpus() -> list[Gpu]:
    import pynvml

    def ask(call: Callable[..., Any], *arguments: object) -> Any:
        try:
            return call(*arguments)
        except (pynvml.NVMLError, UnicodeDecodeError):  # some WSL2 drivers give a name that is not text
            return None

    def describe(handle: object) -> Gpu:
        memory = ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
        capability = ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
        return Gpu(
            name=ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU",
            total_bytes=memory.total if memory else 0,
            free_bytes=memory.free if memory else 0,
            capability=tuple(capability) if capability and capability[0] else None,
        )

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError, OSError):
        return []
    try:
        count = ask(pynvml.nvmlDeviceGetCount) or 0
        handles = (ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count))
        return [describe(handle) for handle in handles if handle is not None]
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()
