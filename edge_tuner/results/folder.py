"""A run's folder, written as the run goes, from a thread so that the disk never delays a request."""

import io
import queue
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec

from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.run.records import RequestRecord, RunInfo, Sample
from edge_tuner.schema.run.workload import Workload
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder
from edge_tuner.tasks import speak
from edge_tuner.workloads.files.stored import write_stored

RUN_FILE = "run.json"
REQUESTS_FILE = "requests.jsonl"
SAMPLES_FILE = "samples.jsonl"
WORKLOAD_FILE = "workload.jsonl.gz"
LABEL_FILE = "label.json"
MIRROR_FILE = "mirror.json"  # marks a run's folder as the copy of another machine's
SERVICES_FOLDER = "services"

_NAMED_FILES = (
    RUN_FILE,
    REQUESTS_FILE,
    SAMPLES_FILE,
    WORKLOAD_FILE,
    LABEL_FILE,
    MIRROR_FILE,
    speak.AUDIO_FILE,
)
_ENGINE_FILE = re.compile(r"engine-\d+\.\w+")


def runs_folder() -> Path:
    return data_folder() / "runs"


def is_run_file(name: str) -> bool:
    """Tells whether a file of this name in a run's folder is the run's own."""
    return name in _NAMED_FILES or bool(_ENGINE_FILE.fullmatch(name))


def log_file(engine: int) -> str:
    return f"engine-{engine}.log"


def service_folder(run_folder: Path, service: str) -> Path:
    """Returns where a run of several services keeps the ordinary run's folder of one of them."""
    return run_folder / SERVICES_FOLDER / service


def claim_folder(chosen: str, started: datetime, among: Path | None = None) -> Path:
    """Returns a folder that holds no other run: the chosen one, or a new one named for the time."""
    folder = Path(chosen) if chosen else (among or runs_folder())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if chosen:
            ours = (*_NAMED_FILES, "engine-*")
            if taken := next((path for name in ours for path in folder.glob(name)), None):
                raise BadInputError(
                    f"{taken} is there already, and a run would overwrite it. Choose another folder."
                )
            (folder / REQUESTS_FILE).touch(exist_ok=False)  # Of two runs that start together, one fails here.
            return folder
        for attempt in count(1):
            candidate = folder / (f"{started:%Y-%m-%d-%H%M%S}" + (f"-{attempt}" if attempt > 1 else ""))
            try:
                candidate.mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        error_class = BadInputError if chosen else EdgeTunerError
        raise error_class(f"Cannot store the run in {folder}: {error.strerror}.") from None
    return candidate


def check_folder(chosen: Path) -> None:
    """Raises as `claim_folder` would for a chosen folder, and leaves it free."""
    claim_folder(str(chosen), datetime.now().astimezone())
    (chosen / REQUESTS_FILE).unlink()


def is_being_written(folder: Path) -> bool:
    """Tells a run that is going on from one that was cut off. On Windows, which is no device, it cannot."""
    with (folder / REQUESTS_FILE).open("rb") as requests:
        return not _try_lock(requests, shared=True)


def _try_lock(file: BinaryIO, *, shared: bool) -> bool:
    """Returns False if another holds the lock. It lasts until the file is closed, or its holder dies."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except OSError as error:  # Any other error comes from a disk that has no locks.
            return not isinstance(error, BlockingIOError)
    return True


class RunWriter:
    """A `Run` makes one for its folder, and its recorder feeds it. The `add_` methods never block."""

    def __init__(self, folder: Path, info: RunInfo, exported: Mapping[str, str]) -> None:
        self.folder = folder
        self._problem = ""
        self._pending: queue.SimpleQueue[tuple[str, bytes] | RunInfo | None] = queue.SimpleQueue()
        # The folder is a run from the moment that it has run.json, so that file comes last.
        files = {**exported, REQUESTS_FILE: "", SAMPLES_FILE: ""}
        write_files({folder / name: text for name, text in files.items()})
        with ExitStack() as held:
            with suppress(OSError):  # The writing thread reports it.
                _try_lock(held.enter_context((folder / REQUESTS_FILE).open("ab")), shared=False)
            write_files({folder / RUN_FILE: _as_json(info)})
            self._lock = held.pop_all()
        self._thread = threading.Thread(target=self._write_until_closed, name="run writer")
        self._thread.start()

    def store_workload(self, workload: Workload) -> None:
        """Call it off the loop."""
        packed = io.BytesIO()
        write_stored(workload, packed)
        write_files({self.folder / WORKLOAD_FILE: packed.getvalue()})

    def update(self, info: RunInfo) -> None:
        self._pending.put(info)

    def add_record(self, record: RequestRecord) -> None:
        self._pending.put((REQUESTS_FILE, msgspec.json.encode(record)))

    def add_sample(self, sample: Sample) -> None:
        self._pending.put((SAMPLES_FILE, msgspec.json.encode(sample)))

    def add_log_line(self, engine: int, line: str) -> None:
        self._pending.put((log_file(engine), line.encode(errors="replace")))

    def close(self, info: RunInfo) -> None:
        self._pending.put(None)
        self._thread.join()
        with self._lock:
            if self._problem:  # run.json keeps saying "running", which marks the run as partial
                raise EdgeTunerError(f"The run in {self.folder} is incomplete: {self._problem}.")
            write_files({self.folder / RUN_FILE: _as_json(info)})

    def _write_until_closed(self) -> None:
        writes = iter(self._pending.get, None)
        try:
            with ExitStack() as stack:
                files: dict[str, BinaryIO] = {}
                for name in (REQUESTS_FILE, SAMPLES_FILE):
                    files[name] = stack.enter_context((self.folder / name).open("ab"))
                for write in writes:
                    if isinstance(write, RunInfo):
                        write_files({self.folder / RUN_FILE: _as_json(write)})
                        continue
                    name, line = write
                    if name not in files:
                        files[name] = stack.enter_context((self.folder / name).open("ab"))
                    files[name].write(line + b"\n")
                    files[name].flush()
        except (OSError, EdgeTunerError) as error:
            self._problem = getattr(error, "strerror", "") or str(error).rstrip(".")
        for _ in writes:  # what can no longer be written must not pile up
            pass


def _as_json(info: RunInfo) -> str:
    return msgspec.json.format(msgspec.json.encode(info)).decode() + "\n"
