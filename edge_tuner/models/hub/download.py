"""Downloads models with huggingface_hub, so that a download which was stopped goes on where it stopped.

The newer releases of `hf_hub_download` start again in every process, and so does its Xet transfer. Large
files therefore go through the library's `http_get`, which can append to a partial file that is kept here.
None of this can be cancelled, so callers run it in a process of its own.
"""

import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from edge_tuner.models.hub.cache import cache_folder, library_lock, repository_folder
from edge_tuner.models.hub.partials import forget_download, note_blobs
from edge_tuner.models.hub.repository import HubCheckpoint, hub_errors, is_support_file
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import MIB, format_bytes

_OnBytes = Callable[[int], object]  # It is given the number of the current file's bytes that are here.


class HubFile(NamedTuple):
    name: str
    url: str
    size_bytes: int
    digest: str  # sha256:HEX, or git:HEX for the id of a Git blob


class ByteCounter:
    """Reports the download of several files as one step."""

    def __init__(self, step: str, total_bytes: int, on_progress: OnProgress) -> None:
        self._step = step
        self._total_bytes = total_bytes
        self._on_progress = on_progress
        self._finished_bytes = 0

    def report_current_file(self, size_bytes: int) -> None:
        done_bytes = min(self._finished_bytes + size_bytes, self._total_bytes)
        self._on_progress(Progress(self._step, done_bytes, self._total_bytes))

    def finish_file(self, size_bytes: int) -> None:
        self._finished_bytes += size_bytes
        self.report_current_file(0)


def complete_file(file: HubFile, partial: Path, on_bytes: _OnBytes) -> None:
    """Appends what `partial` lacks of the file, and checks the whole against its published hash."""
    if not re.fullmatch(r"(sha256|git):[0-9a-f]+", file.digest):
        raise EdgeTunerError(f"No hash is published for {file.name}, so it cannot be checked.")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        _append_rest(file, partial, on_bytes)
    except Exception:
        if _size_of(partial) <= file.size_bytes:
            raise
        # The server ignored the range, and an older release of the library appended the whole file.
        partial.unlink()
        _append_rest(file, partial, on_bytes)
    if _digest_of(partial, file.digest.partition(":")[0]) != file.digest:
        partial.unlink()
        raise EdgeTunerError(f"{file.name} does not match its published hash, so it was thrown away.")


def _append_rest(file: HubFile, partial: Path, on_bytes: _OnBytes) -> None:
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    with partial.open("ab") as stream:
        on_bytes(stream.tell())
        http_get(
            file.url,
            stream,
            resume_size=stream.tell(),
            headers=build_hf_headers(),
            expected_size=file.size_bytes,
            displayed_filename=file.name,
            tqdm_class=_bar_class(on_bytes),
        )


def download_to_cache(hub_id: str, subfolder: str, file: str, revision: str, on_progress: OnProgress) -> None:
    """Puts the files of one GGUF model or voice, or else of the only model, in the Hugging Face cache.

    They are listed and fetched at `revision`, or on the main branch if that is empty.
    """
    with hub_errors(hub_id, may_be_misspelt=False):
        checkpoint = HubCheckpoint(hub_id, subfolder, revision)
        sizes = {checkpoint.prefix + name: checkpoint.files[name] for name in checkpoint.files_to_serve(file)}
        missing = _missing_from_cache(hub_id, sizes, revision)
        total_bytes = sum(missing.values())
        _require_room(hub_id, total_bytes)
        note_blobs(hub_id, subfolder, file, _blobs_of_weights(checkpoint, file))
        counter = ByteCounter(f"Downloading {hub_id}", total_bytes, on_progress)
        for name, size in missing.items():
            _cache_file(hub_id, name, size, revision or None, counter.report_current_file)
            counter.finish_file(size)
        # A download moves the cache's main branch on, away from the files that an older commit had there.
        for name, size in _missing_from_cache(hub_id, sizes, revision).items():
            _cache_file(hub_id, name, size, revision or None, counter.report_current_file)
    forget_download(hub_id, subfolder, file)


