"""The container images that hold Ollama. They have neither curl nor Python."""

import re
from collections.abc import Mapping

from edge_tuner.installers.source import is_jetson, needs_jetpack_6_image
from edge_tuner.kinds.images import UNPRIVILEGED, Images, User
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import LaunchSpec

TESTED_VERSION = "0.24.0"  # the one that the memory rules were measured on


class OllamaImages(Images):
    alive_path = "/"
    model_copies = 2  # It copies the file into its own store.

    def default(self, device: DeviceProfile, version: str) -> str:
        """Every release has an image, and a plan depends on the release, so it is the plan's own."""
        is_release = re.fullmatch(r"\d+\.\d+\.\d+", version) and version != "0.0.0"
        variant = "-rocm" if device.gpu_backend == "rocm" else ""
        return f"docker.io/ollama/ollama:{version if is_release else TESTED_VERSION}{variant}"

    def environment(self, image: str, device: DeviceProfile) -> Mapping[str, str]:
        """From inside a container it cannot tell which JetPack's libraries to load."""
        if is_jetson(device) and device.system_release.startswith("JetPack 5"):
            return {"JETSON_JETPACK": "5"}
        return {"JETSON_JETPACK": "6"} if needs_jetpack_6_image(device) else {}

    def user(self, image: str) -> User | None:
        return UNPRIVILEGED

    def ready_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        ((_create, model_name, *_),) = spec.after_start
        return (spec.program, "show", model_name)

    def alive_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        return (spec.program, "list")
