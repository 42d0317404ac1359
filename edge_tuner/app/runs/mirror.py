"""Copies a far machine's runs to this one, where they are runs like any other.

A copy appears whole or not at all. Each run is copied once, so one that the user deletes stays deleted.
A name or a note that is given on the machine later follows, unless the copy has been given its own.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

import msgspec

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.parts.runs import EndedRun, FilePiece, ended_run_in
from edge_tuner.results.folder import MIRROR_FILE, RUN_FILE, runs_folder
from edge_tuner.results.labels import change_label, read_label
from edge_tuner.schema.errors import EdgeTunerError, UnreachableError
from edge_tuner.schema.project.project import THIS_MACHINE
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import to_json
from edge_tuner.storage.files.locks import locked
from edge_tuner.storage.places import data_folder

_CALL_BYTES = 512 * 1024
_OTHER_COPY_WAIT_S = 600
_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f\\:*?"<>|]|^$|^\.|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CON(IN|OUT)\$|(COM|LPT)[1-9¹²³]) *(\.|$)", re.IGNORECASE)


class _Receipt(msgspec.Struct):
    """One is kept for each run that has been copied, whatever becomes of the copy."""

    machine: str
    run: EndedRun
    copy: str


def mirrored_names(address: str) -> set[str]:
    """Returns the names, as they are on a machine, of its runs whose copies are still here."""
    names = set()
    for path in _receipts_folder().glob("*.json"):
        receipt = _read_receipt(path)
        if receipt and receipt.machine == address and _holds(Path(receipt.copy), receipt.run):
            names.add(PurePosixPath(receipt.run.folder).name)
    return names


def _read_receipt(path: Path) -> _Receipt | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=_Receipt)
    return None


def mirror_new_runs(machine: Machine) -> tuple[list[Path], list[str]]:
    """Copies the ended runs that have never been copied. Returns their folders here, and what went wrong."""
    folders = []
    problems = []
    for run in machine.runs.ended():
        try:
            if not _receipt(run).exists():
                folders.append(mirror_run(machine, run))
            else:
                _follow_label(run)
        except UnreachableError:
            raise
        except EdgeTunerError as error:
            problems.append(not_copied(machine, run.folder, error))
    return folders, problems


def _follow_label(run: EndedRun) -> None:
    """The receipt has the label as it last was on the machine, which shows who has changed what since."""
    receipt = _read_receipt(_receipt(run))
    if not receipt or receipt.run.label == run.label or not _holds(Path(receipt.copy), run):
        return
    before = receipt.run.label
    here = read_label(Path(receipt.copy))
    change_label(
        Path(receipt.copy),
        name=run.label.name if here.name == before.name else None,
        note=run.label.note if here.note == before.note else None,
    )
    write_files({_receipt(run): to_json(msgspec.structs.replace(receipt, run=run))})


def not_copied(machine: Machine, folder: str, error: EdgeTunerError) -> str:
    return f"The run in {folder} on {machine.label} could not be copied to this machine. {error}"


def mirror_run(machine: Machine, run: EndedRun, chosen: Path | None = None) -> Path:
    """Returns the folder here that got the run: the chosen one, or else one among the user's runs.

    A job that is followed again tells of its runs again. One that was deleted meanwhile is not copied anew.
    """
    receipt = _receipt(run)
    refusal = "Another copy of Edge Tuner is still fetching it."
    with locked(receipt.with_name("lock"), refusal, wait_s=_OTHER_COPY_WAIT_S), writing():
        if not chosen and (earlier := _read_receipt(receipt)):
            return Path(earlier.copy)
        folder = chosen or _place_among_runs(run)
        if not _holds(folder, run):
            # One level down, an unfinished copy is not listed as a run.
            staging = (chosen or folder.parent) / f".arriving-{receipt.stem}"
            shutil.rmtree(staging, ignore_errors=True)
            try:
                fetch_folder(machine, run.folder, staging / "run")
                _mark_as_mirror(staging / "run", machine, run)
                _move(staging / "run", folder)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        write_files({receipt: to_json(_Receipt(machine.address, run, str(folder)))})
    return folder


def fetch_folder(machine: Machine, far_folder: str, target: Path) -> None:
    """Copies a folder's files into a new folder here. Whatever the machine says, they stay inside it."""
    sizes = machine.runs.files(far_folder)
    for name in sizes:
        _check_name(name)
    with writing():
        target.mkdir(parents=True)
        needed_bytes = sum(max(0, size_bytes) for size_bytes in sizes.values())
        if needed_bytes > shutil.disk_usage(target).free:
            raise EdgeTunerError(f"It takes {format_bytes(needed_bytes)}, which this disk does not have.")
        for pieces in _in_calls(sizes):
            contents = machine.runs.read(far_folder, pieces)
            if list(map(len, contents)) != [piece.size_bytes for piece in pieces]:
                raise EdgeTunerError("It changed while it was being copied.")
            for piece, content in zip(pieces, contents, strict=True):
                is_last = piece.offset_bytes + len(content) >= sizes[piece.name]
                _append(target / piece.name, content, is_last=is_last)


