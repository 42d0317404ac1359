"""Sizes the pieces of a transfer, so that they fill the link but make no long queue on it."""

import math

from edge_tuner.schema.units import KIB

CALLS_IN_FLIGHT = 8

_SMALLEST_CALL_BYTES = 4 * KIB
_FIRST_CALL_BYTES = 16 * KIB
_LARGEST_CALL_BYTES = 512 * KIB
_LONGEST_QUEUE_S = 0.15


class Pacer:
    """Says how many bytes the next call may carry. The sender makes one for each transfer.

    Keep-alives and all other calls wait behind what is in flight. A fixed amount that fills a fast link would
    hold them up for many seconds on a slow one, so the amount follows the time that calls take.
    """

    def __init__(self) -> None:
        self.call_bytes = _FIRST_CALL_BYTES
        self._quickest_s = math.inf  # stands for the link's delay with no queue

    def note_answer(self, allowed_bytes: int, took_s: float) -> None:
        """Takes the time of a call, with what `call_bytes` was when that call was made."""
        self._quickest_s = min(self._quickest_s, took_s)
        wanted_s = self._quickest_s + _LONGEST_QUEUE_S
        growth = 2 if took_s < wanted_s / 2 else wanted_s / took_s
        self.call_bytes = max(_SMALLEST_CALL_BYTES, min(int(allowed_bytes * growth), _LARGEST_CALL_BYTES))
