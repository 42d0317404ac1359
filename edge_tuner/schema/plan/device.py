"""The hardware. The fields match the vLLM-Omni edge probe's JSON; 0 and empty mean unknown."""

import re
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from edge_tuner.schema.plan.gpu_backends import BACKENDS, parse_device_name
from edge_tuner.schema.plan.gpu_names import vendor_of

_Size = Annotated[int, Meta(ge=0, le=2**60)]
_Cpu = Annotated[int, Meta(ge=0, le=9999)]
_Rate = Annotated[float, Meta(ge=0, le=10**6)]
_CPU_FLOURISHES = re.compile(r"\((R|TM)\)|\d+th Gen |CPU|@.*|\w+-Core Processor.*|w(ith|/) Radeon.*")

# What `DeviceProfile.accelerator` may be, as a pattern and in words.
ACCELERATORS = r"none|metal_unified|(cuda|vulkan|rocm|sycl)_(discrete|unified)|npu.*"
ACCELERATORS_IN_WORDS = (
    "none, metal_unified, npu:VENDOR, or one of cuda, vulkan, rocm and sycl with _discrete or _unified"
)
BF16_CAPABILITY = (8, 0)  # the first generation of NVIDIA's GPUs that computes in bfloat16


class Cluster(Struct, frozen=True, kw_only=True):
    """One speed tier of CPUs."""

    max_khz: _Size = 0
    cpus: tuple[_Cpu, ...] = ()
    label: str = ""


class Accelerator(Struct, frozen=True, kw_only=True):
    """A GPU or an NPU of any maker that the probe found, and whether an engine can use it."""

    kind: str = ""
    vendor: str = ""
    name: str = ""
    usable: bool = False
    reason: str = ""  # why plans do not use it


class Gpu(Struct, frozen=True, kw_only=True):
    """One GPU. The index of an NVIDIA one is that which NVML and `nvidia-smi` give it."""

    index: _Cpu = 0
    name: str = ""
    mem_bytes: _Size = 0
    free_bytes: _Size = 0
    capability: tuple[int, ...] | None = None
    listed_as: str = ""  # only in a plan: what its engine calls it, such as Vulkan1
    bandwidth_gb_s: _Rate = 0
    tflops: _Rate = 0


