"""Power draw and power mode, from sysfs."""

import re

from edge_tuner.hardware.sysroot import Sysroot

_RAPL = "sys/class/powercap/intel-rapl:0"
# The rails that make up a Jetson's whole draw, by board. Summing all of them would count twice.
_WHOLE_DRAW = (("VDD_IN",), ("VIN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))


def board_power_w(root: Sysroot) -> float | None:
    rails: dict[str, float | None] = {}
    for monitor in root.glob("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*"):
        for channel in (1, 2, 3):
            millivolts, milliamps = (
                root.reading(f"{monitor}/{kind}{channel}_input") for kind in ("in", "curr")
            )
            watts = None if millivolts is None or milliamps is None else millivolts * milliamps / 1e6
            rails[root.text(f"{monitor}/in{channel}_label")] = watts
    for monitor in root.glob("sys/bus/i2c/drivers/ina238/*/hwmon/hwmon*"):  # Thor's input
        microwatts = root.reading(f"{monitor}/power1_input")
        rails["VIN"] = None if microwatts is None else microwatts / 1e6
    parts = next(
        ([rails[name] for name in names] for names in _WHOLE_DRAW if rails.keys() >= set(names)), [None]
    )
    return None if None in parts else sum(part or 0 for part in parts)


def battery_power_w(root: Sysroot) -> float | None:
    """A battery shows the system's draw only while it is discharging."""
    watts = 0.0
    for battery in root.glob("sys/class/power_supply/BAT*"):
        if root.text(f"{battery}/status") == "Discharging":
            by_current = root.number(f"{battery}/current_now") * root.number(f"{battery}/voltage_now") / 1e12
            watts += root.number(f"{battery}/power_now") / 1e6 or by_current
    return watts or None


class PackagePower:
    """The CPU package's draw since the last reading, from RAPL's counter. That usually needs root."""

    def __init__(self, root: Sysroot) -> None:
        self._root = root
        self._last: tuple[float, int] | None = None

    def read_w(self, now: float) -> float | None:
        microjoules, last = self._root.reading(f"{_RAPL}/energy_uj"), self._last
        self._last = None if microjoules is None else (now, microjoules)
        if microjoules is None or last is None or now <= last[0]:
            return None
        used = microjoules - last[1]
        used += self._root.number(f"{_RAPL}/max_energy_range_uj") if used < 0 else 0  # the counter wraps
        return used / 1e6 / (now - last[0]) if used >= 0 else None


def power_mode(root: Sysroot) -> str | None:
    """A Jetson's nvpmodel mode, whose ids differ by board, or a laptop's platform profile."""
    if status := re.search(r"pmode:(\d+)", root.text("var/lib/nvpmodel/status")):
        named = re.search(
            rf"^\s*<\s*POWER_MODEL\s+ID={int(status[1])}\s+NAME=(\S+)",
            root.text("etc/nvpmodel.conf"),
            re.MULTILINE,
        )
        return named[1] if named else f"mode {int(status[1])}"
    return root.text("sys/firmware/acpi/platform_profile") or None
