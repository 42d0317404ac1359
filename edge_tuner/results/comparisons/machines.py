"""Where a stored run was made, and on what hardware."""

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.units import count_of, format_bytes

_OVER_SSH = "ssh://"
_LOCAL = "local"  # not "this machine", since the run may have been copied from another


def far_host(info: RunInfo) -> str:
    """Returns the HOST[:PORT] on which a run was made over SSH, and nothing for any other run."""
    device = info.project.device
    return device.removeprefix(_OVER_SSH).rpartition("@")[2] if device.startswith(_OVER_SSH) else ""


def machine_name(info: RunInfo) -> str:
    return far_host(info) or _LOCAL


def differing_hardware(ours: RunInfo, theirs: RunInfo) -> dict[str, tuple[str, str]]:
    """Returns each fact that differs, as it was on both sides. Attached engines' hardware is not known."""
    devices = _device_of(ours), _device_of(theirs)
    if not (devices[0] and devices[1]):
        return {}
    left, right = _hardware(devices[0]), _hardware(devices[1])
    return {name: (left[name] or "–", right[name] or "–") for name in left if left[name] != right[name]}


def _device_of(info: RunInfo) -> DeviceProfile | None:
    return next((run.plan.device for run in (info, *info.services.values()) if run.plan), None)


def _hardware(device: DeviceProfile) -> dict[str, str]:
    """Leaves out what changes from one probe to the next, such as the free memory."""
    has_gpu_memory = device.has_gpu and not device.has_unified_gpu
    return {
        "processor": device.cpu_model,
        "cores": f"{count_of(device.n_physical, 'core')}, {count_of(device.n_logical, 'thread')}",
        "RAM": format_bytes(device.ram_total_bytes),
        "GPU": ", ".join(gpu.name for gpu in device.every_gpu),
        "GPU memory": format_bytes(device.gpu_mem_bytes) if has_gpu_memory else "",
        "system": " on ".join(filter(None, (device.system_release or device.host_os, device.arch))),
    }
