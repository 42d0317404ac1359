"""Recognises a device's chips in the bundled table, and selects among its power modes.

A profile need not hold the figures itself, so they also reach probes, and profiles that were copied earlier.
"""

import re
from functools import cache, lru_cache

from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.chips import Chip, ChipTable, PowerMode
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.rates import Rates
from edge_tuner.schema.units import GIB
from edge_tuner.storage.files.document import read_bundled_document
from edge_tuner.storage.places import bundled


@cache
def chip_table() -> ChipTable:
    return read_bundled_document(bundled("profiles/chips.yaml")).convert(ChipTable)


@cache
def fitted_rates() -> Rates:
    return read_bundled_document(bundled("profiles/rates.yaml")).convert(Rates)


def processor_of(device: DeviceProfile) -> Chip | None:
    """Returns the device's processor, which includes a GPU that shares its memory, if it is known."""
    names = device.name, device.cpu_model, device.gpu_name if device.has_unified_gpu else ""
    return _first_match(names, device.ram_total_bytes, device.n_physical, is_gpu=False)


def discrete_gpu_of(device: DeviceProfile) -> Chip | None:
    """Returns the device's GPU, if that has memory of its own and is known."""
    if not device.has_gpu or device.has_unified_gpu:
        return None
    return _first_match((device.gpu_name,), device.gpu_mem_bytes, 0, is_gpu=True)


@lru_cache(maxsize=64)
def _first_match(names: tuple[str, ...], ram_bytes: int, cores: int, *, is_gpu: bool) -> Chip | None:
    for chip in chip_table().gpus if is_gpu else chip_table().processors:
        is_too_large = 0 < chip.most_ram_gib * GIB < ram_bytes or 0 < chip.most_cores < cores
        pattern = chip.pattern or rf"\b{chip.name}\b"
        if not is_too_large and any(re.search(pattern, name, re.IGNORECASE) for name in names):
            return chip
    return None


def power_modes(device: DeviceProfile) -> tuple[PowerMode, ...]:
    """Returns the modes that have known figures, slowest first. Most devices have none."""
    chip = processor_of(device)
    return chip.modes if chip else ()


def current_mode(device: DeviceProfile) -> PowerMode | None:
    """Returns the mode that the profile names, or the fastest if it names none. None if that is not known."""
    modes = power_modes(device)
    if not device.power_mode:
        return modes[-1] if modes else None
    return _mode_named(device.power_mode, modes)


def in_power_mode(device: DeviceProfile, name: str) -> DeviceProfile:
    """Returns the profile as it would be in that mode, with only the cores that the mode leaves online.

    Raises BadInputError if the device has no such mode. Nothing is ever changed on a board.
    """
    modes = power_modes(device)
    if not modes:
        raise BadInputError(f"No power modes are known for {device.title}.")
    if not (mode := _mode_named(name, modes)):
        known = ", ".join(mode.name for mode in modes)
        raise BadInputError(f"{device.title} has no power mode {name}. It has {known}.")
    cpus = device.allowed_cpus or tuple(range(device.n_logical))
    if len(cpus) > mode.cores:
        device = replace(device, allowed_cpus=cpus[: mode.cores])
    return replace(device, power_mode=mode.name)


def _mode_named(name: str, modes: tuple[PowerMode, ...]) -> PowerMode | None:
    """An AGX Orin calls its 30W mode MODE_30W, and people say MAXN for an Orin Nano's MAXN_SUPER."""
    by_name = {mode.name: mode for mode in modes}
    wanted = re.sub(r"[\s-]+", "_", name.strip().upper()).removeprefix("MODE_").replace("_W", "W")
    return by_name.get(wanted) or by_name.get(f"{wanted}_SUPER")
