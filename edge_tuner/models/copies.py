"""A deployment's own copy of its model, with which any user can start it offline."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.models.formats import files_of, is_other_format
from edge_tuner.models.speech.ctranslate2 import ctranslate2_files_in
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.storage.files.atomic import write_files

_LIST = "copied.json"


class _Copied(msgspec.Struct):
    format: int
    model: str
    revision: str
    sizes: dict[str, int]


def whole_copy(model: ModelProfile, revision: str, folder: Path) -> ModelProfile | None:
    """The model as it is in that folder, if all of it is there. An empty revision takes any."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        copied = msgspec.json.decode((folder / _LIST).read_bytes(), type=_Copied)
        is_whole = all((folder / name).stat().st_size == size for name, size in copied.sizes.items())
        if is_whole and copied.model == model.location and revision in ("", copied.revision):
            return msgspec.structs.replace(
                model, folder=str(folder), subfolder="", file=Path(model.file).name
            )
    return None


def copy_model(model: ModelProfile, source: Path, revision: str, folder: Path) -> None:
    """`source` is its place in the cache. Files are linked where that is possible, and take no more room."""
    if model.file:
        files = {Path(part).name: source.with_name(Path(part).name) for part in files_of(model.file)}
    elif converted := ctranslate2_files_in(source):
        files = {name: source / name for name in converted}
    else:
        every = {path.relative_to(source).as_posix(): path for path in source.rglob("*") if path.is_file()}
        files = {name: path for name, path in every.items() if not is_other_format(name)}
    try:
        if (folder / _LIST).exists():  # an earlier copy of ours, whose files must not mix with these
            shutil.rmtree(folder)
        for name, path in files.items():
            _link_or_copy(path.resolve(), folder / name)
    except OSError as error:
        raise EdgeTunerError(f"Cannot copy the model to {folder}: {error.strerror}.") from None
    sizes = {name: (folder / name).stat().st_size for name in files}
    write_files({folder / _LIST: msgspec.json.encode(_Copied(1, model.location, revision, sizes))})


def _link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    with suppress(OSError):
        if source.stat().st_mode & 0o004:  # a link has the cache's permissions
            os.link(source, target)
    if not target.exists():
        shutil.copyfile(source, target)