def _append(path: Path, content: bytes, *, is_last: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)
        if is_last:
            file.flush()
            os.fsync(file.fileno())


def _in_calls(sizes: Mapping[str, int]) -> Iterator[list[FilePiece]]:
    """Cuts large files up and puts small ones together, since each call costs a round trip."""
    pieces: list[FilePiece] = []
    call_bytes = 0
    for name, size_bytes in sizes.items():
        for offset_bytes in range(0, max(1, size_bytes), _CALL_BYTES):
            piece = FilePiece(name, offset_bytes, min(_CALL_BYTES, size_bytes - offset_bytes))
            if call_bytes + piece.size_bytes > _CALL_BYTES:
                yield pieces
                pieces = []
                call_bytes = 0
            pieces.append(piece)
            call_bytes += piece.size_bytes
    yield pieces


def _check_name(name: str) -> None:
    """Refuses a path that would leave its folder, or mean something else, on any system.

    No run has a hidden file, and in a folder of the user's it could be a Git hook or a login script.
    """
    if any(_NOT_IN_A_NAME.search(part) or _WINDOWS_DEVICE.match(part) for part in name.split("/")):
        raise EdgeTunerError(f"It holds a file whose name cannot be used here: {name!r}.")


def _receipts_folder() -> Path:
    return data_folder() / "mirrored"


def _receipt(run: EndedRun) -> Path:
    """It does not depend on the address, since one device may be reached by several."""
    identity = f"{PurePosixPath(run.folder).name} {run.started}"
    return _receipts_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"


def _holds(folder: Path, run: EndedRun) -> bool:
    found = ended_run_in(folder)
    return found is not None and found.started == run.started


def _place_among_runs(run: EndedRun) -> Path:
    """A run keeps its name, unless another run here has it."""
    name = re.sub(r"[^\w-]+", "-", PurePosixPath(run.folder).name)[:100] or "run"
    places = (runs_folder() / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(place for place in places if not place.exists() or _holds(place, run))


def _mark_as_mirror(folder: Path, machine: Machine, run: EndedRun) -> None:
    """A run that was started on the device itself calls it "this machine", which would mislead here."""
    write_files({folder / MIRROR_FILE: to_json({"machine": machine.address, "folder": run.folder})})
    for path in folder.rglob(RUN_FILE):
        # If it is damaged, opening it says so.
        with suppress(msgspec.DecodeError, KeyError, TypeError, AttributeError):
            info = msgspec.json.decode(path.read_bytes())
            if info["project"].get("device", THIS_MACHINE) == THIS_MACHINE:
                for part in (info, *info.get("services", {}).values()):
                    part["project"]["device"] = machine.address
                write_files({path: to_json(info)})


def _move(staged: Path, folder: Path) -> None:
    if not folder.exists():
        staged.rename(folder)
        return
    # The user's own folder may hold other files. It becomes a run with its run.json, so that comes last.
    paths = sorted(filter(Path.is_file, staged.rglob("*")), key=lambda path: path == staged / RUN_FILE)
    targets = {path: folder / path.relative_to(staged) for path in paths}
    if taken := next(filter(os.path.lexists, targets.values()), None):
        raise EdgeTunerError(f"{taken} is there already, and the run would overwrite it.")
    inner_folders = (folder / parent for path in paths for parent in path.relative_to(staged).parents[:-1])
    if link := next(filter(Path.is_symlink, inner_folders), None):
        raise EdgeTunerError(f"{link} is a link, through which the run would leave its folder.")
    for path, target in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


@contextmanager
def writing() -> Iterator[None]:
    """Turns a failure to write a copy into an error for the user."""
    try:
        yield
    except OSError as error:
        raise EdgeTunerError(f"Cannot write {error.filename or 'it'}: {error.strerror}.") from None
