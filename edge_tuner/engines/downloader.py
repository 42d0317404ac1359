"""The downloader: a job that puts a Hub model into the Hugging Face cache, or converts one for its engine.

`fetch_weights` starts it.
"""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from edge_tuner.engines.children.jobs import run_job, serve_job
from edge_tuner.models.hub.download import download_to_cache
from edge_tuner.schema.child_messages import OnProgress

_NAME = "downloader"


class DownloadRequest(Struct, frozen=True, kw_only=True, tag=True):
    hub_id: str
    subfolder: str = ""
    file: str = ""  # a GGUF file or a voice; empty where the repository is the model
    revision: str = ""


class ConvertRequest(Struct, frozen=True, kw_only=True, tag=True):
    folder: str  # of a Whisper model in safetensors
    name: str


class Downloaded(Struct, frozen=True, tag=True):
    """Every file of the model is in its place."""


def run_downloader(
    request: DownloadRequest | ConvertRequest, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> None:
    """Blocks until the job has ended."""
    run_job(__name__, _NAME, request, Downloaded, cancelled=cancelled, on_progress=on_progress)


def _serve(request: DownloadRequest | ConvertRequest, on_progress: OnProgress) -> Downloaded:
    if isinstance(request, ConvertRequest):
        from edge_tuner.models.speech.conversion import convert_whisper  # It loads numpy.

        convert_whisper(Path(request.folder), request.name, on_progress)
    else:
        download_to_cache(request.hub_id, request.subfolder, request.file, request.revision, on_progress)
    return Downloaded()


if __name__ == "__main__":
    serve_job(_NAME, DownloadRequest | ConvertRequest, _serve)
