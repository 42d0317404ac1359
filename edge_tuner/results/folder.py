"""A run's folder, written as the run goes, from a thread so that the disk never delays a request."""

import queue
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec

from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.records import RequestRecord, RunInfo, Sample
from edge_tuner.storage.atomic import write_files
from edge_tuner.storage.places import data_folder

RUN_FILE = "run.json"


def runs_folder() -> Path:
    return data_folder() / "runs"


def claim_folder(chosen: str, started: datetime) -> Path:
    """A folder that holds no other run: the chosen one, or a new one named for the time."""
    folder = Path(chosen) if chosen else runs_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if chosen:
            if (
                taken := next(folder.glob(RUN_FILE), None)
                or next(folder.glob("engine-*"), None)
                or next(folder.glob("requests.jsonl"), None)
            ):
                raise BadInputError(
                    f"{taken} is there already, and a run would overwrite it. Choose another folder."
                )
            return folder
        for attempt in count(1):
            candidate = folder / (f"{started:%Y-%m-%d-%H%M%S}" + (f"-{attempt}" if attempt > 1 else ""))
            try:
                candidate.mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        kind = BadInputError if chosen else EdgeTunerError
        raise kind(f"Cannot store the run in {folder}: {error.strerror}.") from None
    return candidate


class RunWriter:
    def __init__(self, folder: Path, info: RunInfo, exported: Mapping[str, str]) -> None:
        self.folder = folder
        self._problem = ""
        self._lines: queue.SimpleQueue[tuple[str, bytes] | None] = queue.SimpleQueue()
        write_files({folder / name: text for name, text in {**exported, RUN_FILE: _as_json(info)}.items()})
        self._thread = threading.Thread(target=self._append_until_closed, name="run writer")
        self._thread.start()

    def add_record(self, record: RequestRecord) -> None:
        self._lines.put(("requests.jsonl", msgspec.json.encode(record)))

    def add_sample(self, sample: Sample) -> None:
        self._lines.put(("samples.jsonl", msgspec.json.encode(sample)))

    def add_log_line(self, engine: int, line: str) -> None:
        self._lines.put((f"engine-{engine}.log", line.encode(errors="replace")))

    def close(self, info: RunInfo) -> None:
        self._lines.put(None)
        self._thread.join()
        if self._problem:  # run.json keeps saying "running", which marks the run as partial
            raise EdgeTunerError(f"The run in {self.folder} is incomplete: {self._problem}.")
        write_files({self.folder / RUN_FILE: _as_json(info)})

    def _append_until_closed(self) -> None:
        try:
            with ExitStack() as stack:
                files: dict[str, BinaryIO] = {}
                for name in ("requests.jsonl", "samples.jsonl"):
                    files[name] = stack.enter_context((self.folder / name).open("ab"))
                for name, line in iter(self._lines.get, None):
                    if name not in files:
                        files[name] = stack.enter_context((self.folder / name).open("ab"))
                    files[name].write(line + b"\n")
                    files[name].flush()
        except OSError as error:
            self._problem = error.strerror or str(error)


def _as_json(info: RunInfo) -> str:
    return msgspec.json.format(msgspec.json.encode(info)).decode() + "\n"
