"""Deletes one model from the Hugging Face cache, which other models and other programs share.

A snapshot's files are links to blobs, or plain files where links cannot be made. The Hub's own library
deletes whole revisions, which would take every other quantization along.
"""

import dataclasses
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from edge_tuner.models.formats import files_of
from edge_tuner.models.hub.cache import (
    CachedFile,
    blob_of,
    cache_folder,
    cached_file_at,
    library_lock,
    repository_folder,
    snapshot_of,
)
from edge_tuner.models.hub.partials import begun_download, forget_download, partial_files
from edge_tuner.models.hub.repository import HUB_REFERENCE, is_support_file
from edge_tuner.models.speech.converted import conversions_of
from edge_tuner.models.speech.ctranslate2 import WEIGHTS, ctranslate2_files_in
from edge_tuner.models.speech.voice import VOICE_SUFFIX
from edge_tuner.schema.errors import BadInputError, EdgeTunerError


def delete_download(location: str, subfolder: str = "", sha256: str = "") -> int:
    """Deletes a model, or as much of it as has arrived, and returns the bytes that this frees.

    `location` is REPOSITORY, REPOSITORY:FILE or a path inside the cache. `sha256` is that of a model in one
    file, by which a partial download of another program's is found.
    """
    target = _target_of(location, subfolder)
    repository = repository_folder(target.hub_id)
    is_folder = not location.endswith((".gguf", VOICE_SUFFIX))
    note_key = (target.hub_id, subfolder, "" if is_folder else target.name)
    noted_blobs = begun_download(*note_key).blobs
    try:
        links = _links_to_delete(target, is_folder=is_folder, noted=noted_blobs)
        names = {sha256, *noted_blobs.values(), *(blob.name for blob in map(blob_of, links) if blob)}
        names = {name for name in names if name.isalnum()}
        with _kept_from_downloads(target.hub_id, names, location):
            conversions = [folder for link in links for folder in _conversions_made_from(link)]
            freed_bytes = sum(map(_delete_file, links))
            in_use = {blob.name for blob in map(blob_of, _files_under(repository / "snapshots")) if blob}
            for name in names - in_use:
                freed_bytes += _delete_blob(repository / "blobs" / name)
                freed_bytes += sum(map(_delete_file, partial_files(target.hub_id, name)))
        freed_bytes += sum(map(_delete_folder, set(conversions)))
        _remove_if_empty(repository)
    except OSError as error:
        raise EdgeTunerError(f"Cannot delete {error.filename or location}: {error.strerror}.") from None
    forget_download(*note_key)
    return freed_bytes


def _target_of(location: str, subfolder: str) -> CachedFile:
    if in_cache := cached_file_at(location):
        return in_cache
    named = HUB_REFERENCE.fullmatch(location)
    if not named or {"", ".."} & set((named[2] or subfolder or ".").split("/")):
        raise BadInputError(f"{location} is not in the Hugging Face cache, so Edge Tuner leaves it alone.")
    snapshot = snapshot_of(named[1])
    return CachedFile(named[1], snapshot.name if snapshot else "", named[2] or subfolder)


def _links_to_delete(target: CachedFile, *, is_folder: bool, noted: Collection[str]) -> list[Path]:
    """Returns the model's files in its own snapshot, and in any other that has the very same weights."""
    snapshots = repository_folder(target.hub_id) / "snapshots"
    own = snapshots / target.commit
    if not target.commit:
        return []
    names = _weights_in(own, target.name) if is_folder else files_of(target.name)
    present = [name for name in dict.fromkeys([*names, *noted]) if os.path.lexists(own / name)]
    blobs = [blob_of(own / name) for name in present]
    others = [other for other in snapshots.glob("*") if other != own] if blobs and all(blobs) else []
    links = []
    for snapshot in [
        own,
        *(other for other in others if [blob_of(other / name) for name in present] == blobs),
    ]:
        weights = [snapshot / name for name in present]
        links += weights
        rest = [path for path in _files_under(snapshot / target.name) if path not in weights]
        # Other weights in the same folder, such as PyTorch's, still need the config and the tokenizer.
        if (
            is_folder
            and (weights or noted)
            and all(is_support_file(path.name) or path.suffix == ".gguf" for path in rest)
        ):
            links += (path for path in rest if path.suffix != ".gguf")
    _require_inside(snapshots, links)
    return links


def _weights_in(snapshot: Path, subfolder: str) -> list[str]:
    folder = snapshot / subfolder
    if ctranslate2_files_in(folder):
        return [(folder / WEIGHTS).relative_to(snapshot).as_posix()]
    found = (path for path in _files_under(folder) if path.suffix == ".safetensors")
    return [path.relative_to(snapshot).as_posix() for path in found]


def _require_inside(snapshots: Path, paths: list[Path]) -> None:
    """People link folders of their own into the cache, and the files in those are theirs."""
    real_repository = Path(os.path.realpath(snapshots.parent))
    for path in paths:
        real_folder = Path(os.path.realpath(path.parent))
        if not real_folder.is_relative_to(real_repository / snapshots.name):
            raise BadInputError(
                f"{real_folder / path.name} is outside the Hugging Face cache, so Edge Tuner leaves it alone."
            )


@contextmanager
def _kept_from_downloads(hub_id: str, blobs: Iterable[str], location: str) -> Iterator[None]:
    """Holds the locks that a download of these blobs takes, whichever program makes it."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        for lock in (library_lock(hub_id, blob) for blob in sorted(blobs)):
            try:
                if lock.exists():
                    held.enter_context(FileLock(lock, timeout=0))
            except Timeout:
                raise EdgeTunerError(f"{location} is being downloaded. Stop that first.") from None
        yield


def _conversions_made_from(link: Path) -> list[Path]:
    return conversions_of(link.parent) if link.suffix == ".safetensors" else []


def _delete_file(path: Path) -> int:
    """Unlinks a file, and returns the bytes that this frees. A link frees none, and its target stays."""
    if not os.path.lexists(path):
        return 0
    size_bytes = 0 if path.is_symlink() else path.stat().st_size
    path.unlink()
    return size_bytes


def _delete_blob(blob: Path) -> int:
    """Newer releases of the library make a blob a link into a store that all repositories share.

    Only the library knows who else uses the stored file, so it is left to delete that.
    """
    if not (blob.is_symlink() and blob.exists()):
        return _delete_file(blob)
    from huggingface_hub import DeleteCacheStrategy

    stored = blob.resolve()
    size_bytes = stored.stat().st_size
    if any(field.name == "cache_dir" for field in dataclasses.fields(DeleteCacheStrategy)):
        nothing: frozenset[Path] = frozenset()
        DeleteCacheStrategy(
            0, frozenset([blob]), nothing, nothing, nothing, cache_dir=cache_folder()
        ).execute()
    _delete_file(blob)
    return 0 if stored.exists() else size_bytes


def _delete_folder(folder: Path) -> int:
    size_bytes = sum(path.lstat().st_size for path in _files_under(folder))
    shutil.rmtree(folder)
    return size_bytes


def _files_under(folder: Path) -> list[Path]:
    """A link counts as a file, even one to a folder or to nothing."""
    found = []
    for parent, folders, files in os.walk(folder):
        found += [Path(parent, name) for name in files]
        found += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
    return sorted(found)


def _remove_if_empty(repository: Path) -> None:
    """Removes a repository of which only the library's notes are left."""
    notes = ("refs", "trees", ".no_exist")
    files = _files_under(repository)
    if not repository.is_symlink() and all(path.relative_to(repository).parts[0] in notes for path in files):
        with suppress(FileNotFoundError):
            shutil.rmtree(repository)
