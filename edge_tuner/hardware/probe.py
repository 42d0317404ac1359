"""Builds the profile of this machine, or of a captured one."""

import os
import platform
import sys
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.hardware import cgroup
from edge_tuner.hardware.bandwidth import with_measured_bandwidth
from edge_tuner.hardware.boards import board_name, jetpack, unified_board
from edge_tuner.hardware.cpus import macos, windows
from edge_tuner.hardware.cpus.topology import Topology, read_topology
from edge_tuner.hardware.gpus import drm, metal
from edge_tuner.hardware.gpus.adapters import with_adapters
from edge_tuner.hardware.gpus.nvml import read_gpus
from edge_tuner.hardware.npus import read_npus
from edge_tuner.hardware.power import power_mode
from edge_tuner.hardware.stated import with_stated_figures
from edge_tuner.hardware.sysroot import Sysroot
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import Accelerator, DeviceProfile, Gpu

_FP16_FLAGS = {"asimdhp", "avx512_fp16"}


def probe(sysroot: Path | None = None) -> DeviceProfile:
    """With `sysroot`, a copy of another machine's `/proc` and `/sys`, nothing of this one is read."""
    if sysroot is not None:
        if not (sysroot / "proc/cpuinfo").is_file():
            raise BadInputError(f"{sysroot} is not a captured system: it has no proc/cpuinfo.")
        root = Sysroot(sysroot)
        device = _with_nvidia_gpus(replace(_read_linux(root), source="capture"), root, [])
        return with_adapters(device, drm.read_adapters(root, device.cpu_model, device.ram_total_bytes))
    root = Sysroot()
    if sys.platform == "win32":
        from edge_tuner.hardware.gpus import dxgi

        device = _with_memory(_described(windows.read_topology()))
        adapters = dxgi.read_adapters()
    elif sys.platform == "darwin":
        device = _with_memory(_described(macos.read_topology()))
        adapters = metal.read_adapters(device.ram_total_bytes)
    else:
        device = replace(_read_linux(root), allowed_cpus=tuple(sorted(os.sched_getaffinity(0))))
        adapters = drm.read_adapters(root, device.cpu_model, device.ram_total_bytes)
    arch = platform.machine().lower().replace("amd64", "x86_64")
    device = _with_nvidia_gpus(replace(device, arch=arch, source="probe"), root, read_gpus())
    return with_measured_bandwidth(with_stated_figures(with_adapters(device, adapters)))


def _described(cpu: Topology) -> DeviceProfile:
    device = DeviceProfile(
        arch=cpu.arch,
        cpu_model=cpu.model,
        cpu_flags=cpu.flags,
        n_logical=len(cpu.online),
        n_physical=len(cpu.cores),
        clusters=cpu.clusters,
        cores=cpu.cores,
        allowed_cpus=cpu.online,
        supports_fp16=not _FP16_FLAGS.isdisjoint(cpu.flags),
    )
    return replace(device, supports_bf16=device.cpu_has_bf16)


def _with_memory(device: DeviceProfile) -> DeviceProfile:
    import psutil

    memory = psutil.virtual_memory()
    return replace(
        device,
        host_os=platform.system().lower(),
        ram_total_bytes=memory.total,
        ram_available_bytes=memory.available,
    )


def _read_linux(root: Sysroot) -> DeviceProfile:
    device = _described(read_topology(root))
    memory = root.sizes("proc/meminfo")
    limit, free_under_limit = cgroup.memory_limit(root, memory.get("MemTotal", 0))
    nodes = [root.sizes(f"{node}/meminfo") for node in root.glob("sys/devices/system/node/node[0-9]*")]
    node_sizes = [node["MemTotal"] for node in nodes if node.get("MemTotal")]
    cpuset = cgroup.allowed_cpus(root)
    return replace(
        device,
        name=board_name(root),
        host_os="wsl2" if "microsoft" in root.text("proc/version").lower() else "linux",
        system_release=jetpack(root),
        allowed_cpus=tuple(cpu for cpu in device.allowed_cpus if cpu in cpuset) or device.allowed_cpus,
        numa_nodes=len(nodes),
        numa_node_bytes=min(node_sizes) if len(node_sizes) > 1 else 0,
        ram_total_bytes=memory.get("MemTotal", 0),
        ram_available_bytes=memory.get("MemAvailable", 0),
        cgroup_limit_bytes=limit,
        cgroup_free_bytes=free_under_limit,
        accelerators=read_npus(root),
        power_mode=power_mode(root) or "",
        thermal_zones=tuple(root.text(path) for path in root.glob("sys/class/thermal/thermal_zone*/type")),
    )


def _with_nvidia_gpus(device: DeviceProfile, root: Sysroot, gpus: list[Gpu]) -> DeviceProfile:
    if board := unified_board(root, gpus[0].name if gpus else ""):
        seen = gpus[0] if gpus else Gpu(name=board.name)
        gpus = [
            Gpu(
                name=seen.name,
                mem_bytes=device.ram_total_bytes,
                capability=seen.capability or board.capability,
            )
        ]
        device = replace(device, name=board.name)
    if not gpus:
        return device
    listed = (Accelerator(kind="gpu", vendor="nvidia", name=gpu.name, usable=True) for gpu in gpus)
    return replace(
        replace(device, accelerator="cuda_unified" if board else "cuda_discrete").with_gpu(gpus[0]),
        accelerators=(*listed, *device.accelerators),
        gpus=tuple(gpus) if len(gpus) > 1 else (),
        supports_fp16=True,
    )
