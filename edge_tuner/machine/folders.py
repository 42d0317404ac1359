"""Lists a folder of this machine, for someone who browses it from another."""

import heapq
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from edge_tuner.schema.errors import BadInputError

MOST_ENTRIES = 2000


class FolderEntry(Struct, frozen=True, array_like=True):
    name: str
    is_folder: bool
    size_bytes: int


class FolderListing(Struct, frozen=True, kw_only=True):
    folder: str  # its whole path
    entries: list[FolderEntry]  # folders first, each group by name
    left_out: int = 0  # how many more there are than `MOST_ENTRIES`
    named_file: str = ""  # the file in it that was asked for, if the path was a file's


def list_folder(path: str, suffixes: Sequence[str], *, hidden: bool) -> FolderListing:
    """Lists a folder, or the one that holds a file. A relative path starts at the home folder."""
    try:
        folder = Path(os.path.normpath(Path.home() / os.path.expanduser(path)))  # noqa: PTH111
        named_file = "" if stat.S_ISDIR(folder.stat().st_mode) else folder.name
        folder = folder.parent if named_file else folder
        with os.scandir(folder) as found:
            names = list(_wanted(found, tuple(suffixes), hidden=hidden))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise BadInputError(f"There is no file or folder {path}.") from None
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None
    shown = heapq.nsmallest(MOST_ENTRIES, names, key=lambda named: (not named[1], named[0].casefold()))
    entries = [
        FolderEntry(name, is_folder, 0 if is_folder else _size_of(folder / name)) for name, is_folder in shown
    ]
    return FolderListing(
        folder=str(folder), entries=entries, left_out=len(names) - len(shown), named_file=named_file
    )


def _wanted(
    found: Iterable[os.DirEntry[str]], suffixes: tuple[str, ...], *, hidden: bool
) -> Iterator[tuple[str, bool]]:
    """Yields names, each with whether it is a folder's. One that is not UTF-8 could not be stored."""
    for entry in found:
        if entry.name.startswith(".") and not hidden:
            continue
        with suppress(OSError, UnicodeEncodeError):
            entry.name.encode()
            if entry.is_dir():
                yield entry.name, True
            elif entry.is_file() and entry.name.lower().endswith(suffixes or ""):
                yield entry.name, False


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
