"""What the window remembers between starts. None of it is worth an error: without it, defaults apply."""

from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import read_document
from edge_tuner.storage.places import config_folder

MOST_RECENT = 10
_MOST_FOLDERS = 30


class WindowState(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    geometry: bytes = b""  # as Qt saves it
    page: str = ""
    splitters: dict[str, bytes] = {}
    folders: dict[str, str] = {}  # where each file dialog last was, the latest last
    recent: tuple[str, ...] = ()  # projects, the latest first
    gateway_image: str = ""  # as it was last named for an export
    folder_to_check: str = ""  # the export that was last written or checked
    devices_to_check: str = ""  # as they were typed
    devices_key_file: str = ""  # the file's path, and never the key


def state_path() -> Path:
    return config_folder() / "window.json"


def read_state() -> WindowState:
    with suppress(EdgeTunerError, OSError):
        if state_path().is_file():
            return read_document(state_path()).convert(WindowState)
    return WindowState()


def change_state(**changes: object) -> None:
    """Keeps what another copy of the app has written since."""
    state = msgspec.structs.replace(read_state(), **changes)
    with suppress(EdgeTunerError, UnicodeError):
        write_files({state_path(): msgspec.json.encode(state)})


def note_recent(project: Path) -> None:
    latest = str(project.absolute())
    change_state(recent=tuple(dict.fromkeys((latest, *read_state().recent)))[:MOST_RECENT])


def note_folder(purpose: str, folder: Path) -> None:
    others = [pair for pair in read_state().folders.items() if pair[0] != purpose]
    change_state(folders=dict([*others, (purpose, str(folder.absolute()))][-_MOST_FOLDERS:]))


def last_folder(purpose: str, *, like: str = "") -> Path | None:
    """The last one used for this purpose, or else for any that begins with `like`, that is still there."""
    folders = read_state().folders
    others = (folder for used_for, folder in reversed(folders.items()) if used_for.startswith(like))
    for name in filter(None, (folders.get(purpose), *others)):
        with suppress(OSError):
            if Path(name).is_dir():
                return Path(name)
    return None