def _blobs_of_weights(checkpoint: HubCheckpoint, file: str) -> dict[str, str]:
    weights = (name for name in checkpoint.files_to_serve(file) if not is_support_file(name))
    return {checkpoint.prefix + name: checkpoint.digest(name).partition(":")[2] for name in weights}


def _missing_from_cache(hub_id: str, sizes: dict[str, int], revision: str) -> dict[str, int]:
    from huggingface_hub import try_to_load_from_cache

    return {
        name: size
        for name, size in sizes.items()
        if not isinstance(try_to_load_from_cache(hub_id, name, revision=revision or None), str)
    }


def _require_room(hub_id: str, total_bytes: int) -> None:
    cache_folder().mkdir(parents=True, exist_ok=True)
    partials = repository_folder(hub_id).glob(f"blobs/{'?' * 64}.incomplete")
    needed_bytes = total_bytes - sum(map(_size_of, partials))
    free_bytes = shutil.disk_usage(cache_folder()).free
    if needed_bytes > free_bytes:
        raise EdgeTunerError(
            f"{hub_id} needs {format_bytes(needed_bytes)}; "
            f"{cache_folder()} has {format_bytes(free_bytes)} free."
        )


def _cache_file(hub_id: str, name: str, size_bytes: int, revision: str | None, on_bytes: _OnBytes) -> None:
    from huggingface_hub import constants, hf_hub_download

    # The library writes in chunks, so a smaller file has no partial state. It refuses HTTP for the largest.
    can_resume = constants.DOWNLOAD_CHUNK_SIZE < size_bytes <= constants.MAX_HTTP_DOWNLOAD_SIZE
    new_blob = _fetch_blob(hub_id, name, revision, on_bytes) if can_resume else None
    # Where the blob is already in the cache, this only links it into the snapshot.
    in_snapshot = Path(hf_hub_download(hub_id, name, revision=revision, tqdm_class=_bar_class(on_bytes)))
    if new_blob and not in_snapshot.is_symlink():  # Without links, as on Windows, it has made a copy.
        new_blob.unlink(missing_ok=True)


def _fetch_blob(hub_id: str, name: str, revision: str | None, on_bytes: _OnBytes) -> Path | None:
    """Returns the blob that it added to the cache. It adds none that is there, or that has no SHA-256."""
    from filelock import FileLock
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(hub_id, name, revision=revision)
    metadata = get_hf_file_metadata(url)
    if not (metadata.size and metadata.etag and re.fullmatch(r"[0-9a-f]{64}", metadata.etag)):
        return None
    blob = repository_folder(hub_id) / "blobs" / metadata.etag
    lock = library_lock(hub_id, metadata.etag)
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        if blob.exists():
            return None
        partial = blob.with_suffix(".incomplete")
        complete_file(HubFile(name, url, metadata.size, f"sha256:{metadata.etag}"), partial, on_bytes)
        return partial.replace(blob)


def _bar_class(on_bytes: _OnBytes) -> Any:
    """Returns a class of progress bar that draws nothing. The library has no other way to report.

    A Xet transfer makes two bars for one file, of the bytes received and of the bytes written. The one that
    is further on counts.
    """
    from tqdm import tqdm

    bars: list[Any] = []

    class SilentBar(tqdm):  # type: ignore[misc]
        def __init__(self, *_: object, initial: int = 0, **__: object) -> None:
            super().__init__(disable=True)
            self.size_bytes = initial
            bars.append(self)

        def update(self, n: int = 1) -> None:
            self.size_bytes += n
            on_bytes(max(bar.size_bytes for bar in bars))

    return SilentBar


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _digest_of(path: Path, method: str) -> str:
    digest = hashlib.sha1(b"blob %d\0" % _size_of(path)) if method == "git" else hashlib.sha256()
    with path.open("rb") as stream:
        while piece := stream.read(MIB):
            digest.update(piece)
    return f"{method}:{digest.hexdigest()}"
