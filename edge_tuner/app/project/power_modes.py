"""The power mode that a project is planned for: a choice for a profile, and a fact for a machine."""

from msgspec.structs import replace

from edge_tuner.app.project.sources import Host, ResolvedProject
from edge_tuner.planning.cores import usable_cores
from edge_tuner.planning.power_modes import how_to_change_mode, is_in_mode, known_mode
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.project.project import Project
from edge_tuner.storage.chips import current_mode, in_power_mode, power_modes


def device_in_mode(project: Project, host: Host, resolved: ResolvedProject) -> DeviceProfile:
    """Returns the whole device in the mode that is planned for. Raises BadInputError for one it lacks."""
    profile = resolved.other_device
    if not profile:
        return host.device_now
    if project.power_mode:
        return in_power_mode(profile, project.power_mode)
    return in_power_mode(profile, profile.power_mode) if known_mode(profile, profile.power_mode) else profile


def without_foreign_mode(project: Project, profile: DeviceProfile | None) -> Project:
    """Returns the project without a mode that was chosen for another device. A machine has no `profile`."""
    return project if profile and known_mode(profile, project.power_mode) else replace(project, power_mode="")


def why_not_in_mode(device: DeviceProfile, wanted: str) -> str:
    """Returns why a machine cannot be planned for in the wanted mode, or nothing if it is in that mode."""
    if not wanted or is_in_mode(device, wanted):
        return ""
    if not device.power_mode:
        return f"{device.title} reports no power mode, so it cannot be planned for in {wanted}."
    return (
        f"{device.title} is in the power mode {device.power_mode}, and so is planned for in that, "
        f"not in {wanted}. {how_to_change_mode(device)}"
    )


def mode_warnings(project: Project, device: DeviceProfile, *, is_profile: bool) -> tuple[str, ...]:
    """Returns where the plan falls short of the project's mode. `device` is that of `device_in_mode`."""
    if not is_profile:
        return tuple(filter(None, [why_not_in_mode(device, project.power_mode)]))
    mode = known_mode(device, project.power_mode)
    if not mode or device.n_logical >= mode.cores:
        return ()
    return (
        f"{mode.name} has {mode.cores} cores online, but this profile has only {device.n_logical}. "
        "Probe the device in that mode to plan with all of them.",
    )


def mode_choices(profile: DeviceProfile) -> dict[str, str]:
    """Returns the label of each mode that can be chosen, by its name, slowest first."""
    return {
        mode.name: f"{mode.name}\t{mode.cores} cores, {mode.bandwidth_gb_s:g} GB/s"
        for mode in power_modes(profile)
    }


def mode_sentence(device: DeviceProfile, *, is_profile: bool) -> str:
    """Returns the device's mode and how to get another, or nothing for a device without modes."""
    mode = current_mode(device)
    if not is_profile:
        advice = f"{how_to_change_mode(device)} Then probe again."
        return f"Power mode: {device.power_mode}. {advice}" if device.power_mode else ""
    if not mode:
        return f"Power mode: {device.power_mode}." if device.power_mode else ""
    name = device.power_mode or f"not known, so {mode.name} is assumed"
    return f"Power mode: {name}, with {len(usable_cores(device))} cores. Choose another in the Device menu."
