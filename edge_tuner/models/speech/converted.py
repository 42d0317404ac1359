"""Where converted Whisper models are kept. Any of them may be deleted, and is then made again."""

import hashlib
import os
from pathlib import Path

from edge_tuner.models.folder import FolderCheckpoint
from edge_tuner.storage.places import data_folder


def converted_folder(source: Path) -> Path:
    """Returns the folder for a model's present files, so that one which was trained on is converted anew."""
    states = [(name, size, (source / name).stat().st_mtime_ns) for name, size in _files_of(source)]
    return data_folder() / "converted" / f"{_digest(os.path.realpath(source))}-{_digest(states)}"


def conversions_of(source: Path) -> list[Path]:
    """Returns what was made of this folder, in any of its states."""
    return list((data_folder() / "converted").glob(f"{_digest(os.path.realpath(source))}-*"))


def earlier_conversions(source: Path) -> list[Path]:
    """Returns what was made of other states of the same folder, and what any conversion left unfinished."""
    parent = converted_folder(source).parent
    return list({*conversions_of(source), *parent.glob("*.partial")})


def _files_of(source: Path) -> list[tuple[str, int]]:
    return sorted((name, size) for name, size in FolderCheckpoint(source).files.items() if "/" not in name)


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=6).hexdigest()
