"""Works out which of this computer's files make up a model or a workload."""

import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.engines.downloader import DownloadRequest, run_downloader
from edge_tuner.machine.sending.messages import Parcel, SourceFile
from edge_tuner.models.formats import files_in_model_folder, files_of, main_path
from edge_tuner.models.hub.cache import path_in_cache, snapshot_of
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, NotUtf8Error
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.workloads.recordings.folder import holds_recordings, list_files


def parcel_of(path: Path) -> Parcel:
    """Returns the parcel of a workload file, or of recordings with their transcripts."""
    path = _normal(path)
    if not (os.path.exists(path) and holds_recordings(path)):  # noqa: PTH110 (pathlib raises where it may not look)
        return _parcel(path, path.parent, [path])
    recordings = list_files(path)
    return _parcel(path, path.parent, recordings.audio + recordings.texts)


def model_parcel(path: Path) -> Parcel:
    """Returns the parcel of the model that a file or a folder belongs to."""
    path = main_path(_normal(path))
    return replace(_parcel(path, path.parent, _model_files(path)), is_model=True)


def hub_parcel(model: ModelProfile, *, on_progress: OnProgress, cancelled: Callable[[], bool]) -> Parcel:
    """Returns the parcel of a model from Hugging Face, after downloading it to this computer if need be."""
    if not path_in_cache(model):
        request = DownloadRequest(hub_id=model.hub_id, subfolder=model.subfolder, file=model.file)
        run_downloader(request, on_progress, cancelled)
    path = path_in_cache(model)
    snapshot = snapshot_of(model.hub_id)
    if not (path and snapshot):
        raise EdgeTunerError(f"{model.location} could not be downloaded, or has no tokenizer.")
    return replace(
        _parcel(path, snapshot, _model_files(path)),
        source=model.location,
        title=model.name,
        hub_id=model.hub_id,
        revision=snapshot.name,
    )


def describe_file(root: Path, name: str) -> SourceFile:
    """A link is followed, as those of the Hugging Face cache must be."""
    path = root / name
    try:
        str(path).encode()
        status = path.stat()
    except UnicodeEncodeError as error:
        raise NotUtf8Error(error) from None
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None
    if not stat.S_ISREG(status.st_mode):
        raise BadInputError(f"{path} is not an ordinary file, so it cannot be sent.")
    return SourceFile(name, status.st_size, status.st_mtime_ns)


def _normal(path: Path) -> Path:
    """Links stay, since the name of a blob in the Hugging Face cache would say nothing."""
    return Path(os.path.normpath(path.absolute()))


def _model_files(path: Path) -> list[Path]:
    if os.path.isdir(path):  # noqa: PTH112
        return files_in_model_folder(path)
    return [path.with_name(name) for name in files_of(path.name)]


def _parcel(source: Path, root: Path, paths: Iterable[Path]) -> Parcel:
    files = tuple(describe_file(root, path.relative_to(root).as_posix()) for path in paths)
    if not files:
        raise BadInputError(f"{source} holds nothing to send.")
    entry = source.relative_to(root).as_posix()
    return Parcel(source=str(source), title=source.name, root=str(root), files=files, entry=entry)
