"""Notes of the downloads that have begun and not ended.

The cache names a partial file by its hash alone. A note says which model it belongs to, so that a list can
show how much has arrived, and so that it can be deleted.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edge_tuner.models.hub.cache import repository_folder, snapshot_of
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import cache_folder


class BegunDownload(Struct, frozen=True):
    hub_id: str
    subfolder: str = ""
    file: str = ""  # empty where the repository is the model
    blobs: dict[str, str] = {}  # the blob of each file of weights, by the file's name in the repository
    offer: ModelOffer | None = None  # None for a download that a run began

    @property
    def location(self) -> str:
        return f"{self.hub_id}:{self.file}" if self.file else self.hub_id

    @property
    def arrived_bytes(self) -> int:
        snapshot = snapshot_of(self.hub_id)
        total = 0
        for name, blob in self.blobs.items():
            forms = [repository_folder(self.hub_id) / "blobs" / blob, *partial_files(self.hub_id, blob)]
            total += max(map(_size_of, [*forms, snapshot / name] if snapshot else forms))
        return total


def partial_files(hub_id: str, blob: str) -> list[Path]:
    """Newer releases of the Hub's library add a random word to the name."""
    if not blob.isalnum():
        return []
    return sorted(repository_folder(hub_id).glob(f"blobs/{blob}.*incomplete"))


def begun_download(hub_id: str, subfolder: str, file: str) -> BegunDownload:
    """Returns an empty note where there is none."""
    empty = BegunDownload(hub_id, subfolder, file)
    return _read(_path(empty)) or empty


def begun_downloads() -> list[BegunDownload]:
    return [note for path in sorted(_folder().glob("*.json")) if (note := _read(path))]


def note_blobs(hub_id: str, subfolder: str, file: str, blobs: dict[str, str]) -> None:
    _write(replace(begun_download(hub_id, subfolder, file), blobs=blobs))


def note_offer(offer: ModelOffer) -> None:
    model = offer.model
    _write(replace(begun_download(model.hub_id, model.subfolder, model.file), offer=offer))


def forget_download(hub_id: str, subfolder: str, file: str) -> None:
    with suppress(OSError):
        _path(BegunDownload(hub_id, subfolder, file)).unlink()


def _write(note: BegunDownload) -> None:
    with suppress(EdgeTunerError):  # The download itself needs no note.
        write_files({_path(note): msgspec.json.encode(note)})


def _read(path: Path) -> BegunDownload | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=BegunDownload)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _folder() -> Path:
    return cache_folder() / "downloads"


def _path(note: BegunDownload) -> Path:
    name = hashlib.sha256(ascii((note.hub_id, note.subfolder, note.file)).encode()).hexdigest()[:24]
    return _folder() / f"{name}.json"


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
