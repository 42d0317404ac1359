"""The private folder. It has a slot for each engine kind, and one for its model.

An environment cannot be moved, so each installation is made in a new folder, and only counts once its
slot's receipt names it. Writing that one file is what replaces an earlier installation.
"""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from edge_tuner.models.starters import ORIGIN_FILE
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder


class Receipt(msgspec.Struct, frozen=True, kw_only=True):
    """What a slot holds. It is stored as SLOT.json once an installation is whole, and read to find it."""

    format: Literal[1] = 1
    source: str = ""  # the route's or the starter's name. Empty for a model of the user's own
    title: str
    place: str = ""  # of the program or the model, from the private folder
    image: str = ""
    owns_image: bool = False
    size_bytes: int = 0
    installed_at: float

    @property
    def path(self) -> Path:
        return private_folder() / self.place

    @property
    def folder(self) -> Path:
        """The folder of the whole installation. It means nothing for a model of the user's own."""
        return private_folder() / self.place.partition("/")[0]


def private_folder() -> Path:
    return data_folder() / "engines"


def model_slot(kind: str) -> str:
    return f"{kind}-model"


def _receipt_path(slot: str) -> Path:
    return private_folder() / f"{slot}.json"


def _decode_receipt(slot: str) -> Receipt | None:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(_receipt_path(slot).read_bytes(), type=Receipt)
    return None


def read_receipt(slot: str) -> Receipt | None:
    """Returns a slot's receipt, or None if it has none or what it names has gone."""
    receipt = _decode_receipt(slot)
    return receipt if receipt and os.path.exists(receipt.path) else None  # noqa: PTH110 (pathlib may raise)


def write_receipt(slot: str, receipt: Receipt) -> None:
    write_files({_receipt_path(slot): msgspec.json.encode(receipt)})


def drop_receipt(slot: str) -> None:
    _receipt_path(slot).unlink(missing_ok=True)


def new_folder(slot: str) -> Path:
    folder = private_folder() / f"{slot}-{secrets.token_hex(4)}"
    folder.mkdir()
    return folder


def size_on_disk(folder: Path) -> int:
    """Leaves out the note on a starter model's origin, so that a model's size is that of its own files."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(path.lstat().st_size for path in paths if path != folder / ORIGIN_FILE)


def in_use(place: str) -> bool:
    """Returns whether another process was started with this path or image, as an engine is."""
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or ()
        if process.pid != os.getpid() and any(word.startswith(place) for word in words):
            return True
    return False


def _refuse_to_wait() -> None:
    raise EdgeTunerError("Another installation is under way. Let it end first.")


@contextmanager
def changing(wait: Callable[[], object] = _refuse_to_wait) -> Iterator[None]:
    """Keeps other copies of the app out, and clears away what no receipt names, before and after.

    While another copy is changing the folder, `wait` is called between attempts. It gives up by raising.
    """
    from filelock import FileLock, Timeout

    try:
        private_folder().mkdir(parents=True, exist_ok=True)
        lock = FileLock(private_folder() / "lock", timeout=0)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                wait()
        try:
            _remove_unused_folders()
            try:
                yield
            finally:
                _remove_unused_folders()
        finally:
            lock.release()
    except OSError as error:
        raise EdgeTunerError(f"Cannot change {private_folder()}: {error.strerror}.") from None


def _remove_unused_folders() -> None:
    for folder in private_folder().iterdir():
        match = re.fullmatch(r"(?P<slot>[a-z-]+)-[0-9a-f]{8}", folder.name)
        if match and not _slot_keeps(match["slot"], folder) and not in_use(str(folder)):
            shutil.rmtree(folder, ignore_errors=True)


def _slot_keeps(slot: str, folder: Path) -> bool:
    if receipt := _decode_receipt(slot):
        return receipt.path.is_relative_to(folder)
    return _receipt_path(slot).exists()  # A receipt that cannot be read may be a newer version's.
