"""Compares the power mode of a plan with that of a machine, a calibration or a deployment."""

from msgspec.structs import replace

from edge_tuner.schema.plan.chips import PowerMode
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.storage.chips import current_mode, power_modes

_ON_A_JETSON = "run `sudo nvpmodel -m ID` on it, with the mode's ID from /etc/nvpmodel.conf"


def known_mode(device: DeviceProfile, name: str | None) -> PowerMode | None:
    """Returns the device's mode of that name, if its figures are known."""
    return current_mode(replace(device, power_mode=name)) if name else None


def is_in_mode(device: DeviceProfile, name: str | None) -> bool:
    """Returns whether the device is in that mode, by any spelling. No name matches only no mode."""
    if (name or "") == device.power_mode:
        return True
    mode = known_mode(device, name)
    return mode is not None and mode == known_mode(device, device.power_mode)


def title_with_mode(device: DeviceProfile) -> str:
    return f"{device.title} in the power mode {device.power_mode}" if device.power_mode else device.title


def how_to_change_mode(device: DeviceProfile) -> str:
    way = _ON_A_JETSON if power_modes(device) else "use its system's power settings"
    return f"Edge Tuner never changes a power mode. To change it yourself, {way}."


def other_mode_warning(planned: DeviceProfile, mode_now: str | None) -> str:
    """Returns a warning if a machine is in another mode than its plan is for, and otherwise nothing."""
    if not (planned.power_mode and mode_now) or is_in_mode(planned, mode_now):
        return ""
    return (
        f"It was planned for the power mode {planned.power_mode}, but the machine is in {mode_now}, "
        f"so its speed will differ. {how_to_change_mode(planned)}"
    )
