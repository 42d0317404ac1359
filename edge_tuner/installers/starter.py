"""A small model to go with an engine, from its maker's own repository."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from edge_tuner.installers.archives import path_inside
from edge_tuner.installers.downloads import host_of, size_of
from edge_tuner.installers.source import Source
from edge_tuner.installers.store import private_folder
from edge_tuner.models.formats import files_of
from edge_tuner.models.hub.download import ByteCounter, HubFile, complete_file
from edge_tuner.models.hub.repository import HubCheckpoint, hub_errors
from edge_tuner.models.starters import note_starter
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.installs.orders import Download, InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile

_HUB = "https://huggingface.co"


class StarterModel(Source):
    """The small model of one kind of engine, as a source that the installer can survey and install.

    `STARTERS` holds one for each kind. It goes in the private folder, not in the Hugging Face cache.
    """

    def __init__(self, name: str, hub_id: str, file: str = "") -> None:
        self.name = name
        self.hub_id = hub_id
        self._file = file
        # A file in a folder is one model of many, which the repository's name would not tell apart.
        self.title = PurePosixPath(file).stem if "/" in file else hub_id.partition("/")[2]
        self.page = f"{_HUB}/{hub_id}"

    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        return (host_of(os.environ.get("HF_ENDPOINT") or _HUB),)

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        with self._hub_errors():
            files = self._files(HubCheckpoint(self.hub_id))
        return InstallOrder(
            title=self.title,
            origin=f"{self.hub_id.partition('/')[0]}, at {host_of(files[0].url)}",
            download_bytes=size_of(files),
            disk_bytes=size_of(files),
            downloads=files,
        )

    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> Path:
        """Files wait outside `folder` until all are whole, because a failed installation loses its folder."""
        counter = ByteCounter(f"Downloading {self.title}", order.download_bytes, on_progress)
        try:
            with self._hub_errors():
                for download in order.downloads:
                    file = HubFile(download.name, download.url, download.size_bytes, download.digest)
                    complete_file(file, self._partial_path(download), counter.report_current_file)
                    counter.finish_file(download.size_bytes)
        finally:
            with suppress(OSError):  # It is removed only if it holds nothing to go on from.
                self._partial_folder().rmdir()
        model_folder = folder / self.title
        model_folder.mkdir()
        for download in order.downloads:
            self._partial_path(download).replace(path_inside(model_folder, download.name))
        self.discard_partial_downloads()
        model_path = model_folder / PurePosixPath(self._file).name
        note_starter(folder, model_path, self.hub_id, self._file)
        return model_path

    def discard_partial_downloads(self) -> None:
        shutil.rmtree(self._partial_folder(), ignore_errors=True)

    def _partial_folder(self) -> Path:
        return private_folder() / f"{self.name}.partial"

    def _partial_path(self, download: Download) -> Path:
        """The hash is in the name, so that a file which was published anew does not continue the old one."""
        return path_inside(self._partial_folder(), f"{download.digest.partition(':')[2]}-{download.name}")

    def _files(self, checkpoint: HubCheckpoint) -> tuple[Download, ...]:
        """Chooses the files by name, since reading a config would put it in the user's Hugging Face cache."""
        names = files_of(self._file or "model.safetensors")
        if missing := [name for name in names if name not in checkpoint.files]:
            raise EdgeTunerError(f"{self.hub_id} has no file {missing[0]}.")
        if not self._file:
            names += [
                name for name in checkpoint.files if "/" not in name and name.endswith((".json", ".txt"))
            ]
        return tuple(
            Download(
                PurePosixPath(name).name,
                checkpoint.url(name),
                checkpoint.files[name],
                checkpoint.digest(name),
            )
            for name in names
        )

    @contextmanager
    def _hub_errors(self) -> Iterator[None]:
        try:
            with hub_errors(self.hub_id):
                yield
        except BadInputError:  # Its advice is for a name that the user typed.
            raise EdgeTunerError(f"Hugging Face refuses {self.hub_id}.") from None
