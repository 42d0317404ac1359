"""The folder of a tuning or a capacity sweep: its record, and a run folder for each trial."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec

from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.run.trials import CURRENT, Capacity, TuningRecord
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import SERVICES_FORMAT, read_document, to_json
from edge_tuner.storage.files.locks import locked
from edge_tuner.storage.machines import results_folder

RECORD_FILE = "tuning.json"
CAPACITY_FILE = "capacity.json"

_LOCK_FILE = ".lock"
_GLANCE_S = 0.2  # `is_going_on` takes the lock too, for less than this


def tunings_folder(address: str = "") -> Path:
    """With an address, it is the mirror of that far machine's."""
    return results_folder(address) / "tunings"


def held_tuning(folder: Path) -> AbstractContextManager[None]:
    """Keeps any other search out of a tuning's folder."""
    refusal = f"The tuning in {folder} is still going on in another copy of Edge Tuner."
    return locked(folder / _LOCK_FILE, refusal, wait_s=_GLANCE_S)


def is_going_on(folder: Path) -> bool:
    """Tells whether a search holds the folder."""
    with suppress(EdgeTunerError), locked(folder / _LOCK_FILE, ""):
        return False
    return True


def write_capacity(capacity: Capacity, folder: Path) -> None:
    write_files({folder / CAPACITY_FILE: to_json(capacity)})


def read_capacity(folder: Path) -> Capacity:
    return read_document(folder / CAPACITY_FILE).convert(Capacity)


def write_tuning(record: TuningRecord, folder: Path) -> None:
    write_files({folder / RECORD_FILE: msgspec.json.format(msgspec.json.encode(record)) + b"\n"})


def read_tuning(folder: Path, encoding: str = "") -> TuningRecord:
    document = read_document(folder / RECORD_FILE, SERVICES_FORMAT, encoding)
    record = document.convert(TuningRecord)
    named = {
        *record.finalists,
        *(each.candidate for each in record.trials),
        record.challenger or CURRENT,
        record.base or CURRENT,
    }
    if record.load and not named <= set(range(len(record.candidates))):
        raise document.error(("candidates",), "a trial names a candidate that is not there.")
    return record


def stored_tunings(address: str = "") -> Iterator[tuple[Path, TuningRecord]]:
    """Newest first. One that cannot be read cannot be resumed either, and is passed over."""
    records = tunings_folder(address).glob(f"*/{RECORD_FILE}")
    for path in sorted(records, key=lambda path: path.parent, reverse=True):
        with suppress(BadInputError):
            yield path.parent, read_tuning(path.parent)
