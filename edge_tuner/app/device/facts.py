"""A device in words, as both the Device page and `probe` show it."""

from collections.abc import Callable
from typing import TypeVar

from edge_tuner.schema.plan.device import Cluster, DeviceProfile, Gpu, Reading
from edge_tuner.schema.plan.gpu_backends import BACKENDS
from edge_tuner.schema.units import count_of, format_bytes, name_cpus
from edge_tuner.sizing.pool import unified_gpu_limit_bytes

Fact = tuple[str, str]  # a name and its value, as a row of a table

_Value = TypeVar("_Value")

_UNKNOWN = "unknown"
_VECTOR_FLAGS = (
    "avx2",
    "avx512f",
    "avx512_bf16",
    "amx_bf16",
    "asimd",
    "asimddp",
    "i8mm",
    "sve",
    "sve2",
    "bf16",
)


def _size_text(size_bytes: int) -> str:
    return format_bytes(size_bytes) if size_bytes else _UNKNOWN


def tier_title(cluster: Cluster) -> str:
    name = f"{cluster.label} cores" if cluster.label else "One speed tier"
    return f"{name} · {cluster.max_khz / 1e6:.1f} GHz" if cluster.max_khz else name


def processor_facts(device: DeviceProfile) -> list[Fact]:
    cores = count_of(device.n_physical, "core") if device.n_physical else _UNKNOWN
    if device.n_logical:
        cores += f", {count_of(device.n_logical, 'thread')}"
    system = " on ".join(part for part in (device.system_release or device.host_os, device.arch) if part)
    return [
        ("Processor", device.cpu_model or _UNKNOWN),
        ("System", system or _UNKNOWN),
        ("Cores", cores),
        ("Allowed CPUs", name_cpus(device.allowed_cpus) or "all"),
        ("Vector instructions", _vector_instructions(device)),
    ]


def _vector_instructions(device: DeviceProfile) -> str:
    if not device.cpu_flags:
        return _UNKNOWN
    return ", ".join(flag for flag in _VECTOR_FLAGS if flag in device.cpu_flags) or "none that engines use"


def memory_facts(device: DeviceProfile) -> list[Fact]:
    limit = f"{_size_text(device.cgroup_limit_bytes)}, {format_bytes(device.cgroup_free_bytes)} free"
    available = "Available, assumed" if device.free_memory_is_assumed else "Available when probed"
    return [
        ("Total RAM", _size_text(device.ram_total_bytes)),
        (available, _size_text(device.ram_available_bytes)),
        ("Control-group limit", limit if device.cgroup_limit_bytes else "none found"),
        ("NUMA nodes", str(device.numa_nodes or _UNKNOWN)),
    ]


def accelerator_facts(device: DeviceProfile) -> list[Fact]:
    has_unused_gpu = any(accelerator.kind == "gpu" for accelerator in device.accelerators)
    facts = [] if device.has_gpu else [("GPU", "none that is used" if has_unused_gpu else "none found")]
    for gpu in device.every_gpu:
        facts += _gpu_facts(device, gpu)
    if device.has_gpu:
        facts.append(("Back end", BACKENDS[device.gpu_backend].label))
    for accelerator in device.accelerators:
        name = accelerator.name or f"{accelerator.vendor} {accelerator.kind}"
        if accelerator.kind != "gpu":
            facts.append(("Present, not used", name))
        elif accelerator.reason or not accelerator.usable:
            facts.append(("Present, not used", f"{name}. {accelerator.reason}".strip()))
    facts.append(("bfloat16", _yes_or_no(device.supports_bf16)))
    return facts


def _gpu_facts(device: DeviceProfile, gpu: Gpu) -> list[Fact]:
    """Returns one row for a GPU among several, and a row for each fact of the only one."""
    memory = _gpu_memory_text(device, gpu)
    capability = ".".join(map(str, gpu.capability or ())) or _UNKNOWN
    if device.gpus:
        text = f"{gpu.name}: {memory}"
        return [(f"GPU {gpu.index}", f"{text}, capability {capability}" if device.cuda else text)]
    facts = [("GPU", gpu.name or _UNKNOWN), ("GPU memory", memory)]
    return [*facts, ("Compute capability", capability)] if device.cuda else facts


def _gpu_memory_text(device: DeviceProfile, gpu: Gpu) -> str:
    if limit_bytes := unified_gpu_limit_bytes(device):
        return f"shared with the CPU, up to {format_bytes(limit_bytes)}"
    if device.has_unified_gpu:
        return "shared with the CPU"
    if gpu.free_bytes:
        return f"{_size_text(gpu.mem_bytes)}, {format_bytes(gpu.free_bytes)} free"
    return _size_text(gpu.mem_bytes)


def sensor_facts(reading: Reading) -> list[Fact]:
    power_name = f"Power, {reading.power_source}" if reading.power_source else "Power"
    return [
        ("CPU load", _sensor_text(reading.cpu_load, "{:.0%}".format)),
        ("CPU frequency", _sensor_text(reading.cpu_mhz, lambda mhz: f"{mhz / 1000:.2f} GHz")),
        ("Available RAM", _sensor_text(reading.ram_available_bytes, format_bytes)),
        ("GPU load", _sensor_text(reading.gpu_load, "{:.0%}".format)),
        ("Temperature", _sensor_text(reading.temperature_c, "{:.0f} °C".format)),
        (power_name, _sensor_text(reading.power_w, "{:.1f} W".format)),
        ("Power mode", _sensor_text(reading.power_mode, str)),
        ("Throttled", _sensor_text(reading.throttled, _yes_or_no)),
    ]


def _sensor_text(value: _Value | None, to_text: Callable[[_Value], str]) -> str:
    return "unavailable" if value is None else to_text(value)


def _yes_or_no(answer: bool) -> str:
    return "yes" if answer else "no"
