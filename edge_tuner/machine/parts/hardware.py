"""A machine's hardware and its sensors."""

import threading
from pathlib import Path

from edge_tuner.engines.children.bandwidth import BandwidthRequest, measure_in_child
from edge_tuner.hardware.bandwidth import keep_measured
from edge_tuner.hardware.probe import probe
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.results.folder import REQUESTS_FILE, is_being_written, runs_folder
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.device import DeviceProfile, Reading
from edge_tuner.schema.plan.disturbance import is_busy_machine
from edge_tuner.schema.units import MIB

_MEASURED_BYTES = 512 * MIB  # several times the cache of a large processor
_LEAST_MEASURED_BYTES = 64 * MIB
_MOST_THREADS = 16
_LOAD_SAMPLE_S = 0.2


class Hardware:
    def __init__(self) -> None:
        self._sensors: Sensors | None = None
        self._reading = threading.Lock()
        self._measuring = threading.Lock()

    def describe(self, sysroot: str = "") -> DeviceProfile:
        """Probes the machine, or reads a copy of /proc and /sys in the folder `sysroot`."""
        return probe(Path(sysroot) if sysroot else None)

    def read_sensors(self) -> Reading:
        """Loads and some powers are averages since the last reading, so the first has none."""
        with self._reading:
            self._sensors = self._sensors or Sensors()
            return self._sensors.read()

    def measure_bandwidth(self) -> float:
        """Returns the GB/s at which the cores read RAM. Only the first call measures, for about a second.

        It returns 0, and keeps nothing, while the machine is busy or short of memory.
        """
        with self._measuring:
            device = probe()
            if device.ram_measured_gb_s:
                return device.ram_measured_gb_s
            free_bytes = device.cgroup_free_bytes if device.cgroup_limit_bytes else device.ram_available_bytes
            size_bytes = min(_MEASURED_BYTES, min(free_bytes, device.ram_available_bytes) // 4)
            if size_bytes < _LEAST_MEASURED_BYTES or _is_in_use():
                return 0
            threads = max(1, min(device.n_physical, len(device.allowed_cpus), _MOST_THREADS))
            gb_s = measure_in_child(BandwidthRequest(threads, size_bytes))
            keep_measured(device, gb_s)
            return gb_s


def _is_in_use() -> bool:
    """Returns whether a run, real engines or other programs would disturb a measurement, or be disturbed."""
    import psutil

    from edge_tuner.session.engines.machine_lock import MachineLock  # Few commands need the session's code.

    if is_busy_machine(psutil.cpu_percent(_LOAD_SAMPLE_S) / 100):
        return True
    try:
        if any(is_being_written(path.parent) for path in runs_folder().glob(f"*/{REQUESTS_FILE}")):
            return True
        with MachineLock().hold():
            return False
    except (EdgeTunerError, OSError):
        return True
