"""Visits many devices side by side, on one event loop."""

import asyncio
from collections.abc import Callable
from functools import partial

from edge_tuner.schema.run.verification import DeviceReplay, Replayed, ReplayOnDevices
from edge_tuner.session.stoppable import run_until_one_ends
from edge_tuner.session.verifying.visit import DeviceVisit

_REPORT_EVERY_S = 0.25
_GATHERING_S = 2.0
_STAGGER_S = 1.0


class _StartingLine:
    """Keeps the work for one device out of another's timings.

    Meeting a device takes threads and processor time, so one that is ready waits briefly for the others.
    They then start one after another, or all would want each request sent at the same instant.
    """

    def __init__(self, devices: int) -> None:
        self._devices = devices
        self._awaited = set(range(devices))
        self._all_here = asyncio.Event()

    def stop_awaiting(self, place: int) -> None:
        self._awaited.discard(place)
        if not self._awaited:
            self._all_here.set()

    async def wait(self, place: int) -> None:
        self.stop_awaiting(place)
        await run_until_one_ends(self._all_here.wait(), asyncio.sleep(_GATHERING_S))
        await asyncio.sleep(_STAGGER_S * place / self._devices)


async def replay_on_devices(
    order: ReplayOnDevices, tell: Callable[[DeviceReplay | Replayed], object]
) -> None:
    """Tells of each device as soon as it is over, whatever the others are doing. `tell` must not block."""
    line = _StartingLine(len(order.devices))
    visits = [DeviceVisit(order, device) for device in order.devices]

    def tell_progress() -> None:
        tell(Replayed(sum(visit.done for visit in visits), sum(visit.total for visit in visits)))

    async def keep_telling_progress() -> None:
        while True:
            tell_progress()
            await asyncio.sleep(_REPORT_EVERY_S)

    async def make(place: int, visit: DeviceVisit) -> None:
        seen = await visit.make(partial(line.wait, place))
        line.stop_awaiting(place)
        tell(seen)

    async def make_all() -> None:
        await asyncio.gather(*(make(place, visit) for place, visit in enumerate(visits)))

    await run_until_one_ends(make_all(), keep_telling_progress())
    tell_progress()
