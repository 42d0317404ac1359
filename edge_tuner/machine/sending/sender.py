"""Sends a parcel to a machine, or the part of it that the machine lacks."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.messages import Parcel, Piece, Shortfall, SourceFile
from edge_tuner.machine.sending.pacing import CALLS_IN_FLIGHT, Pacer
from edge_tuner.machine.sending.parcels import describe_file, parcel_of
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError, UnreachableError
from edge_tuner.schema.units import MIB, format_bytes

_SPARE_BYTES = 64 * MIB  # are left free, for the run's own records and the engine's log
_REPORT_EVERY_S = 0.1
_MOST_PIECES_A_CALL = 200  # each of which may be a small file that the device has to create


class Sent(NamedTuple):
    path: str  # on the machine
    sent_bytes: int  # that crossed the link this time
    notes: tuple[str, ...]  # sentences on what had to be sent again, and why


def send_path(
    machine: Machine,
    path: Path,
    *,
    on_progress: OnProgress = lambda _: None,
    cancelled: Callable[[], bool] = lambda: False,
) -> str:
    """Returns where the machine has this computer's workload or recording, after sending it if need be."""
    if machine.is_local:
        return str(path)
    return send(machine, parcel_of(path), on_progress=on_progress, cancelled=cancelled).path


def send(
    machine: Machine,
    parcel: Parcel,
    *,
    on_progress: OnProgress = lambda _: None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Sent:
    """Blocks until the parcel is whole on the machine. After any error, the next call goes on from there."""
    try:
        return _Transfer(machine, parcel, on_progress, cancelled).run()
    except UnreachableError as error:
        kept = f"What has arrived of {parcel.title} is kept, and sending it again goes on from there."
        raise UnreachableError(f"{error} {kept}") from None


class _Call(NamedTuple):
    answer: Future[float]  # the time that it took
    allowed_bytes: int
    size_bytes: int


class _Transfer:
    def __init__(
        self, machine: Machine, parcel: Parcel, on_progress: OnProgress, cancelled: Callable[[], bool]
    ) -> None:
        self._machine = machine
        self._parcel = parcel
        self._on_progress = on_progress
        self._cancelled = cancelled
        self._pacer = Pacer()
        self._digests: dict[str, str] = {}
        self._sent_bytes = 0
        self._reported_step = ""
        self._reported_at = 0.0

    def run(self) -> Sent:
        files = self._machine.files
        shortfall = files.begin_receiving(self._parcel)
        if not shortfall.arrived_bytes:
            return Sent(shortfall.path, 0, ())
        notes = [
            f"{name} has changed since part of it was sent, so it was sent from its start."
            for name in shortfall.outdated
        ]
        if damaged := self._deliver(shortfall, self._held_under_other_names(shortfall)):
            notes += [
                f"What {self._machine.label} had of {name} was damaged, so it was sent again."
                for name in damaged
            ]
            damaged = self._deliver(files.begin_receiving(self._parcel), set())
        if damaged:
            raise EdgeTunerError(
                f"{damaged[0]} arrived on {self._machine.label} with the wrong SHA-256 twice, and was thrown "
                "away. The disk or the memory of one of the two machines may be faulty."
            )
        return Sent(shortfall.path, self._sent_bytes, tuple(notes))

    def _held_under_other_names(self, shortfall: Shortfall) -> set[str]:
        """Returns the files whose content was sent before, as after a folder was moved or copied."""
        step = f"Comparing {self._parcel.title} with what {self._machine.label} has"
        held = set()
        for file in self._parcel.files:
            known = shortfall.known_digests.get(file.size_bytes)
            if known and file.name in shortfall.arrived_bytes:
                for piece in self._read(file, lambda _offset: MIB):
                    self._report(Progress(step, piece.offset, file.size_bytes))
                if self._digests[file.name] in known:
                    held.add(file.name)
        return held

    def _deliver(self, shortfall: Shortfall, held: set[str]) -> list[str]:
        """Sends what is lacking and has it checked. Returns the names of the files that failed the check."""
        starts = {name: start for name, start in shortfall.arrived_bytes.items() if name not in held}
        lacking_bytes = sum(
            file.size_bytes - starts[file.name] for file in self._parcel.files if file.name in starts
        )
        self._require_room(lacking_bytes, shortfall.free_bytes)
        self._stream(starts, self._parcel.size_bytes - lacking_bytes)
        step = f"Checking {self._parcel.title} on {self._machine.label}"
        return self._machine.files.finish_receiving(
            self._parcel.source,
            self._digests,
            on_progress=lambda checked: self._on_progress(
                Progress(step, checked.done_bytes, checked.total_bytes)
            ),
            cancelled=self._cancelled,
        )

    def _require_room(self, lacking_bytes: int, free_bytes: int) -> None:
        if lacking_bytes and lacking_bytes + _SPARE_BYTES > free_bytes:
            raise EdgeTunerError(
                f"{self._machine.label} has {format_bytes(free_bytes)} free. {self._parcel.title} needs "
                f"{format_bytes(lacking_bytes)}, and {format_bytes(_SPARE_BYTES)} must stay free. "
                "Make room there, for example by deleting files that were sent before."
            )

    def _stream(self, starts: Mapping[str, int], done_bytes: int) -> None:
        """Keeps several calls in flight, so that the link never waits for an answer."""
        step = f"Sending {self._parcel.title} to {self._machine.label}"
        in_flight: deque[_Call] = deque()

        def report() -> None:
            self._report(Progress(step, done_bytes, self._parcel.size_bytes))

        def await_oldest() -> None:
            nonlocal done_bytes
            call = in_flight.popleft()
            while not wait([call.answer], _REPORT_EVERY_S).done:
                report()
            self._pacer.note_answer(call.allowed_bytes, call.answer.result())
            self._sent_bytes += call.size_bytes
            done_bytes += call.size_bytes

        callers = ThreadPoolExecutor(CALLS_IN_FLIGHT, "sending")
        try:
            for pieces in self._batches(starts, report):
                size_bytes = sum(len(piece.data) for piece in pieces)
                in_flight.append(
                    _Call(callers.submit(self._timed_call, pieces), self._pacer.call_bytes, size_bytes)
                )
                if len(in_flight) == CALLS_IN_FLIGHT:
                    await_oldest()
            while in_flight:
                await_oldest()
        finally:
            callers.shutdown(wait=False)  # Cancelling must not wait for a link that has frozen.

    def _timed_call(self, pieces: list[Piece]) -> float:
        began = time.monotonic()
        self._machine.files.receive(self._parcel.source, pieces)
        return time.monotonic() - began

    def _batches(self, starts: Mapping[str, int], on_read: Callable[[], None]) -> Iterator[list[Piece]]:
        """Yields the pieces for one call at a time. Small files share a call."""
        batch: list[Piece] = []
        batch_bytes = 0

        def next_size(start: int, offset: int) -> int:
            if offset < start:  # This part has arrived before, and is read only for the hash.
                return min(MIB, start - offset)
            return max(1, self._pacer.call_bytes - batch_bytes)

        for file in self._parcel.files:
            if file.name not in starts:
                continue
            start = starts[file.name]
            for piece in self._read(file, partial(next_size, start)):
                on_read()
                if piece.offset >= start:
                    batch.append(piece)
                    batch_bytes += len(piece.data)
                if batch_bytes >= self._pacer.call_bytes or len(batch) == _MOST_PIECES_A_CALL:
                    yield batch
                    batch = []
                    batch_bytes = 0
        if batch:
            yield batch

    def _read(self, file: SourceFile, size_at: Callable[[int], int]) -> Iterator[Piece]:
        """Yields a whole file, in pieces of the size that is asked for at each offset, and notes its hash."""
        root = Path(self._parcel.root)
        path = root / file.name
        digest = hashlib.sha256()
        offset = 0
        try:
            with path.open("rb") as stream:
                while data := stream.read(min(size_at(offset), file.size_bytes - offset)):
                    digest.update(data)
                    yield Piece(file.name, offset, data)
                    offset += len(data)
        except OSError as error:
            raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None
        if describe_file(root, file.name) != file:
            raise EdgeTunerError(f"{path} changed while it was being sent. Send it again when it is whole.")
        self._digests[file.name] = digest.hexdigest()

    def _report(self, progress: Progress) -> None:
        """Passes on a few reports a second. It is also where a transfer that was cancelled ends."""
        if self._cancelled():
            raise CancelledError("Sending was cancelled. What has arrived is kept for the next time.")
        now = time.monotonic()
        if progress.step != self._reported_step or now - self._reported_at >= _REPORT_EVERY_S:
            self._reported_step = progress.step
            self._reported_at = now
            self._on_progress(progress)
