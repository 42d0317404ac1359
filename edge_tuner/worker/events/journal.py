"""What a job has announced so far, apart from its records, which are in its runs' folders."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.jobs import OpenJob, is_id
from edge_tuner.schema.worker_messages import (
    EngineStatus,
    Event,
    JobEnded,
    ReplayStarted,
    RunBegan,
    RunEnded,
)
from edge_tuner.storage.files.atomic import write_files

_JOURNALS_KEPT = 50
_WORKER_WAS_LOST = (
    "The worker on the device ended unexpectedly, and its engines with it. "
    "It was killed, or the device was restarted."
)

_log = logging.getLogger(__name__)


class RunEntry(msgspec.Struct):
    began: RunBegan
    replay: ReplayStarted | None = None
    ended: RunEnded | None = None


class Journal(msgspec.Struct):
    """The outbox keeps one for the open job. A client that has missed events is caught up from it."""

    job: OpenJob
    runs: list[RunEntry] = []  # of a search, only the latest
    latest: dict[str, Event] = {}  # the job's other events, by the names of their types
    ended: JobEnded | None = None

    def take(self, event: Event) -> None:
        if isinstance(event, EngineStatus | ReplayStarted | RunEnded):
            self.latest.pop(Progress.__name__, None)
        if isinstance(event, RunBegan):
            earlier = self.runs if self.job.runs else []
            self.runs = [*earlier, RunEntry(event)]
        elif isinstance(event, ReplayStarted):
            self.runs[-1].replay = event
        elif isinstance(event, RunEnded):
            self.runs[-1].ended = event
        elif isinstance(event, JobEnded):
            self.ended = event
        elif not isinstance(event, EngineStatus):
            self.latest[type(event).__name__] = event


class JournalStore:
    """A resident worker keeps its journals on disk, since it may have exited long before a client is back."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer = ThreadPoolExecutor(1, "journals")  # One thread keeps the writes in order.

    def keep(self, journal: Journal) -> None:
        """Call it on the loop, between runs. The writing is done before the process exits."""
        content = msgspec.json.encode(journal)
        asyncio.get_running_loop().run_in_executor(self._writer, self._write, journal.job.id, content)

    def find(self, job_id: str) -> Journal | None:
        """Returns the journal of a job that is not open. If it has no end, its worker was lost."""
        if not is_id(job_id):
            return None
        try:
            journal = msgspec.json.decode(self._path(job_id).read_bytes(), type=Journal)
        except (OSError, msgspec.DecodeError):
            return None
        if not journal.ended:
            status = EdgeTunerError.exit_status
            if journal.runs and not journal.runs[-1].ended:
                folder = journal.runs[-1].began.folder
                journal.take(RunEnded(folder=folder, error=_WORKER_WAS_LOST, exit_status=status))
            journal.take(JobEnded(id=job_id, error=_WORKER_WAS_LOST, exit_status=status))
        return journal

    def _path(self, job_id: str) -> Path:
        return self._folder / f"{job_id}.json"

    def _write(self, job_id: str, content: bytes) -> None:
        try:
            write_files({self._path(job_id): content}, mode=0o600)
        except EdgeTunerError as error:
            _log.warning("%s", error)
        with suppress(OSError):
            by_age = sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime)
            for path in by_age[:-_JOURNALS_KEPT]:
                path.unlink()
