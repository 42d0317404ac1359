"""The runs that are stored on a machine, as another machine needs them to make copies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from edge_tuner.results.folder import MIRROR_FILE, RUN_FILE, is_being_written, runs_folder
from edge_tuner.results.labels import RunLabel, label_or_problem
from edge_tuner.schema.errors import EdgeTunerError


class EndedRun(msgspec.Struct, frozen=True):
    folder: str
    started: str  # to the millisecond. With the folder's name, it tells this run from any other
    label: RunLabel = RunLabel()


class FilePiece(msgspec.Struct, frozen=True, array_like=True):
    name: str  # within its folder, with / between its parts
    offset_bytes: int
    size_bytes: int


class _Beginning(msgspec.Struct):
    started: str


def ended_run_in(folder: Path) -> EndedRun | None:
    """Returns None unless the folder holds a run that has ended, or was cut off."""
    with suppress(OSError, msgspec.DecodeError, UnicodeError):
        started = msgspec.json.decode((folder / RUN_FILE).read_bytes(), type=_Beginning).started
        str(folder).encode()  # A name that is not UTF-8 could not travel.
        if not is_being_written(folder):
            return EndedRun(str(folder), started, label_or_problem(folder)[0])
    return None


class Runs:
    def ended(self) -> list[EndedRun]:
        """Lists the runs that were made on this machine, oldest first."""
        folders = sorted(path.parent for path in runs_folder().glob(f"*/{RUN_FILE}"))
        own = (folder for folder in folders if not (folder / MIRROR_FILE).exists())
        return list(filter(None, map(ended_run_in, own)))

    def ended_in(self, folder: str) -> EndedRun | None:
        return ended_run_in(Path(folder))

    def files(self, folder: str) -> dict[str, int]:
        """Returns the size of each file at any depth in a folder, by its name there.

        Links and all that is hidden are left out.
        """
        with _reading(folder):
            os.listdir(folder)  # noqa: PTH208 (It raises where the search below would find nothing.)
            paths = [path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink()]
            named = {path.relative_to(folder).as_posix(): path for path in paths}
            return {name: path.stat().st_size for name, path in named.items() if "/." not in f"/{name}"}

    def read(self, folder: str, pieces: list[FilePiece]) -> list[bytes]:
        contents = []
        with _reading(folder):
            for piece in pieces:
                with Path(folder, piece.name).open("rb") as file:
                    file.seek(piece.offset_bytes)
                    contents.append(file.read(piece.size_bytes))
        return contents


@contextmanager
def _reading(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EdgeTunerError(f"{error.filename or folder}: cannot be read ({error.strerror}).") from None
