"""The hardware. The fields match the vLLM-Omni edge probe's JSON; 0 and empty mean unknown."""

import re
from typing import Annotated

from msgspec import Meta, Struct

_Size = Annotated[int, Meta(ge=0, le=2**60)]
_Cpu = Annotated[int, Meta(ge=0, le=9999)]
_CPU_FLOURISHES = re.compile(r"\((R|TM)\)|\d+th Gen |CPU|@.*|\w+-Core Processor.*|w(ith|/) Radeon.*")


class Cluster(Struct, frozen=True, kw_only=True):
    """One speed tier of CPUs."""

    max_khz: _Size | None = 0
    cpus: tuple[_Cpu, ...] = ()
    label: str = ""


class Accelerator(Struct, frozen=True, kw_only=True):
    kind: str = ""
    vendor: str = ""
    name: str = ""
    usable: bool = False
    reason: str | None = ""


class DeviceProfile(Struct, frozen=True, kw_only=True):
    format: int = 1
    name: str = ""
    source: str = ""
    host_os: str = ""
    arch: str = ""
    cpu_model: str = ""
    cpu_flags: tuple[str, ...] = ()
    n_logical: _Cpu = 0
    n_physical: _Cpu = 0
    clusters: tuple[Cluster, ...] = ()  # fastest first
    cores: tuple[tuple[_Cpu, ...], ...] = ()  # the sibling CPUs of each physical core
    allowed_cpus: tuple[_Cpu, ...] = ()
    numa_nodes: _Size = 0
    numa_node_bytes: _Size = 0  # the smallest node, where there are several
    ram_total_bytes: _Size = 0
    ram_available_bytes: _Size = 0
    cgroup_limit_bytes: _Size = 0
    cgroup_free_bytes: _Size = 0
    accelerator: str = "none"
    accelerators: tuple[Accelerator, ...] = ()
    gpu_name: str | None = ""
    gpu_mem_bytes: _Size = 0
    gpu_free_bytes: _Size = 0
    gpu_sm_count: _Size = 0
    gpu_capability: tuple[int, ...] | None = None
    supports_bf16: bool = False
    supports_fp16: bool = False
    thermal_zones: tuple[str, ...] = ()

    @property
    def cuda(self) -> bool:
        return self.accelerator.startswith("cuda")

    @property
    def title(self) -> str:
        cpu = " ".join(_CPU_FLOURISHES.sub("", self.cpu_model).split())
        return self.name or self.gpu_name or cpu or self.arch or "Unknown device"

    @property
    def hardware_class(self) -> str:
        return self.classify()[0]

    def classify(self) -> tuple[str, str]:
        """The hardware class, and why."""
        if self.accelerator.startswith("npu"):
            return "npu_phone", "It has an NPU. No engine here uses one, so they run on its CPU."
        if self.accelerator == "cuda_unified":
            return "jetson", "Its NVIDIA GPU shares one memory with the CPU."
        if self.accelerator == "cuda_discrete":
            return "cuda_discrete", "It has an NVIDIA GPU with memory of its own."
        if self.arch in ("aarch64", "arm64"):
            return "arm64_cpu", "It has an Arm CPU and no NVIDIA GPU that can be used."
        return "x86_cpu", "It has no NVIDIA GPU that can be used, so engines run on its CPU."
