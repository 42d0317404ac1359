"""The partial files of a parcel that is arriving on the device."""

import threading
from collections.abc import Iterable
from pathlib import Path

from edge_tuner.machine.sending.messages import Parcel, Piece, SourceFile, short_hash


class Arrival:
    """Writes pieces strictly in order, so that a partial file's size always says where to resume.

    Calls overtake each other, so a piece that comes early waits in memory. There are never more of those than
    the sender has in flight. The store makes one of these for each parcel that it receives.
    """

    def __init__(self, parcel: Parcel, folder: Path) -> None:
        self.parcel = parcel
        self.folder = folder
        self._files = {file.name: file for file in parcel.files}
        self._early: dict[str, list[Piece]] = {}
        self._lock = threading.Lock()

    def partial_file(self, file: SourceFile) -> Path:
        """Each version of a file has its own, so that two versions are never joined."""
        return self.folder / short_hash(file)

    def arrived_bytes(self, file: SourceFile) -> int:
        try:
            return min(self.partial_file(file).stat().st_size, file.size_bytes)
        except FileNotFoundError:
            return 0

    def write(self, pieces: Iterable[Piece]) -> None:
        with self._lock:
            for piece in pieces:
                waiting = [*self._early.pop(piece.name, ()), piece]
                if still_early := self._append(self._files[piece.name], waiting):
                    self._early[piece.name] = still_early

    def _append(self, file: SourceFile, pieces: list[Piece]) -> list[Piece]:
        """Returns the pieces that would leave a gap. Bytes that are already there are passed over."""
        early = []
        with self.partial_file(file).open("ab") as stream:
            for piece in sorted(pieces, key=lambda piece: piece.offset):
                if piece.offset > stream.tell():
                    early.append(piece)
                else:
                    stream.write(piece.data[stream.tell() - piece.offset :])
        return early
