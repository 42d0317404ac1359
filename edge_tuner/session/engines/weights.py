"""Makes sure that a model's weights are on this machine."""

import asyncio
import logging
import threading
from pathlib import Path

from edge_tuner.engines.downloader import ConvertRequest, DownloadRequest, run_downloader
from edge_tuner.models.hub.cache import local_path, needs_only_converting, path_to_convert
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile

_log = logging.getLogger(__name__)


async def fetch_weights(model: ModelProfile, on_progress: OnProgress, revision: str = "") -> Path:
    """Returns the folder or file that an engine loads, after downloading and converting it if need be."""
    if path := await asyncio.to_thread(local_path, model, revision):
        return path
    if not await asyncio.to_thread(needs_only_converting, model, revision):
        await _download(model, revision, on_progress)
        if path := await asyncio.to_thread(local_path, model, revision):
            return path
    if source := await asyncio.to_thread(path_to_convert, model, revision):
        await _run_job(ConvertRequest(folder=str(source), name=model.name), on_progress)
        if path := await asyncio.to_thread(local_path, model, revision):
            return path
    raise EdgeTunerError(f"{model.location} could not be downloaded, or has no tokenizer.")


async def _download(model: ModelProfile, revision: str, on_progress: OnProgress) -> None:
    """Where a converted model cannot be had, this makes sure of the original that it was made from."""
    on_progress(Progress(f"Downloading {model.hub_id}", 0, model.file_bytes))
    request = DownloadRequest(
        hub_id=model.hub_id, subfolder=model.subfolder, file=model.file, revision=revision
    )
    try:
        await _run_job(request, on_progress)
    except EdgeTunerError as error:
        if not model.original_id:
            raise
        _log.info("Taking %s instead: %s", model.original_id, error)
        if await asyncio.to_thread(path_to_convert, model):
            return
        try:
            await _run_job(DownloadRequest(hub_id=model.original_id), on_progress)
        except EdgeTunerError as second_error:
            raise EdgeTunerError(f"{error}\nIts original cannot be had either. {second_error}") from None


async def _run_job(request: DownloadRequest | ConvertRequest, on_progress: OnProgress) -> None:
    """The downloader's process has gone when this ends, even if it was cancelled."""
    loop = asyncio.get_running_loop()
    cancel = threading.Event()

    def report_on_loop(progress: Progress) -> None:
        loop.call_soon_threadsafe(on_progress, progress)

    download = loop.run_in_executor(None, run_downloader, request, report_on_loop, cancel.is_set)
    try:
        await asyncio.shield(download)
    except BadInputError as refusal:  # The model was accepted when it was planned, so this is a failed start.
        raise EdgeTunerError(str(refusal)) from None
    finally:
        cancel.set()
        await asyncio.gather(download, return_exceptions=True)
