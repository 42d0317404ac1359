"""Every route, best first, and the starter model of each engine kind."""

from edge_tuner.engines.installs.jetson_image import JetsonImage
from edge_tuner.engines.installs.llamacpp_conda import LlamaCppConda
from edge_tuner.engines.installs.llamacpp_release import LlamaCppRelease
from edge_tuner.engines.installs.route import Route
from edge_tuner.engines.installs.starter import StarterModel
from edge_tuner.engines.installs.vllm_cpu import VllmCpu
from edge_tuner.engines.installs.vllm_cuda import VllmCuda

ROUTES: dict[str, Route] = {
    route.name: route for route in (JetsonImage(), VllmCuda(), LlamaCppRelease(), LlamaCppConda(), VllmCpu())
}

STARTERS = {
    "vllm": StarterModel("safetensors", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    # The smallest of which its makers publish a GGUF file.
    "llamacpp": StarterModel(
        "gguf", "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", "smollm2-360m-instruct-q8_0.gguf"
    ),
}
