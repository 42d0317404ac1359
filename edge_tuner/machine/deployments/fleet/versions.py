"""The folder in which a device keeps its versions, and what they share.

    apps/BUILD/            a private copy of Edge Tuner
    engines/KIND-RELEASE/  an engine, as that release of Edge Tuner installs it
    engines/has-...        a mark that some engines are all here, and have answered
    sent/DIGEST            a file from the control machine
    versions/VERSION/      a deployment folder with its models, its unit, and a list of what it uses above
    provided               a link to the provided files of the version that was started last

Which version is good is not kept here. It is the one whose unit the playbook has installed.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from edge_tuner.storage.files.atomic import write_files

_SHARED_FOLDERS = ("apps", "engines", "sent")
_USES_FILE = "uses.txt"  # Later releases read it too, when they prune.


class SentFile(Struct, frozen=True):
    place: str  # within the version's folder
    digest: str


class Order(Struct, frozen=True, kw_only=True):
    """One version for one device. `deploy/targets/ansible/on_control.py` makes it, and `stage` reads it."""

    root: str
    version: str
    user: str  # who serves
    app: str  # the folder of Edge Tuner's copy, within the root
    engines_mark: str  # the file, within the root, that shows that its engines need not be sent again
    deployment: str  # the digest of the deployment folder's archive
    files: tuple[SentFile, ...]
    serve_options: tuple[str, ...]
    endpoint: str

    @property
    def folder(self) -> Path:
        return Path(self.root, "versions", self.version)

    def sent(self, digest: str) -> Path:
        return Path(self.root, "sent", digest)


def note_uses(order: Order, paths: Iterable[Path]) -> None:
    """Keeps these shared files and folders from being pruned for as long as the version stays."""
    lines = (f"{path.relative_to(order.root).as_posix()}\n" for path in paths)
    write_files({order.folder / _USES_FILE: "".join(lines)})


def prune(root: Path, good_version: str) -> list[Path]:
    """Keeps the good version, the latest other one and all that they use. Returns what it removed.

    The other one is the way back after a pass, and spares the downloads of another try after a miss.
    """
    versions = sorted(root.glob("versions/*"), key=_staged_at)
    others = [folder for folder in versions if folder.name != good_version]
    unused = others[:-1]
    used = {root / name for folder in versions if folder not in unused for name in _uses_of(folder)}
    unused += (path for name in _SHARED_FOLDERS for path in root.glob(f"{name}/*") if path not in used)
    for path in unused:
        _remove(path)
    return unused


def _staged_at(folder: Path) -> int:
    with suppress(FileNotFoundError):
        return (folder / _USES_FILE).stat().st_mtime_ns
    return 0


def _uses_of(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return (folder / _USES_FILE).read_text(encoding="utf-8").splitlines()
    return []


def _remove(path: Path) -> None:
    """A folder first loses its name, so that one which is half removed is never taken for a whole one."""
    if path.is_dir() and not path.is_symlink():
        doomed = path.with_name(f"removed-{path.name}")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(path.rename(doomed))
    else:
        path.unlink()
