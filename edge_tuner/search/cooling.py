"""Waits for a hot device, so that a trial does not pay for the heat of the one before."""

from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.search.rig import Rig

_ALWAYS_COOL_C = 60
_RISE_C = 8  # above where it began: a board that idles hot would never get lower
_LOOK_EVERY_S = 1
_LONGEST_WAIT_S = 180


class Cooling:
    """Knows how warm the device was at first. Each search makes one, and waits on it before a run."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        first = rig.sensors()
        self._cool_c = max(_ALWAYS_COOL_C, (first.temperature_c or 0) + _RISE_C)
        self._always_throttled = first.throttled  # as under a power cap, which waiting does not lift

    def wait(self, most_s: float) -> None:
        """Returns once the device is cool and not throttled, or after `most_s` at the latest."""
        until_s = self._rig.clock() + min(most_s, _LONGEST_WAIT_S)
        while not self._rig.simulated and self._rig.clock() < until_s:
            reading = self._rig.sensors()
            if (reading.temperature_c or 0) > self._cool_c:
                self._rig.tell(
                    SearchStatus(f"Cooling from {reading.temperature_c:.0f} to {self._cool_c:.0f} °C")
                )
            elif reading.throttled and not self._always_throttled:
                self._rig.tell(SearchStatus("Waiting for throttling to end"))
            else:
                return
            self._rig.pause(_LOOK_EVERY_S)
