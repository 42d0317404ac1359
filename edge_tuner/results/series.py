"""A run's records as the curves of its charts."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_tuner.results.metrics import percentile
from edge_tuner.schema.records import RequestRecord

ROLLING_WINDOW_S = 10
ROLLING_REQUESTS = 20  # the window grows until it holds this many
_ROLLING_POINTS = 120

Floats = NDArray[np.float64]


class Curve(NamedTuple):
    x: Floats
    y: Floats


class _Columns(NamedTuple):
    engine: Floats
    arrival_s: Floats
    dispatched_s: Floats
    ended_s: Floats
    ttfb_ms: Floats
    warmup: Floats
    lost: Floats


def _row(record: RequestRecord) -> list[float]:
    lost = record.state in ("failed", "rejected")
    values = (
        record.engine,
        record.arrival_s,
        record.dispatched_s,
        record.ended_s,
        None if lost else record.ttfb_ms,
    )
    return [*(np.nan if value is None else value for value in values), record.warmup, lost]


class Series:
    """Each ended request is converted once, so that a redraw stays quick in a long run."""

    def __init__(self) -> None:
        self._ended = array("d")
        self._ended_count = 0
        self.update([], [])

    def update(self, ended: list[RequestRecord], still_open: Iterable[RequestRecord]) -> None:
        for record in ended[self._ended_count :]:
            self._ended.extend(_row(record))
        self._ended_count = len(ended)
        values = self._ended + array("d", [value for record in still_open for value in _row(record)])
        self._columns = _Columns(*np.array(values).reshape(-1, len(_Columns._fields)).T)

    def inflight(self, engine: int, now_s: float) -> Curve:
        """The corners of a step curve, from dispatch and end events."""
        own = self._columns.engine == engine
        starts, ends = self._columns.dispatched_s[own], self._columns.ended_s[own]
        ends = ends[~np.isnan(ends)]
        times = np.concatenate([ends, starts])
        order = np.argsort(times, kind="stable")  # at one instant, an end comes first
        counts = np.cumsum(np.concatenate([-np.ones(len(ends)), np.ones(len(starts))])[order])
        x = np.concatenate([[0], np.repeat(times[order], 2), [max(now_s, times.max(initial=0))]])
        return Curve(x, np.repeat(np.concatenate([[0], counts]), 2))

    def ttfb(self, engine: int) -> Curve:
        """Each request's TTFB, at its arrival."""
        own = (self._columns.engine == engine) & ~np.isnan(self._columns.ttfb_ms)
        return Curve(self._columns.arrival_s[own], self._columns.ttfb_ms[own])

    def lost(self) -> Floats:
        """The arrivals of failed and rejected requests."""
        return np.compress(self._columns.lost == 1, self._columns.arrival_s)

    def rolling_p95(self) -> Curve:
        counted = ~np.isnan(self._columns.ttfb_ms) & (self._columns.warmup == 0)
        order = np.argsort(self._columns.arrival_s[counted])
        times, values = self._columns.arrival_s[counted][order], self._columns.ttfb_ms[counted][order]
        lasts = np.unique(
            np.linspace(0, len(times) - 1, min(len(times), _ROLLING_POINTS)).round().astype(int)
        )
        firsts = np.minimum(
            np.searchsorted(times, times[lasts] - ROLLING_WINDOW_S),
            np.maximum(0, lasts + 1 - ROLLING_REQUESTS),
        )
        p95 = [
            percentile(np.sort(values[first : last + 1]).data, 95)
            for first, last in zip(firsts, lasts, strict=True)
        ]
        return Curve(times[lasts], np.array(p95))
