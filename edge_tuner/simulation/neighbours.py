"""How simulated engines in separate processes see when the others are busy: each has a file in one folder."""

from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.simulation.contention import StagePlacement

_VALID_S = 1.0  # so that an engine which is killed does not stay busy for ever


class _Notice(msgspec.Struct, frozen=True):
    busy: tuple[StagePlacement, ...] = ()
    until_s: float = 0.0  # on the monotonic clock, which processes share


class Neighbours:
    """A simulated server makes one, with the path of its own file."""

    def __init__(self, own: Path) -> None:
        self._own = own
        self._posted = _Notice()
        self._notices: dict[Path, _Notice] = {}
        own.touch()

    @property
    def exist(self) -> bool:
        return bool(self._notices)

    def look_for_new(self) -> None:
        for path in self._own.parent.glob("*"):
            if path != self._own:
                self._notices.setdefault(path, _Notice())

    def post(self, busy: tuple[StagePlacement, ...], now: float) -> None:
        """Tells the others which of this engine's stages are busy. Call it often while any is."""
        if busy != self._posted.busy or (busy and now > self._posted.until_s - _VALID_S / 2):
            self._posted = _Notice(busy, now + _VALID_S)
            # Some file systems write a file to disk at once when it is emptied and filled again.
            with suppress(OSError), self._own.open("r+b") as file:
                file.write(msgspec.json.encode(self._posted) + b"\n")

    def busy_stages(self, now: float) -> tuple[StagePlacement, ...]:
        for path in self._notices:
            with suppress(OSError, msgspec.DecodeError):  # It is empty, or just being written.
                self._notices[path] = msgspec.json.decode(path.read_bytes().partition(b"\n")[0], type=_Notice)
        return tuple(
            stage for notice in self._notices.values() if now < notice.until_s for stage in notice.busy
        )
