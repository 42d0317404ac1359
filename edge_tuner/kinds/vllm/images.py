"""The container images that hold vLLM."""

from collections.abc import Mapping

from msgspec.structs import replace

from edge_tuner.installers.source import is_jetson, needs_jetpack_6_image, runs_jetson_images
from edge_tuner.kinds.extra_flags import flag_names
from edge_tuner.kinds.images import Images, NoImageError, User, python_http_check
from edge_tuner.kinds.vllm.rendering import THREADS_BIND
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import EnginePlan, LaunchSpec, StagePlan

VERSION = "0.32.0"  # the one that the memory rules were measured on

_FOR_CUDA = f"docker.io/vllm/vllm-openai:v{VERSION}"
_FOR_CPU = f"docker.io/vllm/vllm-openai-cpu:v{VERSION}"
_FOR_JETPACK_6 = "ghcr.io/nvidia-ai-iot/vllm:latest-jetson-orin"
_SERVED_NAME = "--served-model-name"


def jetson_image(device: DeviceProfile) -> str:
    return _FOR_JETPACK_6 if needs_jetpack_6_image(device) else _FOR_CUDA


class VllmImages(Images):
    ready_path = "/health"
    alive_path = "/health"
    metrics_path = "/metrics"

    def default(self, device: DeviceProfile, version: str) -> str:
        if runs_jetson_images(device):
            return jetson_image(device)
        if is_jetson(device):
            raise NoImageError(
                "vLLM has no image for a Jetson before the Orin or before JetPack 6. "
                "Take a GGUF model, or name an image of your own with --image."
            )
        return _FOR_CUDA if device.cuda else _FOR_CPU

    def user(self, image: str) -> User | None:
        """Only the image for CUDA is documented to work without root, and only for this user."""
        return User(2000, 0) if image == _FOR_CUDA else None

    def ready_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        return python_http_check(port, self.ready_path)

    def named_as(self, spec: LaunchSpec, model_name: str) -> LaunchSpec:
        if _SERVED_NAME in flag_names(spec.arguments):
            return spec
        return replace(spec, arguments=(*spec.arguments, f"{_SERVED_NAME}={model_name}"))

    def without_cpu_numbers(self, spec: LaunchSpec, engine: EnginePlan) -> LaunchSpec:
        return replace(spec, environment=with_unbound_threads(spec.environment, engine.stages[0]))


def with_unbound_threads(environment: Mapping[str, str], stage: StagePlan) -> dict[str, str]:
    """Left to choose for itself, vLLM would bind a thread to every core that its container can see."""
    if THREADS_BIND not in environment:
        return dict(environment)
    return {**environment, THREADS_BIND: "nobind", "OMP_NUM_THREADS": str(len(stage.cpus))}
