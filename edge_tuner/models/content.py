"""Knows a model's weights by their content, whatever their files are called and wherever they lie."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from edge_tuner.models.formats import files_of
from edge_tuner.models.hub.cache import local_path, path_to_convert
from edge_tuner.models.speech.ctranslate2 import WEIGHTS
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.units import KIB, MIB
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import cache_folder

_BLOCK_BYTES = 4 * MIB
_FINGERPRINT_PLACES = 64
_FINGERPRINT_BYTES = 16 * KIB  # at each place


def weights_files(model: ModelProfile) -> list[Path]:
    """Returns the files that hold a model's weights on this machine, or none if it is not here.

    A model that is converted before use is known by its original, which is what the user has.
    """
    if not model.location:
        return []
    path = path_to_convert(model) if model.is_converted else local_path(model)
    if path is None:
        return []
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
        return sorted(path.glob(WEIGHTS)) or sorted(path.glob("*.safetensors"))
    files = [path.with_name(name) for name in files_of(path.name)]
    return files if all(map(os.path.isfile, files)) else []


def content_hash(files: Sequence[Path], on_read: Callable[[float], object] = lambda _share: None) -> str:
    """Returns the SHA-256 of the files, one after another. They are read again only once they have changed.

    `on_read` gets the share that has been read, and may raise to stop that.
    """
    if remembered := remembered_hash(files):
        return remembered
    digest = hashlib.sha256()
    try:
        memo = _memo_path(files)
        total_bytes = sum(path.stat().st_size for path in files)
        read_bytes = 0
        for path in files:
            with path.open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    digest.update(block)
                    read_bytes += len(block)
                    on_read(read_bytes / max(total_bytes, read_bytes))
    except OSError as error:
        raise BadInputError(f"{error.filename or files[0]}: cannot be read ({error.strerror}).") from None
    with suppress(EdgeTunerError):
        write_files({memo: digest.hexdigest()})
    return digest.hexdigest()


def remembered_hash(files: Sequence[Path]) -> str:
    """Returns what `content_hash` last gave for these files, or nothing if they have changed since."""
    with suppress(OSError, ValueError):
        remembered = _memo_path(files).read_text(encoding="ascii")
        return remembered if re.fullmatch("[0-9a-f]{64}", remembered) else ""
    return ""


def fingerprint(files: Sequence[Path]) -> str:
    """Returns a hash of each file's size and of 1 MiB from all over it, or nothing if one cannot be read.

    It is quick enough for every run. Another quantization or another training changes all parts of a file.
    """
    digest = hashlib.blake2b(digest_size=16)
    try:
        for path in files:
            size_bytes = path.stat().st_size
            digest.update(f"{size_bytes}\0".encode())
            with path.open("rb", buffering=0) as file:
                for place in range(_FINGERPRINT_PLACES):
                    file.seek(size_bytes * place // _FINGERPRINT_PLACES)
                    digest.update(file.read(_FINGERPRINT_BYTES))
    except OSError:
        return ""
    return digest.hexdigest() if files else ""


def _memo_path(files: Sequence[Path]) -> Path:
    """The name stays when a file is renamed, and changes when one is written or replaced."""
    states = [(state.st_ino, state.st_size, state.st_mtime_ns) for state in map(Path.stat, files)]
    name = hashlib.blake2b(f"{states} {fingerprint(files)}".encode(), digest_size=16).hexdigest()
    return cache_folder() / "hashes" / name
