"""The route of an engine that comes as a container image for Jetsons.

The image is pulled by its digest, against which Docker checks it.
"""

from abc import abstractmethod
from pathlib import Path

from edge_tuner.installers import docker
from edge_tuner.installers.source import is_jetson, runs_jetson_images
from edge_tuner.kinds.route import Route
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import Download, InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile

_DISK_PER_DOWNLOAD = 3  # assumed
_STEP = "Pulling the image"


class JetsonRoute(Route):
    survey_timeout_s = 60  # Docker asks for each platform's manifest in turn

    @abstractmethod
    def image_for(self, device: DeviceProfile) -> str:
        """Returns the name and the tag of the image that suits this Jetson."""

    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        return (self.image_for(device).partition("/")[0],)

    def obstacle(self, device: DeviceProfile) -> str:
        if not is_jetson(device):
            return "It needs a Jetson."
        return "" if runs_jetson_images(device) else "It needs an Orin or a Thor, with JetPack 6 or 7."

    def uses_gpu(self, device: DeviceProfile) -> bool:
        return True

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        docker_folder = docker.docker_folder()
        docker.require_gpu_access(device)
        tag = self.image_for(device)
        published = docker.published_image(tag, "arm64")
        if not published:
            raise EdgeTunerError(f"{tag} has no image for Arm.")
        repository = tag.rpartition(":")[0]
        image = f"{repository}@{published.digest}"
        already_here = docker.has_image(image)
        missing_layers = [] if already_here else published.layers
        size_bytes = sum(layer.size for layer in missing_layers)
        return InstallOrder(
            title=f"{self.kind.label}'s container image",
            origin=tag,
            download_bytes=size_bytes,
            disk_bytes=_DISK_PER_DOWNLOAD * size_bytes,
            downloads=tuple(
                Download(layer.digest, image, layer.size, layer.digest) for layer in missing_layers
            ),
            image=image,
            disk_folder=docker_folder,
            already_here=already_here,
        )

    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> None:
        pending_sizes = {docker.short_layer_id(layer.digest): layer.size_bytes for layer in order.downloads}

        def on_layer(layer_id: str) -> None:
            pending_sizes.pop(layer_id, None)
            if pending_sizes:
                done_bytes = order.download_bytes - sum(pending_sizes.values())
                on_progress(Progress(_STEP, done_bytes, order.download_bytes))
            else:
                on_progress(Progress("Unpacking"))

        on_progress(Progress(_STEP, 0, order.download_bytes))
        docker.pull_image(order.image, on_layer)
        docker.keep_image(order.image)
