"""A device in words, as both the Device page and `probe` show it."""

from edge_tuner.schema.device import Cluster, DeviceProfile
from edge_tuner.schema.units import count_of, format_bytes, format_cpus

Fact = tuple[str, str]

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


def _size(size: int) -> str:
    return format_bytes(size) if size else _UNKNOWN


def tier_title(cluster: Cluster) -> str:
    name = f"{cluster.label} cores" if cluster.label else "One speed tier"
    return f"{name} · {cluster.max_khz / 1e6:.1f} GHz" if cluster.max_khz else name


def processor_facts(device: DeviceProfile) -> list[Fact]:
    cores = count_of(device.n_physical, "core") if device.n_physical else _UNKNOWN
    vector = ", ".join(flag for flag in _VECTOR_FLAGS if flag in device.cpu_flags)
    return [
        ("Processor", device.cpu_model or _UNKNOWN),
        ("System", " on ".join(filter(None, (device.host_os, device.arch))) or _UNKNOWN),
        ("Cores", f"{cores}, {count_of(device.n_logical, 'thread')}" if device.n_logical else cores),
        ("Allowed CPUs", format_cpus(device.allowed_cpus) or "all"),
        ("Vector instructions", vector or ("none that engines use" if device.cpu_flags else _UNKNOWN)),
    ]


def memory_facts(device: DeviceProfile) -> list[Fact]:
    limit = f"{_size(device.cgroup_limit_bytes)}, {format_bytes(device.cgroup_free_bytes)} free"
    return [
        ("Total RAM", _size(device.ram_total_bytes)),
        ("Available when probed", _size(device.ram_available_bytes)),
        ("Control-group limit", limit if device.cgroup_limit_bytes else "none"),
        ("NUMA nodes", str(device.numa_nodes or _UNKNOWN)),
    ]


def accelerator_facts(device: DeviceProfile) -> list[Fact]:
    facts = [("NVIDIA GPU", (device.gpu_name or _UNKNOWN) if device.cuda else "none found")]
    if device.cuda:
        free = f", {format_bytes(device.gpu_free_bytes)} free" if device.gpu_free_bytes else ""
        unified = device.accelerator == "cuda_unified"
        facts.append(("GPU memory", "shared with the CPU" if unified else _size(device.gpu_mem_bytes) + free))
        facts.append(("Compute capability", ".".join(map(str, device.gpu_capability or ())) or _UNKNOWN))
    unused = device.accelerators[1:] if device.cuda else device.accelerators
    facts += [("Present, not used", each.name or f"{each.vendor} {each.kind}") for each in unused]
    return [*facts, ("bfloat16", "yes" if device.supports_bf16 else "no")]
