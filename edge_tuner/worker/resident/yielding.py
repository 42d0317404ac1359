"""The resident's parts whose heavy work would take a core or the disk from engines that are being timed."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from edge_tuner.machine.parts.files import Files
from edge_tuner.machine.parts.installs import Installs
from edge_tuner.machine.parts.quality import Quality
from edge_tuner.machine.parts.runs import FilePiece, Runs
from edge_tuner.machine.sending.messages import Piece
from edge_tuner.models.content import remembered_hash
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.offers import InstallOffer
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.units import MIB

TimedJob = Callable[[], OpenJob | None]  # returns the job that is measuring now, if there is one

_READ_BYTES_PER_S = 2 * MIB


class YieldingFiles(Files):
    """A job that begins during a transfer ends it, and the next transfer goes on from there."""

    def __init__(self, timed_job: TimedJob) -> None:
        super().__init__()
        self._timed_job = timed_job

    def receive(self, source: str, pieces: list[Piece]) -> None:
        _refuse_beside(self._timed_job(), "Sending")
        super().receive(source, pieces)

    def finish_receiving(
        self, source: str, digests: dict[str, str], *, on_progress: OnProgress, cancelled: Callable[[], bool]
    ) -> list[str]:
        is_cancelled = giving_way(self._timed_job, "Sending", cancelled)
        return super().finish_receiving(source, digests, on_progress=on_progress, cancelled=is_cancelled)


class YieldingInstalls(Installs):
    def __init__(self, timed_job: TimedJob) -> None:
        self._timed_job = timed_job

    def install(
        self,
        device: DeviceProfile,
        offer: InstallOffer,
        *,
        on_progress: OnProgress,
        cancelled: Callable[[], bool],
    ) -> str:
        _refuse_beside(self._timed_job(), "Installing")
        return super().install(device, offer, on_progress=on_progress, cancelled=cancelled)


class YieldingRuns(Runs):
    """Mirroring is slowed and not refused, since each run of a series is fetched during the next."""

    def __init__(self, timed_job: TimedJob) -> None:
        self._timed_job = timed_job

    def read(self, folder: str, pieces: list[FilePiece]) -> list[bytes]:
        if self._timed_job():
            time.sleep(sum(piece.size_bytes for piece in pieces) / _READ_BYTES_PER_S)
        return super().read(folder, pieces)


class YieldingQuality(Quality):
    """A file that would first have to be read is not recognised until the job has ended."""

    def __init__(self, timed_job: TimedJob) -> None:
        self._timed_job = timed_job

    def _hash_of(self, files: Sequence[Path]) -> str:
        return remembered_hash(files) if self._timed_job() else super()._hash_of(files)


def giving_way(timed_job: TimedJob, work: str, cancelled: Callable[[], bool]) -> Callable[[], bool]:
    """Returns a check for cancelling that also ends the work, with the reason, once a job is measuring."""

    def is_cancelled() -> bool:
        _refuse_beside(timed_job(), work)
        return cancelled()

    return is_cancelled


def _refuse_beside(job: OpenJob | None, work: str) -> None:
    if job:
        raise EdgeTunerError(
            f"The device is busy with {job.description}. {work} would skew its timings, "
            "so try again when it has ended."
        )
