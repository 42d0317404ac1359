"""A machine's hardware and its sensors."""

import threading
from pathlib import Path

from edge_tuner.hardware.probe import probe
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.schema.plan.device import DeviceProfile, Reading


class Hardware:
    def __init__(self) -> None:
        self._sensors: Sensors | None = None
        self._reading = threading.Lock()

    def describe(self, sysroot: str = "") -> DeviceProfile:
        """Probes the machine, or reads a copy of /proc and /sys in the folder `sysroot`."""
        return probe(Path(sysroot) if sysroot else None)

    def read_sensors(self) -> Reading:
        """Loads and some powers are averages since the last reading, so the first has none."""
        with self._reading:
            self._sensors = self._sensors or Sensors()
            return self._sensors.read()
