"""The device's record of each parcel that it was sent, and the places of the parcel's files."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from edge_tuner.machine.sending.arrival import Arrival
from edge_tuner.machine.sending.messages import Parcel, SentCopy, SourceFile, short_hash
from edge_tuner.models.hub.cache import repository_folder
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder


class CheckedFile(Struct, frozen=True):
    """A file that has arrived whole. Its two times tell, without hashing, that neither copy has changed."""

    source: SourceFile
    sha256: str
    changed_ns: int  # of the device's copy


class Record(Struct, frozen=True, kw_only=True):
    format: int = 1
    parcel: Parcel  # as it was last offered
    checked: dict[str, CheckedFile] = {}  # by name

    @property
    def folder(self) -> Path:
        """What lies side by side on the laptop does so here, as a model and its projector must."""
        parcel = self.parcel
        if parcel.hub_id:
            return repository_folder(parcel.hub_id) / "snapshots" / parcel.revision
        return sent_folder() / short_hash(parcel.root)

    @property
    def partial_folder(self) -> Path:
        """It is on the disk of `folder`, so that a file gets its name in one step."""
        parent = repository_folder(self.parcel.hub_id) if self.parcel.hub_id else sent_folder()
        return parent / f".partial-{short_hash(self.parcel.source)}"

    def intact_files(self) -> dict[str, CheckedFile]:
        """Returns the checked files that nobody has since removed or written to."""
        folder = self.folder
        intact = {}
        for name, file in self.checked.items():
            with suppress(OSError):
                status = (folder / name).stat()
                if (status.st_size, status.st_mtime_ns) == (file.source.size_bytes, file.changed_ns):
                    intact[name] = file
        return intact

    def missing_files(self) -> list[SourceFile]:
        here = {file.source for file in self.intact_files().values()}
        return [file for file in self.parcel.files if file not in here]

    def as_copy(self) -> SentCopy:
        parcel = self.parcel
        missing = self.missing_files()
        arrival = Arrival(parcel, self.partial_folder)
        lacking_bytes = sum(file.size_bytes - arrival.arrived_bytes(file) for file in missing)
        return SentCopy(
            source=parcel.source,
            title=parcel.title,
            path=str(self.folder / parcel.entry),
            version=parcel.version,
            size_bytes=parcel.size_bytes,
            arrived_bytes=parcel.size_bytes - lacking_bytes,
            is_whole=not missing,
            is_model=parcel.is_model,
        )


def sent_folder() -> Path:
    return data_folder() / "sent"


def record_file(source: str) -> Path:
    return sent_folder() / f"{short_hash(source)}.json"


def read_record(source: str) -> Record | None:
    return _read(record_file(source))


def all_records() -> list[Record]:
    return [record for path in sorted(sent_folder().glob("*.json")) if (record := _read(path))]


def write_record(record: Record) -> None:
    write_files({record_file(record.parcel.source): msgspec.json.encode(record)})


def require_plain_names(parcel: Parcel) -> None:
    """Refuses a parcel with a name that would lead out of its folder."""
    for name in (file.name for file in parcel.files):
        if "\0" in name or {"", ".", ".."} & set(name.split("/")):
            raise BadInputError(f"{name!r} is not the name of a file inside a folder.")
    if parcel.hub_id and not re.fullmatch(r"\w+", parcel.revision):
        raise BadInputError(f"{parcel.revision!r} is not a revision of {parcel.hub_id}.")


def _read(path: Path) -> Record | None:
    """A record that cannot be read counts as none, which costs no more than sending again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
