"""Live readings. One that cannot be read is None, never 0. Reading takes milliseconds: do it off any loop."""

import mmap
import time
from collections.abc import Callable, Iterable
from statistics import fmean

import psutil

from edge_tuner.hardware.commands import output_of
from edge_tuner.hardware.gpus.drm import amd_loads
from edge_tuner.hardware.gpus.nvml import ask, gpu_handles
from edge_tuner.hardware.power import PackagePower, battery_power_w, board_power_w, power_mode
from edge_tuner.hardware.sysroot import Sysroot
from edge_tuner.schema.plan.device import Reading

_CPUS = "sys/devices/system/cpu/cpu[0-9]*"
_JETSON_GPU_LOAD = (
    "sys/devices/platform/gpu.0/load",
    "sys/devices/platform/bus@0/17000000.gpu/load",
    "sys/devices/gpu.0/load",
)
_NVML_SLOWDOWN = 0x08 | 0x20 | 0x40 | 0x80  # heat or the power brake; an idle or power-capped GPU is normal
_PI_THROTTLED_NOW = 0b1111


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def cpu_times_s() -> tuple[float, float]:
    """Returns the time of all cores since the machine started, and how much of that they were idle."""
    times = psutil.cpu_times()
    total_s = sum(times) - getattr(times, "guest", 0) - getattr(times, "guest_nice", 0)
    return total_s, times.idle + getattr(times, "iowait", 0)


class Sensors:
    """Loads and some powers are averages since the last reading, so the first has none."""

    def __init__(self, root: Sysroot | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._root = root or Sysroot()
        self._clock = clock
        self._package = PackagePower(self._root)
        self._cpu_times: tuple[float, float] | None = None
        self._throttle_events: float | None = None

    def read(self) -> Reading:
        root = self._root
        with gpu_handles() as handles:
            gpus = [handle for handle in handles if handle is not None]
            loads = [rates.gpu / 100 for gpu in gpus if (rates := ask("DeviceGetUtilizationRates", gpu))]
            # Orin answers some calls with zeros.
            memories = [
                memory for gpu in gpus if (memory := ask("DeviceGetMemoryInfo", gpu)) and memory.total
            ]
            gpu_celsius = [ask("DeviceGetTemperature", gpu, 0) or None for gpu in gpus]
            gpu_w = sum(ask("DeviceGetPowerUsage", gpu) or 0 for gpu in gpus) / 1000
            reasons = [ask("DeviceGetCurrentClocksThrottleReasons", gpu) for gpu in gpus]
        jetson_load = [thousandths / 1000 for thousandths in _known(map(root.reading, _JETSON_GPU_LOAD))]
        zones = _known(map(root.reading, root.glob("sys/class/thermal/thermal_zone*/temp")))
        khz = _known(map(root.reading, root.glob(f"{_CPUS}/cpufreq/scaling_cur_freq")))
        powers = {
            "board": board_power_w(root),
            "battery": battery_power_w(root),
            "GPU": gpu_w or None,
            "CPU package": self._package.read_w(self._clock()),
        }
        source = next((name for name, watts in powers.items() if watts is not None), "")
        throttles = [
            *(bool(each & _NVML_SLOWDOWN) for each in reasons if each is not None),
            *self._cpu_throttles(),
        ]
        pages = root.text("proc/vmstat").partition("\npswpin ")[2].partition("\n")[0]
        return Reading(
            cpu_load=self._cpu_load(),
            cpu_mhz=fmean(khz) / 1000 if khz else self._described_mhz(),
            ram_available_bytes=psutil.virtual_memory().available,
            swapped_bytes=int(pages) * mmap.PAGESIZE if pages.isdecimal() else None,
            gpu_load=max(jetson_load or [*loads, *amd_loads(root)], default=None),
            gpu_used_bytes=sum(memory.total - memory.free for memory in memories) if memories else None,
            temperature_c=max(
                _known([*(zone / 1000 for zone in zones if 0 < zone < 150_000), *gpu_celsius]), default=None
            ),
            power_w=powers.get(source),
            power_source=source,
            power_mode=power_mode(root),
            throttled=any(throttles) if throttles else None,
        )

    def _cpu_load(self) -> float | None:
        last = self._cpu_times
        total, idle = cpu_times_s()
        self._cpu_times = total, idle
        return min(1, max(0, 1 - (idle - last[1]) / (total - last[0]))) if last and total > last[0] else None

    def _described_mhz(self) -> float | None:
        """Virtual machines have no cpufreq."""
        mhz = self._root.pairs("proc/cpuinfo", ":").get("cpu MHz", "")
        return float(mhz) if mhz.replace(".", "", 1).isdecimal() else None

    def _throttle_counters(self) -> list[str]:
        """Returns the files that count throttling since boot: Intel's for heat, and Orin's for current."""
        root = self._root
        counters = root.glob(f"{_CPUS}/thermal_throttle/*_throttle_count")
        for monitor in root.glob("sys/class/hwmon/hwmon*"):
            if root.text(f"{monitor}/name") == "soctherm_oc":
                counters += root.glob(f"{monitor}/oc*_event_cnt")
        return counters

    def _cpu_throttles(self) -> list[bool]:
        root, signs = self._root, []
        for cooler in root.glob("sys/class/thermal/cooling_device*"):
            limits_clocks = root.text(f"{cooler}/type").startswith(("cpufreq", "thermal-cpufreq", "devfreq"))
            if limits_clocks and (state := root.reading(f"{cooler}/cur_state")) is not None:
                signs.append(state > 0)
        if counts := _known(map(root.reading, self._throttle_counters())):
            signs += [] if self._throttle_events is None else [sum(counts) > self._throttle_events]
            self._throttle_events = sum(counts)
        if "Raspberry Pi" in root.text("proc/device-tree/model"):
            _, found, flags = output_of("vcgencmd", "get_throttled").strip().partition("throttled=0x")
            signs += [bool(int(flags, 16) & _PI_THROTTLED_NOW)] if found else []
        return signs
