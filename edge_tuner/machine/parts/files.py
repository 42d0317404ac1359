"""A machine's folders, and the files that it is sent."""

import os
from collections.abc import Callable
from pathlib import Path

from edge_tuner.machine.folders import FolderListing, list_folder
from edge_tuner.machine.sending.messages import Parcel, Piece, SentCopy, Shortfall, Whereabouts
from edge_tuner.machine.sending.records import all_records, read_record
from edge_tuner.machine.sending.store import Store
from edge_tuner.schema.child_messages import Progress


class Files:
    """`sending.sender.send` makes the three calls that receive a parcel, and nothing else need."""

    def __init__(self) -> None:
        self._store = Store()

    def list_folder(self, path: str, suffixes: tuple[str, ...] = (), hidden: bool = False) -> FolderListing:
        """Returns the folders in a folder and its files. Any suffixes narrow the files down."""
        return list_folder(path, suffixes, hidden=hidden)

    def whereabouts(self, path: str, source: str) -> Whereabouts:
        """Looks for one of the laptop's paths, and for a copy of the parcel that it belongs to."""
        record = read_record(source)
        path = os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user)
        return Whereabouts(
            copy=record.as_copy() if record else None,
            has_own=os.path.exists(path),  # noqa: PTH110 (pathlib raises where it may not look)
            own_file_bytes=Path(path).stat().st_size if os.path.isfile(path) else None,  # noqa: PTH113
        )

    def sent(self) -> list[SentCopy]:
        """Returns what has been sent to the machine, whole or in part."""
        copies = [record.as_copy() for record in all_records()]
        return sorted(copies, key=lambda copy: copy.title.casefold())

    def delete_sent(self, source: str) -> None:
        self._store.delete(source)

    def begin_receiving(self, parcel: Parcel) -> Shortfall:
        return self._store.begin(parcel)

    def receive(self, source: str, pieces: list[Piece]) -> None:
        """Takes pieces of a parcel that has been begun. Calls may overtake each other."""
        self._store.write(source, pieces)

    def finish_receiving(
        self,
        source: str,
        digests: dict[str, str],
        *,
        on_progress: Callable[[Progress], object],
        cancelled: Callable[[], bool],
    ) -> list[str]:
        """Checks each file against its SHA-256, and gives them all their names if none fails.

        Returns the names of those that failed, which have been thrown away.
        """
        return self._store.finish(source, digests, on_progress, cancelled)
