"""The device's side of sending: it takes pieces, checks whole files, and deletes copies."""

import errno
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.machine.sending.arrival import Arrival
from edge_tuner.machine.sending.messages import Parcel, Piece, Shortfall, SourceFile
from edge_tuner.machine.sending.records import (
    CheckedFile,
    Record,
    all_records,
    read_record,
    record_file,
    require_plain_names,
    sent_folder,
    write_record,
)
from edge_tuner.models.hub.cache import repository_folder
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError
from edge_tuner.schema.units import MIB
from edge_tuner.storage.files.atomic import write_files

_REPORT_EVERY_S = 0.1


class Store:
    """Receives parcels. A machine's `files` part has one."""

    def __init__(self) -> None:
        self._arrivals: dict[str, Arrival] = {}  # by the parcel's source

    def begin(self, parcel: Parcel) -> Shortfall:
        require_plain_names(parcel)
        earlier = read_record(parcel.source)
        record = Record(parcel=parcel, checked=earlier.checked if earlier else {})
        path = str(record.folder / parcel.entry)
        with _disk_errors(parcel):
            if earlier and earlier.folder != record.folder:  # a Hub model at another revision
                self.delete(parcel.source)
            missing = record.missing_files()
            if not missing:
                if record != earlier:
                    _complete(record)
                return Shortfall(path=path, arrived_bytes={})
            outdated = _drop_outdated_parts(earlier, parcel) if earlier else ()
            record.partial_folder.mkdir(parents=True, exist_ok=True)
            if record != earlier:  # On a disk that has filled, the answer must still say how much is free.
                write_record(record)
            arrival = self._arrivals[parcel.source] = Arrival(parcel, record.partial_folder)
            return Shortfall(
                path=path,
                arrived_bytes={file.name: arrival.arrived_bytes(file) for file in missing},
                known_digests=_known_digests({file.size_bytes for file in missing}),
                outdated=outdated,
                free_bytes=shutil.disk_usage(arrival.folder).free,
            )

    def write(self, source: str, pieces: Iterable[Piece]) -> None:
        arrival = self._arrival(source)
        with _disk_errors(arrival.parcel):
            arrival.write(pieces)

    def finish(
        self, source: str, digests: Mapping[str, str], on_progress: OnProgress, cancelled: Callable[[], bool]
    ) -> list[str]:
        arrival = self._arrival(source)
        record = read_record(source) or Record(parcel=arrival.parcel)
        missing = [file for file in record.missing_files() if file.name in digests]
        hasher = _Hasher(sum(file.size_bytes for file in missing), on_progress, cancelled)
        with _disk_errors(arrival.parcel):
            _fill_from_earlier_copies(arrival, missing, digests)
            damaged = [
                file for file in missing if hasher.digest(arrival.partial_file(file)) != digests[file.name]
            ]
            for file in damaged:
                arrival.partial_file(file).unlink()
            if not damaged:  # Until then no file gets its name, so that a folder never mixes two versions.
                placed = {file.name: _place(arrival, file, record, digests[file.name]) for file in missing}
                _complete(replace(record, checked=record.checked | placed))
        self._arrivals.pop(source, None)
        return [file.name for file in damaged]

    def delete(self, source: str) -> None:
        if (record := read_record(source)) is None:
            raise BadInputError(f"Nothing was sent as {source}.")
        self._arrivals.pop(source, None)
        with _disk_errors(record.parcel):
            # The Hugging Face cache is shared, so a file that another program has since put there stays.
            _remove_files(record.folder, record.intact_files() if record.parcel.hub_id else record.checked)
            shutil.rmtree(record.partial_folder, ignore_errors=True)
            record_file(source).unlink()

    def _arrival(self, source: str) -> Arrival:
        if (arrival := self._arrivals.get(source)) is None:
            raise EdgeTunerError(f"Another window or command has sent or deleted {source}. Try again.")
        return arrival


