"""Finds the starter models that `setup` has installed, so that naming one downloads nothing."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder

ORIGIN_FILE = "origin.json"  # in the folder of an installation, and so removed with it


class _Origin(msgspec.Struct):
    hub_id: str
    file: str  # in the repository; empty for a model that is a whole folder
    place: str  # of the model, from the folder of the installation


def note_starter(installation: Path, model_path: Path, hub_id: str, file: str) -> None:
    """Records where a starter model came from. Call it once all of its files are in place."""
    origin = _Origin(hub_id, file, model_path.relative_to(installation).as_posix())
    write_files({installation / ORIGIN_FILE: msgspec.json.encode(origin)})


def installed_starters() -> Iterator[tuple[str, str, Path]]:
    """Yields each starter's repository, its file there, and its path here."""
    for path in data_folder().glob(f"engines/*/{ORIGIN_FILE}"):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            origin = msgspec.json.decode(path.read_bytes(), type=_Origin)
            if (path.parent / origin.place).exists():
                yield origin.hub_id, origin.file, path.parent / origin.place


def installed_starter(hub_id: str, file: str = "") -> Path | None:
    return next((path for *origin, path in installed_starters() if origin == [hub_id, file]), None)
