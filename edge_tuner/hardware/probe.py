"""Builds the profile of this machine, or of a captured one."""

import os
import platform
import sys
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.hardware import cgroup
from edge_tuner.hardware.boards import board_name, unified_board
from edge_tuner.hardware.cpu import read_topology
from edge_tuner.hardware.nvml import Gpu, read_gpus
from edge_tuner.hardware.sysroot import Sysroot
from edge_tuner.schema.device import Accelerator, Cluster, DeviceProfile
from edge_tuner.schema.errors import BadInputError

_BF16_FLAGS = {"bf16", "avx512_bf16", "amx_bf16"}
_FP16_FLAGS = {"asimdhp", "avx512_fp16"}


def probe(sysroot: Path | None = None) -> DeviceProfile:
    """With `sysroot`, a copy of another machine's `/proc` and `/sys`, nothing of this one is read."""
    if sysroot is not None:
        if not (sysroot / "proc/cpuinfo").is_file():
            raise BadInputError(f"{sysroot} is not a captured system: it has no proc/cpuinfo.")
        root = Sysroot(sysroot)
        return _with_gpu(replace(_read_linux(root), source="capture"), root, [])
    root = Sysroot()
    device = _read_linux(root) if sys.platform == "linux" else _read_portably()
    if hasattr(os, "sched_getaffinity"):
        device = replace(device, allowed_cpus=tuple(sorted(os.sched_getaffinity(0))))
    return _with_gpu(replace(device, arch=platform.machine().lower(), source="probe"), root, read_gpus())


def _read_linux(root: Sysroot) -> DeviceProfile:
    cpu = read_topology(root)
    memory = root.sizes("proc/meminfo")
    limit, free_under_limit = cgroup.memory_limit(root, memory.get("MemTotal", 0))
    nodes = [root.sizes(f"{node}/meminfo") for node in root.glob("sys/devices/system/node/node[0-9]*")]
    node_sizes = [node["MemTotal"] for node in nodes if node.get("MemTotal")]
    cpuset = cgroup.allowed_cpus(root)
    return DeviceProfile(
        name=board_name(root),
        host_os="wsl2" if "microsoft" in root.text("proc/version").lower() else "linux",
        arch=cpu.arch,
        cpu_model=cpu.model,
        cpu_flags=cpu.flags,
        n_logical=len(cpu.online),
        n_physical=len(cpu.cores),
        clusters=cpu.clusters,
        cores=cpu.cores,
        allowed_cpus=tuple(number for number in cpu.online if number in cpuset) or cpu.online,
        numa_nodes=len(nodes),
        numa_node_bytes=min(node_sizes) if len(node_sizes) > 1 else 0,
        ram_total_bytes=memory.get("MemTotal", 0),
        ram_available_bytes=memory.get("MemAvailable", 0),
        cgroup_limit_bytes=limit,
        cgroup_free_bytes=free_under_limit,
        supports_bf16=not _BF16_FLAGS.isdisjoint(cpu.flags),
        supports_fp16=not _FP16_FLAGS.isdisjoint(cpu.flags),
        thermal_zones=tuple(root.text(path) for path in root.glob("sys/class/thermal/thermal_zone*/type")),
    )


def _read_portably() -> DeviceProfile:
    """What psutil knows: counts and memory, but no speed tiers."""
    import psutil

    logical = psutil.cpu_count() or 1
    physical = psutil.cpu_count(logical=False) or logical
    paired = min(physical, logical - physical)  # cores with two threads are numbered first
    cores = (
        [(2 * core, 2 * core + 1) for core in range(paired)],
        [(cpu,) for cpu in range(2 * paired, logical)],
    )
    memory = psutil.virtual_memory()
    return DeviceProfile(
        host_os=platform.system().lower(),
        cpu_model=platform.processor(),
        n_logical=logical,
        n_physical=physical,
        clusters=(Cluster(cpus=tuple(range(logical))),),
        cores=(*cores[0], *cores[1]),
        allowed_cpus=tuple(range(logical)),
        ram_total_bytes=memory.total,
        ram_available_bytes=memory.available,
    )


def _with_gpu(device: DeviceProfile, root: Sysroot, gpus: list[Gpu]) -> DeviceProfile:
    if board := unified_board(root, gpus[0].name if gpus else ""):
        capability = (gpus[0].capability if gpus else None) or board.capability
        gpus = [Gpu(gpus[0].name if gpus else board.name, device.ram_total_bytes, 0, capability)]
        device = replace(device, name=board.name)
    if not gpus:
        return device
    gpu = gpus[0]
    return replace(
        device,
        accelerator="cuda_unified" if board else "cuda_discrete",
        accelerators=tuple(
            Accelerator(kind="gpu", vendor="nvidia", name=each.name, usable=True) for each in gpus
        ),
        gpu_name=gpu.name,
        gpu_mem_bytes=gpu.total_bytes,
        gpu_free_bytes=gpu.free_bytes,
        gpu_capability=gpu.capability,
        supports_bf16=gpu.capability is not None and gpu.capability >= (8, 0),
        supports_fp16=True,
    )
