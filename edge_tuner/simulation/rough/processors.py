"""A device's GPU, or some of its cores, as two peak figures: bytes read and operations done in a second."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_tuner.schema.plan.chips import Chip
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.storage.chips import current_mode, discrete_gpu_of, power_modes, processor_of

# Without AVX2, and the F16C that comes with it, each 16-bit value of the cache is converted in software.
# This was measured with llama.cpp on one AMD EPYC. The other constants of this module are assumed.
_SOFTWARE_HALVES_SLOWDOWN = 6
_UNKNOWN_X86 = Chip(name="", bandwidth_gb_s=64, gpu_tflops=2.5, cpu_mhz=3500)
_UNKNOWN_ARM = Chip(name="", bandwidth_gb_s=25, gpu_tflops=1, cpu_mhz=2400)
_UNKNOWN_MAC = Chip(name="", bandwidth_gb_s=170, gpu_tflops=5, cpu_mhz=4400)
_UNKNOWN_GPU = Chip(name="", bandwidth_gb_s=256, gpu_tflops=10)
_MEASURED_SHARE = 0.75  # of the peak bandwidth, which a plain read of memory reaches
_MOST_GB_S_PER_CORE = 25  # for a core whose speed is not stated
_MOST_SUSTAINED_MHZ = 4000  # a higher clock is for one core, or for moments
_SLOWER_TIER_SHARE = 0.5  # of a fast core's work at the same clock


class Processor(NamedTuple):
    """What a stage computes on. `gpu_processor` and `cpu_processor` make it, and rough costs rest on it."""

    backend: str  # a key of `BACKENDS`, or cpu-x86 or cpu-arm
    chip: str  # its name in the table of chips; empty if it is not there
    bytes_per_s: float
    operations_per_s: float
    core_operations_per_s: float  # of one fast core of the device, which drives a GPU
    is_guessed: bool  # a figure is neither known, stated nor measured
    attention_slowdown: float = 1  # of generated tokens, beyond what the fitted rates say

    def levels(self, kind: str) -> tuple[str, ...]:
        """Returns the levels of the fitted rates that apply to an engine of this kind, the narrowest last."""
        return "all", self.backend, f"{kind} on {self.backend}", f"{self.chip or 'unknown'} on {self.backend}"


def gpu_processor(device: DeviceProfile, index: int | None = None) -> Processor:
    """Returns the GPU that an engine's plan names, in the device's power mode."""
    device = device.with_gpu(device.gpu_at(index))
    if device.has_unified_gpu:
        chip = _processor_in_mode(device)
        unknown = _unknown_processor(device)
        gb_s = _ram_gb_s(device, chip)
    else:
        chip = discrete_gpu_of(device) or Chip(name="")
        unknown = _UNKNOWN_GPU
        gb_s = device.gpu_bandwidth_gb_s or chip.bandwidth_gb_s
    tflops = device.gpu_tflops or chip.gpu_tflops
    return Processor(
        backend=device.gpu_backend,
        chip=chip.name,
        bytes_per_s=1e9 * (gb_s or unknown.bandwidth_gb_s),
        operations_per_s=1e12 * (tflops or unknown.gpu_tflops),
        core_operations_per_s=cpu_processor(device, ()).core_operations_per_s,
        is_guessed=not (gb_s and tflops) or _has_unknown_mode(device),
    )


def cpu_processor(device: DeviceProfile, cpus: Sequence[int]) -> Processor:
    """Returns the cores of these CPUs, in the device's power mode. No CPUs stand for one fast core."""
    chip = _processor_in_mode(device)
    gb_s = _ram_gb_s(device, chip)
    core_of = {cpu: core[0] for core in device.cores for cpu in core}
    tier_of = {cpu: tier for tier, cluster in enumerate(device.clusters) for cpu in cluster.cpus}
    tiers = [tier_of.get(core, 0) for core in {core_of.get(cpu, cpu) for cpu in cpus}] or [0]
    all_cores_gb_s = gb_s or _unknown_processor(device).bandwidth_gb_s
    cores_gb_s = all_cores_gb_s if device.core_gflops else len(tiers) * _MOST_GB_S_PER_CORE
    return Processor(
        backend="cpu-arm" if _is_arm(device) else "cpu-x86",
        chip=chip.name,
        bytes_per_s=1e9 * min(all_cores_gb_s, cores_gb_s),
        operations_per_s=sum(_core_operations_per_s(device, chip, tier) for tier in tiers),
        core_operations_per_s=_core_operations_per_s(device, chip, 0),
        is_guessed=not gb_s or _has_unknown_mode(device),
        attention_slowdown=_SOFTWARE_HALVES_SLOWDOWN if _lacks_avx2(device) else 1,
    )


def knows_ram_bandwidth(device: DeviceProfile) -> bool:
    return bool(_ram_gb_s(device, _processor_in_mode(device)))


def _processor_in_mode(device: DeviceProfile) -> Chip:
    """A mode that is not in the table, such as a custom one, is taken for the fastest."""
    chip = processor_of(device) or Chip(name="")
    if not chip.modes:
        return chip
    mode = current_mode(device) or chip.modes[-1]
    return Chip(
        name=chip.name, bandwidth_gb_s=mode.bandwidth_gb_s, gpu_tflops=mode.gpu_tflops, cpu_mhz=mode.cpu_mhz
    )


def _has_unknown_mode(device: DeviceProfile) -> bool:
    return bool(power_modes(device)) and not current_mode(device)


def _unknown_processor(device: DeviceProfile) -> Chip:
    if device.cpu_model.startswith("Apple"):
        return _UNKNOWN_MAC
    return _UNKNOWN_ARM if _is_arm(device) else _UNKNOWN_X86


def _is_arm(device: DeviceProfile) -> bool:
    return device.arch in ("aarch64", "arm64")


def _lacks_avx2(device: DeviceProfile) -> bool:
    """A profile that lists no instructions is taken to have them."""
    flags = device.cpu_flags
    return ("sse2" in flags or "avx" in flags) and "avx2" not in flags


def _ram_gb_s(device: DeviceProfile, chip: Chip) -> float:
    return device.ram_bandwidth_gb_s or chip.bandwidth_gb_s or device.ram_measured_gb_s / _MEASURED_SHARE


def _core_operations_per_s(device: DeviceProfile, chip: Chip, tier: int) -> float:
    probed_mhz = device.clusters[tier].max_khz / 1000 if device.clusters else 0
    known_mhz = chip.cpu_mhz if power_modes(device) else probed_mhz or chip.cpu_mhz
    mhz = min(known_mhz or _unknown_processor(device).cpu_mhz, _MOST_SUSTAINED_MHZ)
    fast_core = 1e9 * device.core_gflops or 1e6 * mhz * _operations_per_cycle(device)
    return fast_core * (_SLOWER_TIER_SHARE if tier else 1)


def _operations_per_cycle(device: DeviceProfile) -> int:
    """Returns a fast core's peak in 32-bit floats. Its instruction set tells its generation."""
    flags = set(device.cpu_flags)
    if not _is_arm(device):
        return 8 if _lacks_avx2(device) else 32
    if "i8mm" in flags or device.cpu_model.startswith("Apple"):
        return 32
    return 8 if "asimd" in flags and "asimddp" not in flags else 16
