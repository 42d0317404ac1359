"""Downloads models and deletes them again, while the user goes on with other things."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from PySide6.QtCore import QObject, Signal

from edge_tuner.app.models.offers.downloads import delete_offer, download_offer
from edge_tuner.gui.state.background import Background
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.units import format_bytes


@dataclass
class FileWork:
    """A download or a deletion that is going on."""

    offer: ModelOffer
    progress: Progress
    is_download: bool
    cancelled: Event = field(default_factory=Event)

    @property
    def share(self) -> float | None:
        total_bytes = self.progress.total_bytes
        return self.progress.done_bytes / total_bytes if total_bytes else None


class Downloads(QObject):
    """The Models page makes it. Several models may arrive at once, also while another page is shown."""

    progressed = Signal()
    ended = Signal(object, str, str)  # the offer, a notice's tone, and what happened

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._going: dict[tuple[str, str], FileWork] = {}  # by the machine's address and the reference
        self._background = Background(self)

    @property
    def is_busy(self) -> bool:
        return bool(self._going)

    def on(self, machine: Machine) -> dict[str, FileWork]:
        """Returns what is going on on a machine, by each offer's reference."""
        return {name: work for (address, name), work in self._going.items() if address == machine.address}

    def download(self, machine: Machine, offer: ModelOffer) -> None:
        work = FileWork(offer, Progress("Starting"), is_download=True)

        def show(progress: Progress) -> None:
            work.progress = progress
            self.progressed.emit()

        def fetch() -> str:
            download_offer(
                machine,
                offer,
                on_progress=lambda progress: self._background.post(partial(show, progress)),
                cancelled=work.cancelled.is_set,
            )
            return f"{offer.label} is on {machine.label}."

        self._start(machine, work, fetch)

    def delete(self, machine: Machine, offer: ModelOffer) -> None:
        def remove() -> str:
            return f"Deleted {offer.label}, which frees {format_bytes(delete_offer(machine, offer))}."

        self._start(machine, FileWork(offer, Progress("Deleting"), is_download=False), remove)

    def cancel(self, work: FileWork) -> None:
        """The work stays listed until it has stopped, so that no second download writes the same file."""
        work.cancelled.set()
        self.progressed.emit()

    def cancel_all(self) -> None:
        for work in self._going.values():
            work.cancelled.set()

    def _start(self, machine: Machine, work: FileWork, do: Callable[[], str]) -> None:
        key = machine.address, work.offer.reference

        def end(tone: str, text: str) -> None:
            del self._going[key]
            self.ended.emit(work.offer, tone, text)

        def fail(problem: str) -> None:
            if work.cancelled.is_set():
                end("plain", "The download is paused. What has arrived is kept.")
            else:
                end("bad", problem)

        if key not in self._going:
            self._going[key] = work
            self._background.start(" ".join(key), do, partial(end, "good"), fail)
            self.progressed.emit()
