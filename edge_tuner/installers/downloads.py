"""Fetches files, and refuses any that is not what its publisher lists."""

import hashlib
import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from edge_tuner import __version__
from edge_tuner.installers.archives import path_inside
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import Download

_PIECE_BYTES = 256 * 1024


def host_of(url: str) -> str:
    return urlsplit(url).hostname or url


def size_of(downloads: Sequence[Download]) -> int:
    return sum(download.size_bytes for download in downloads)


def pieces_of(url: str, timeout_s: float = 60) -> Iterator[bytes]:
    """Yields what a URL sends, piece by piece. Every failure is an EdgeTunerError that names the server."""
    import truststore  # A bundled Python does not know where the system keeps its certificates.

    answered = False
    try:
        request = urllib.request.Request(url, headers={"User-Agent": f"edge-tuner/{__version__}"})
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with urllib.request.urlopen(request, timeout=timeout_s, context=context) as response:
            answered = True
            while piece := response.read1(_PIECE_BYTES):
                yield piece
    except urllib.error.HTTPError as error:
        error.close()
        raise EdgeTunerError(f"{host_of(url)} answered HTTP {error.code}, {error.reason}.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        cause = getattr(reason, "strerror", None) or reason
        failure = "stopped sending" if answered else "cannot be reached"
        raise EdgeTunerError(f"{host_of(url)} {failure}: {cause}.") from None


def fetch(downloads: Sequence[Download], folder: Path, step: str, on_progress: OnProgress) -> list[Path]:
    """Downloads the files into the folder, and returns their paths. `step` names the work in its progress."""
    paths = [path_inside(folder, download.name) for download in downloads]
    total_bytes = size_of(downloads)
    done_bytes = 0
    on_progress(Progress(step, 0, total_bytes))
    for download, path in zip(downloads, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for piece in _verified_pieces(download):
                done_bytes += file.write(piece)
                on_progress(Progress(step, done_bytes, total_bytes))
    return paths


def _verified_pieces(download: Download) -> Iterator[bytes]:
    """Yields no more than the published size, and raises at the end unless size and hash both match."""
    method, _, expected_hash = download.digest.partition(":")
    if method != "sha256" or not expected_hash:
        raise EdgeTunerError(f"No hash is published for {download.name}, so it cannot be checked.")
    digest = hashlib.sha256()
    received_bytes = 0
    for piece in pieces_of(download.url):
        digest.update(piece)
        received_bytes += len(piece)
        if received_bytes > download.size_bytes:
            break
        yield piece
    if received_bytes < download.size_bytes:
        raise EdgeTunerError(f"The download of {download.name} broke off. Try again.")
    if received_bytes > download.size_bytes or digest.hexdigest() != expected_hash:
        raise EdgeTunerError(f"{download.name} does not match its published hash, so it was thrown away.")
