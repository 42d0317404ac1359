"""Finds the models in a folder and reads them. A file is read again only when it has changed."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from edge_tuner.models.checkpoint import CONFIG, generates
from edge_tuner.models.folder import FolderCheckpoint, read_folder
from edge_tuner.models.formats import files_of
from edge_tuner.models.gguf.profile import first_files, read_gguf_file
from edge_tuner.models.gguf.vocabularies import RememberedVocabularies
from edge_tuner.models.remembered import recall, remember
from edge_tuner.models.speech.ctranslate2 import (
    ctranslate2_files,
    ctranslate2_files_in,
    read_ctranslate2_folder,
)
from edge_tuner.models.speech.voice import VOICE_SUFFIX, read_voice_file, settings_file
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import ModelProfile

# `os.path` is used since pathlib raises where it may not look.
# ruff: noqa: PTH112

_DEEPEST = 5  # Piper's catalogue keeps a voice four folders down.
_MOST_FOLDERS = 2000  # A setting may name a whole disk.


class Reading(Struct, frozen=True):
    """A model, or else why it could not be read."""

    model: ModelProfile | None = None
    problem: str = ""


def model_paths_in(root: Path, depth: int = _DEEPEST) -> list[Path]:
    """Returns each GGUF model's first file, each voice, and each folder that is a model itself.

    A split model that lacks a part is among them, so that reading it names that part.
    """
    found: list[Path] = []
    for folder, names in islice(_walk(root, depth), _MOST_FOLDERS):
        voices = (name for name in names if name.endswith(VOICE_SUFFIX) and settings_file(name) in names)
        found += (folder / name for name in sorted([*first_files(names), *voices]))
        if _is_model_folder(names):
            found.append(folder)
    return found


def read_model_at(path: Path) -> Reading:
    """Reads one of the paths that `model_paths_in` gives."""
    files = [path.with_name(name) for name in files_of(path.name)]
    if os.path.isdir(path):
        files = [folder / name for folder, names in _walk(path, 1) for name in sorted(names)]
    return read_once(str(path), files, lambda: _read(path))


def read_once(name: str, files: Iterable[Path], read: Callable[[], ModelProfile | None]) -> Reading:
    """Returns what `read` gave for this name the last time, unless one of the files has changed since."""
    key = ("on disk", name, [(str(file), _state_of(file)) for file in files])
    reading: Reading | None = recall(key, Reading)
    if reading is None:
        try:
            model = read()
            reading = Reading(model, "" if model else f"{name} has gone.")
        except BadInputError as error:
            reading = Reading(problem=str(error))
        except OSError as error:
            return Reading(problem=f"{name}: cannot be read ({error.strerror}).")
        remember(key, reading)
    return reading


def _read(path: Path) -> ModelProfile:
    if not os.path.isdir(path):
        if path.suffix == VOICE_SUFFIX:
            return read_voice_file(path)
        return read_gguf_file(path, vocabularies=RememberedVocabularies())
    if ctranslate2_files_in(path):
        return read_ctranslate2_folder(path)
    if not generates(FolderCheckpoint(path)):
        raise BadInputError(f"{path} is not a model that writes, speaks or transcribes.")
    return read_folder(path)


def _is_model_folder(names: set[str]) -> bool:
    has_safetensors = CONFIG in names and any(name.endswith(".safetensors") for name in names)
    return has_safetensors or bool(ctranslate2_files(names))


def _walk(root: Path, depth: int) -> Iterator[tuple[Path, set[str]]]:
    """Yields each folder with the names of its files. Links are followed, but no folder is entered twice."""
    waiting = [(root, depth)]
    entered = set()
    while waiting:
        folder, depth_left = waiting.pop(0)
        if (real := os.path.realpath(folder)) in entered:
            continue
        entered.add(real)
        names = set()
        for entry in _entries_of(folder):
            with suppress(OSError):
                if entry.is_file():
                    names.add(entry.name)
                elif depth_left and entry.is_dir():
                    waiting.append((folder / entry.name, depth_left - 1))
        yield folder, names


def _entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """Leaves out what is hidden, and names that are not UTF-8, which no project could hold."""
    try:
        with os.scandir(folder) as entries:
            usable = [entry for entry in entries if entry.name[0] != "." and _is_utf8(entry.path)]
    except OSError:
        return []
    return sorted(usable, key=lambda entry: entry.name)


def _is_utf8(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)


def _state_of(file: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = file.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()
