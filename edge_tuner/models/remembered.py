"""What has been read of models before, kept so that it need not be read again. It is only a cache.

A key names all that the answer depends on, so nothing here is ever out of date, only unused.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from edge_tuner.storage.fingerprint import fingerprint
from edge_tuner.storage.places import cache_folder

_MOST_ENTRIES = 2000  # A model's profile takes about 10 KiB.


def recall(key: object, answer_type: Any) -> Any:
    """Returns what was kept under this key, or None."""
    try:
        return msgspec.json.decode(_path(key).read_bytes(), type=answer_type)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None


def remember(key: object, answer: object) -> None:
    """Does nothing on a disk that is full or closed. It does not wait for the disk, as `write_files` does."""
    path = _path(key)
    staged = path.with_suffix(f".{secrets.token_hex(4)}")
    with suppress(OSError, UnicodeEncodeError):
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(msgspec.json.encode(answer))
        staged.replace(path)
        _forget_oldest(path.parent)


def _path(key: object) -> Path:
    """Another release may read the same file differently, so the code is part of every key."""
    name = hashlib.sha256(ascii((fingerprint(), key)).encode()).hexdigest()[:32]
    return cache_folder() / "models" / f"{name}.json"


def _forget_oldest(folder: Path) -> None:
    with os.scandir(folder) as listing:
        entries = list(listing)
    if len(entries) > _MOST_ENTRIES:
        entries.sort(key=lambda entry: entry.stat().st_mtime_ns)
        for entry in entries[: len(entries) // 4]:
            Path(entry.path).unlink(missing_ok=True)