class Reading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The sensors at one moment. Loads are shares from 0 to 1, and None is unavailable."""

    cpu_load: float | None = None
    cpu_mhz: float | None = None
    ram_available_bytes: int | None = None
    swapped_bytes: int | None = None  # read back from swap since the machine started
    gpu_load: float | None = None
    gpu_used_bytes: int | None = None
    temperature_c: float | None = None  # of the hottest part
    power_w: float | None = None
    power_source: str = ""  # what `power_w` covers
    power_mode: str | None = None
    throttled: bool | None = None


class DeviceProfile(Struct, frozen=True, kw_only=True):
    """The hardware of one device.

    The probe makes it for this machine, and it is read from a file for any other. Every plan is for one.
    """

    format: int = 1
    name: str = ""
    source: str = ""
    host_os: str = ""
    system_release: str = ""  # such as JetPack 6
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
    free_memory_is_assumed: bool = False  # `ram_available_bytes` and `gpu_free_bytes` are a guess
    cgroup_limit_bytes: _Size = 0
    cgroup_free_bytes: _Size = 0
    accelerator: str = "none"
    accelerators: tuple[Accelerator, ...] = ()
    gpus: tuple[Gpu, ...] = ()  # where there are several; the next fields then describe the first
    gpu_name: str = ""
    gpu_mem_bytes: _Size = 0  # its own memory, or the most of the RAM that a unified one may hold
    gpu_free_bytes: _Size = 0
    gpu_sm_count: _Size = 0
    gpu_capability: tuple[int, ...] | None = None
    gpu_listed_as: str = ""
    supports_bf16: bool = False
    supports_fp16: bool = False
    thermal_zones: tuple[str, ...] = ()
    power_mode: str = ""  # as the device names it; empty stands for its fastest
    # For rough predictions. These are peak figures, and take the place of those of a known chip.
    ram_bandwidth_gb_s: _Rate = 0
    gpu_bandwidth_gb_s: _Rate = 0  # of a GPU's own memory
    gpu_tflops: _Rate = 0  # in 32-bit floats, without tensor cores
    core_gflops: _Rate = 0  # of one fast core, in 32-bit floats
    ram_measured_gb_s: _Rate = 0  # what all cores together were seen to read; for a chip that is not known

    @property
    def cuda(self) -> bool:
        """Whether its GPU is NVIDIA's. Most code means `has_gpu`."""
        return self.accelerator.startswith("cuda")

    @property
    def has_gpu(self) -> bool:
        """Whether it has a GPU, of any maker, that some engine can compute on."""
        backend, _, memory = self.accelerator.partition("_")
        return backend in BACKENDS and memory in ("discrete", "unified")

    @property
    def has_unified_gpu(self) -> bool:
        """Whether its GPU draws on the same memory as its CPU."""
        return self.has_gpu and self.accelerator.endswith("_unified")

    @property
    def gpu_backend(self) -> str:
        """The back end, a key of `BACKENDS`, through which its GPU is used. Empty if it has none."""
        if not self.has_gpu:
            return ""
        return parse_device_name(self.gpu_listed_as).backend or self.accelerator.partition("_")[0]

    @property
    def gpu_vendor(self) -> str:
        if not self.has_gpu:
            return ""
        vendors = BACKENDS[self.accelerator.partition("_")[0]].vendors
        return vendors[0] if len(vendors) == 1 else vendor_of(self.gpu_name)

    @property
    def containers_reach_gpu(self) -> bool:
        """Whether Docker can hand its GPU to a container. Outside Linux it does that only for NVIDIA's."""
        return self.cuda or self.host_os in ("linux", "")

    @property
    def spare_gpus(self) -> tuple[Accelerator, ...]:
        """The GPUs that an engine could use, but that are small, or second to a better one."""
        return tuple(
            found for found in self.accelerators if found.kind == "gpu" and found.usable and found.reason
        )

    @property
    def cpu_has_bf16(self) -> bool:
        return not {"bf16", "avx512_bf16", "amx_bf16"}.isdisjoint(self.cpu_flags)

    @property
    def every_gpu(self) -> tuple[Gpu, ...]:
        """The GPUs that plans use, whether there are several, one or none."""
        if not self.has_gpu:
            return ()
        if self.gpus:
            return self.gpus
        only = Gpu(
            name=self.gpu_name,
            mem_bytes=self.gpu_mem_bytes,
            free_bytes=self.gpu_free_bytes,
            capability=self.gpu_capability,
            listed_as=self.gpu_listed_as,
            bandwidth_gb_s=self.gpu_bandwidth_gb_s,
            tflops=self.gpu_tflops,
        )
        return (only,)

    @property
    def title(self) -> str:
        """What has been learned of a device is kept under this, so only an NVIDIA GPU lends it its name."""
        cpu = " ".join(_CPU_FLOURISHES.sub("", self.cpu_model).split())
        gpu = "" if self.has_gpu and not self.cuda else self.gpu_name
        return self.name or gpu or cpu or self.arch or "Unknown device"

    @property
    def hardware_class(self) -> str:
        return self.classify()[0]

    def gpu_at(self, index: int | None) -> Gpu:
        """Returns the GPU that an engine's plan names, or the only one where it names none."""
        return next((gpu for gpu in self.gpus if gpu.index == index), self.every_gpu[0])

    def with_gpu(self, gpu: Gpu) -> "DeviceProfile":
        gpu_has_bf16 = gpu.capability is not None and gpu.capability >= BF16_CAPABILITY
        return replace(
            self,
            gpu_name=gpu.name,
            gpu_mem_bytes=gpu.mem_bytes,
            gpu_free_bytes=gpu.free_bytes,
            gpu_capability=gpu.capability,
            gpu_listed_as=gpu.listed_as,
            gpu_bandwidth_gb_s=gpu.bandwidth_gb_s,
            gpu_tflops=gpu.tflops,
            supports_bf16=gpu_has_bf16 if self.cuda else self.supports_bf16,
        )

    def without_gpu(self) -> "DeviceProfile":
        if not self.has_gpu:
            return self
        supports_bf16 = self.cpu_has_bf16 if self.cuda else self.supports_bf16
        plain = replace(self, name=self.title, accelerator="none", gpus=(), supports_bf16=supports_bf16)
        return plain.with_gpu(Gpu())

    def classify(self) -> tuple[str, str]:
        """Returns the hardware class, and a sentence on why it is that one."""
        if self.accelerator.startswith("npu"):
            return "npu_phone", "It has an NPU. No engine here uses one, so they run on its CPU."
        if self.accelerator == "cuda_unified":
            return "jetson", "Its NVIDIA GPU shares one memory with the CPU."
        if self.accelerator == "cuda_discrete":
            return "cuda_discrete", "It has an NVIDIA GPU with memory of its own."
        is_arm = self.arch in ("aarch64", "arm64")
        if self.has_gpu:
            reason = "Only NVIDIA's GPUs have classes, so it has its CPU's. Some engines still use its GPU."
            return "arm64_cpu" if is_arm else "x86_cpu", reason
        if is_arm:
            return "arm64_cpu", "It has an Arm CPU and no GPU that is used."
        return "x86_cpu", "It has no GPU that is used, so engines run on its CPU."
