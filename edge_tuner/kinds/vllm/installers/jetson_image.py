"""vLLM in a container image for Jetsons."""

from edge_tuner.kinds.jetson_route import JetsonRoute
from edge_tuner.kinds.vllm.images import jetson_image
from edge_tuner.schema.plan.device import DeviceProfile


class VllmJetsonImage(JetsonRoute):
    name = "jetson-container"
    preference = 10
    label = "vLLM in a container for Jetsons"

    def image_for(self, device: DeviceProfile) -> str:
        return jetson_image(device)