class _Hasher:
    """Hashes what is on the disk."""

    def __init__(self, total_bytes: int, on_progress: OnProgress, cancelled: Callable[[], bool]) -> None:
        self._total_bytes = total_bytes
        self._on_progress = on_progress
        self._cancelled = cancelled
        self._done_bytes = 0
        self._next_report_at = 0.0

    def digest(self, path: Path) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as stream:
            while data := stream.read(MIB):
                digest.update(data)
                self._advance(len(data))
        return digest.hexdigest()

    def _advance(self, size_bytes: int) -> None:
        if self._cancelled():
            raise CancelledError("Checking was cancelled. What has arrived is kept for the next time.")
        self._done_bytes += size_bytes
        if time.monotonic() >= self._next_report_at:
            self._next_report_at = time.monotonic() + _REPORT_EVERY_S
            self._on_progress(Progress("Checking", self._done_bytes, self._total_bytes))


@contextmanager
def _disk_errors(parcel: Parcel) -> Iterator[None]:
    try:
        yield
    except (OSError, EdgeTunerError) as raised:
        error = raised if isinstance(raised, OSError) else raised.__cause__  # `write_files` wraps its own.
        if not isinstance(error, OSError):
            raise
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise EdgeTunerError(
                f"The device's disk is full. What has arrived of {parcel.title} is kept: "
                "make room there, and send it again."
            ) from None
        place = error.filename or sent_folder()
        raise EdgeTunerError(f"Cannot write {place} on the device: {error.strerror}.") from None


def _drop_outdated_parts(earlier: Record, parcel: Parcel) -> tuple[str, ...]:
    """Deletes what had arrived of versions that the laptop no longer has. Returns the names that it keeps."""
    arrival = Arrival(earlier.parcel, earlier.partial_folder)
    outdated = [file for file in set(earlier.parcel.files) - set(parcel.files) if arrival.arrived_bytes(file)]
    for file in outdated:
        arrival.partial_file(file).unlink()
    return tuple(sorted({file.name for file in outdated} & {file.name for file in parcel.files}))


def _earlier_copies() -> Iterator[tuple[Path, CheckedFile]]:
    for record in all_records():
        folder = record.folder
        yield from ((folder / name, file) for name, file in record.intact_files().items())


def _known_digests(sizes: set[int]) -> dict[int, set[str]]:
    known: dict[int, set[str]] = {}
    for _, file in _earlier_copies():
        if file.source.size_bytes in sizes:
            known.setdefault(file.source.size_bytes, set()).add(file.sha256)
    return known


def _fill_from_earlier_copies(arrival: Arrival, files: list[SourceFile], digests: Mapping[str, str]) -> None:
    """Gives each file a partial file. One that was not sent is linked to its like, and takes no more room."""
    by_digest = {file.sha256: path for path, file in _earlier_copies()}
    for file in files:
        partial = arrival.partial_file(file)
        same = by_digest.get(digests[file.name])
        if same and arrival.arrived_bytes(file) < file.size_bytes:
            partial.unlink(missing_ok=True)
            try:
                os.link(same, partial)
            except OSError:  # They are on two disks, or on one without links.
                shutil.copyfile(same, partial)
        elif not partial.exists():
            partial.touch()


def _place(arrival: Arrival, file: SourceFile, record: Record, sha256: str) -> CheckedFile:
    partial = arrival.partial_file(file)
    with partial.open("rb+") as stream:
        os.fsync(stream.fileno())  # A board is often switched off by pulling its plug.
    target = record.folder / file.name
    target.parent.mkdir(parents=True, exist_ok=True)
    partial.replace(target)
    return CheckedFile(file, sha256, target.stat().st_mtime_ns)


def _complete(record: Record) -> None:
    """Records a whole parcel, and removes the files that only an earlier version of it had."""
    parcel = record.parcel
    checked = {file.name: record.checked[file.name] for file in parcel.files if file.name in record.checked}
    _remove_files(record.folder, record.checked.keys() - checked.keys())
    if parcel.hub_id:
        write_files({repository_folder(parcel.hub_id) / "refs" / "main": parcel.revision})
    write_record(replace(record, checked=checked))
    shutil.rmtree(record.partial_folder, ignore_errors=True)


def _remove_files(folder: Path, names: Iterable[str]) -> None:
    """Also removes the folders that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents:
                (folder / parent).rmdir()
