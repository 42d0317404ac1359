"""The container image that holds vLLM-Omni."""

import yaml
from msgspec.structs import replace

from edge_tuner.installers.source import is_jetson
from edge_tuner.kinds.images import NoImageError
from edge_tuner.kinds.omni.binding import PLACING_VARIABLES
from edge_tuner.kinds.vllm.images import VllmImages, with_unbound_threads
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import EnginePlan, LaunchSpec
from edge_tuner.storage.files.document import to_yaml

VERSION = "0.30.0"  # whose loader has read our deploy files


class OmniImages(VllmImages):
    def default(self, device: DeviceProfile, version: str) -> str:
        if not device.cuda or is_jetson(device):
            lacking = "a Jetson" if device.cuda else "a device without an NVIDIA GPU"
            raise NoImageError(
                f"vLLM-Omni has no image for {lacking}. Build one and name it with --image, "
                "or take a Piper voice."
            )
        return f"docker.io/vllm/vllm-omni:v{VERSION}"

    def without_cpu_numbers(self, spec: LaunchSpec, engine: EnginePlan) -> LaunchSpec:
        """Each stage has variables of its own, in the deploy file."""
        deploy = yaml.safe_load(spec.config)
        for settings, stage in zip(deploy["stages"], engine.stages, strict=True):
            if variables := settings.get("env"):
                kept = {name: value for name, value in variables.items() if name not in PLACING_VARIABLES}
                settings["env"] = with_unbound_threads(kept, stage)
        return replace(spec, config=to_yaml(deploy))
