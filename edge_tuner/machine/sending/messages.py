"""What the laptop and the device tell each other about files that are sent."""

import hashlib

import msgspec
from msgspec import Struct

from edge_tuner.schema.units import format_bytes


def short_hash(value: object) -> str:
    """Returns a name for any plain data. It is safe as a file's name, whatever text the data holds."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


class SourceFile(Struct, frozen=True):
    """One version of one of the laptop's files."""

    name: str  # from the parcel's root, with / between folders
    size_bytes: int
    changed_ns: int


class Parcel(Struct, frozen=True, kw_only=True):
    """The files of one model or workload, which are sent, listed and deleted together."""

    source: str  # what it is known by: a path of the laptop, or a model's name on Hugging Face
    title: str  # what a sentence calls it
    root: str  # the laptop's folder that the files are in
    files: tuple[SourceFile, ...]
    entry: str  # the file or folder, from the root, that `source` stands for
    is_model: bool = False  # for the menus. One that goes into the cache is listed with the cache instead.
    hub_id: str = ""  # With this and a revision, the files go into the device's Hugging Face cache.
    revision: str = ""

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)

    @property
    def version(self) -> str:
        """Changes when a file is added, removed or written to."""
        return short_hash(self.files)


class Shortfall(Struct, frozen=True, kw_only=True):
    """What the device lacks of a parcel."""

    path: str  # of the parcel's entry on the device, once it is whole
    arrived_bytes: dict[str, int]  # for each file that is not yet in its place, by name
    known_digests: dict[int, set[str]] = {}  # of files that were sent before, by size
    outdated: tuple[str, ...] = ()  # the files of which an older version had partly arrived
    free_bytes: int = 0


class Piece(Struct, frozen=True):
    name: str
    offset: int
    data: bytes


class SentCopy(Struct, frozen=True, kw_only=True):
    """A parcel as it lies on the device, whole or in part."""

    source: str
    title: str
    path: str
    version: str
    size_bytes: int
    arrived_bytes: int
    is_whole: bool
    is_model: bool

    @property
    def is_usable_model(self) -> bool:
        return self.is_model and self.is_whole

    @property
    def size_in_words(self) -> str:
        size = format_bytes(self.size_bytes)
        return size if self.is_whole else f"{format_bytes(self.arrived_bytes)} of {size}"


class Whereabouts(Struct, frozen=True, kw_only=True):
    """What the device has for one of the laptop's paths."""

    copy: SentCopy | None
    has_own: bool  # whether something of its own has that very path
    own_file_bytes: int | None  # the size of that, if it is a file
