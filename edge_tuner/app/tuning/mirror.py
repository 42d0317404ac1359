"""Copies a far machine's calibrations and tunings to its folder on this computer.

Each machine has a folder of its own, so two with the same hardware never share a calibration.
"""

import glob
import logging
import re
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath

from edge_tuner.app.models.quality.lookup import mirror_quality
from edge_tuner.app.runs.mirror import fetch_folder, writing
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, UnreachableError
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.search_messages import Calibrated, TuningStored
from edge_tuner.storage.calibrations import (
    calibrations_folder,
    keep_calibration,
    read_calibration,
    stored_path,
)
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import SERVICES_FORMAT, parse_document, read_document
from edge_tuner.storage.files.locks import locked
from edge_tuner.storage.tunings import RECORD_FILE, tunings_folder, write_tuning

_OTHER_COPY_WAIT_S = 600

_log = logging.getLogger(__name__)


def tuning_folder(address: str, name: str) -> Path:
    """Returns where this computer has a machine's tuning. A far machine's name for it cannot lead outside."""
    safe_name = re.sub(r"[^\w-]+", "-", name)[:100] or "tuning"
    return tunings_folder(address) / (safe_name if address else name)


def mirror_event(machine: Machine, event: Calibrated | TuningStored) -> None:
    """Keeps what a search has just stored, in case its machine is gone before it ends."""
    try:
        if isinstance(event, TuningStored):
            with _mirror_lock(machine):
                write_tuning(event.record, tuning_folder(machine.address, event.name))
        else:
            for calibration in event.calibrations.values():
                _keep_if_new(machine, calibration)
    except EdgeTunerError as error:  # It is tried again when the search ends.
        _log.warning("%s", error)


def mirror_calibrations(machine: Machine) -> list[str]:
    """Copies all of them in one call, whoever made them. Returns what went wrong."""
    calibrations = machine.searches.calibrations()
    try:
        for calibration in calibrations:
            _keep_if_new(machine, calibration)
    except EdgeTunerError as error:
        return [f"The calibrations of {machine.label} could not be copied to this machine. {error}"]
    return []


def mirror_searches(machine: Machine) -> tuple[list[Path], list[str]]:
    """Copies whatever has changed since it was last copied. Returns the folders here, and what went wrong."""
    copies = []
    problems = [*mirror_calibrations(machine), *mirror_quality(machine, machine.quality.results())]
    for folder, version in machine.searches.folders().items():
        try:
            if copy := _mirror_tuning(machine, folder, version):
                copies.append(copy)
        except UnreachableError:
            raise
        except EdgeTunerError as error:
            problems.append(f"{folder} on {machine.label} could not be copied to this machine. {error}")
    return copies, problems


def has_copy(address: str, result: PurePosixPath, read: Callable[[PurePosixPath], str]) -> bool:
    """Tells whether a far machine's calibration or tuning is here too, whole and as it is now.

    `read` returns the text of a file on that machine, or nothing if it has no such file.
    """

    def is_same(copy: Path, original: PurePosixPath) -> bool:
        text = read(original)
        if not copy.exists():
            return not text
        return read_document(copy, SERVICES_FORMAT).data == parse_document(copy, text, SERVICES_FORMAT).data

    with suppress(OSError, BadInputError):
        if result.parent.name == tunings_folder().name:
            copy = tuning_folder(address, result.name)
            is_whole = copy.is_dir() and _receipt(copy).exists()
            return is_whole and is_same(copy / RECORD_FILE, result / RECORD_FILE)
        # A copy has its power mode in its name, which an older original has not.
        copies = calibrations_folder(address).glob(f"{glob.escape(result.stem)}*.yaml")
        return any(is_same(copy, result) for copy in copies)
    return False


def _keep_if_new(machine: Machine, calibration: Calibration) -> None:
    with suppress(BadInputError):
        if read_calibration(stored_path(calibration, machine.address)) == calibration:
            return
    keep_calibration(calibration, machine.address)


def _mirror_tuning(machine: Machine, folder: str, version: int) -> Path | None:
    """Returns None if it has been copied as it is, or is still changing. A deleted copy stays deleted."""
    copy = tuning_folder(machine.address, PurePosixPath(folder).name)
    with _mirror_lock(machine), writing():
        if _receipt(copy).exists() and _receipt(copy).read_bytes() == b"%d" % version:
            return None
        staging = copy.with_name(".arriving")  # One level down, an unfinished copy is not listed as a tuning.
        shutil.rmtree(staging, ignore_errors=True)
        try:
            fetch_folder(machine, folder, staging / "new")
            if machine.searches.version(folder) != version:
                return None
            if copy.exists():
                _receipt(copy).unlink(missing_ok=True)
                copy.rename(staging / "old")
            (staging / "new").rename(copy)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        write_files({_receipt(copy): str(version)})
    return copy


def _receipt(copy: Path) -> Path:
    """It holds the version that was copied."""
    return copy.with_name(f".{copy.name}.copied")


def _mirror_lock(machine: Machine) -> AbstractContextManager[None]:
    refusal = "Another copy of Edge Tuner is still fetching it."
    return locked(tunings_folder(machine.address) / ".lock", refusal, wait_s=_OTHER_COPY_WAIT_S)
