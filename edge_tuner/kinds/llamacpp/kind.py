"""llama.cpp's server, for GGUF files. It is the engine for Windows, macOS and small boards."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from edge_tuner.installers.source import runs_jetson_images
from edge_tuner.kinds.kind import PCI_ORDER, Kind, RunProgram, StarterFiles
from edge_tuner.kinds.llamacpp.experts import expert_changes_to_measure
from edge_tuner.kinds.llamacpp.extra.file_flags import with_files_located
from edge_tuner.kinds.llamacpp.fit_params import ask_for_layers
from edge_tuner.kinds.llamacpp.images import LlamaCppImages, jetson_image, program_in
from edge_tuner.kinds.llamacpp.inspection import build_warnings, inspect_program, unused_cpu_flags
from edge_tuner.kinds.llamacpp.log import LOG
from edge_tuner.kinds.llamacpp.perplexity import Perplexity
from edge_tuner.kinds.llamacpp.rendering import OWN_FLAGS, PLAIN_WORDS, launch_spec
from edge_tuner.kinds.llamacpp.settings import CPU_EXPERT_LAYERS, LlamaCppSettings
from edge_tuner.kinds.llamacpp.sizing import LlamaCppSizing
from edge_tuner.kinds.llamacpp.speculation import LlamaCppSpeculation
from edge_tuner.protocols.openai.protocol import OpenAi
from edge_tuner.scheduling.batching import BatchingScheduler
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.scheduler import Scheduler
from edge_tuner.scheduling.slots import COMPARED_TOKENS, SlotBatches
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.layers import LayerGroup
from edge_tuner.schema.plan.model import GGUF
from edge_tuner.schema.plan.plan import EnginePlan, LaunchSpec, Plan
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.run.trials import Changes

if TYPE_CHECKING:
    from edge_tuner.kinds.route import Route

TESTED_BUILD = 9222  # the one that the memory rules were measured on
# The smallest model of which its makers publish a GGUF file.
GGUF_STARTER = StarterFiles(
    "gguf", "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", "smollm2-360m-instruct-q8_0.gguf"
)

_USUAL_PASS_TOKENS = 512  # its --ubatch-size
_BUILD_OPTIONS = {
    "cuda": " -DGGML_CUDA=ON",
    "rocm": " -DGGML_HIP=ON",
    "sycl": " -DGGML_VULKAN=ON",  # which needs no compiler of Intel's
    "vulkan": " -DGGML_VULKAN=ON",
}
_METRICS = {
    "llamacpp:requests_processing": "running",
    "llamacpp:requests_deferred": "waiting",
    "llamacpp:kv_cache_usage_ratio": "kv_usage",  # only older versions have it
}


class LlamaCpp(Kind):
    name = "llamacpp"
    label = "llama.cpp"
    formats = (GGUF,)
    program = "llama-server"
    program_variable = "EDGE_TUNER_LLAMACPP"
    layer_program = "llama-fit-params"
    scorer = Perplexity()
    key_variable = "LLAMA_API_KEY"
    runs_in_containers = True
    images = LlamaCppImages()
    image_pattern = r"llama[._-]?cpp"
    sizing = LlamaCppSizing
    gpu_backends = ("cuda", "metal", "rocm", "sycl", "vulkan")
    lists_gpus = True
    # Without the second, a file that it cannot load makes it attach a debugger to itself.
    inspection_environment: ClassVar[Mapping[str, str]] = {**PCI_ORDER, "GGML_NO_BACKTRACE": "1"}
    settings = LlamaCppSettings
    speculation = LlamaCppSpeculation()
    also_searched = (CPU_EXPERT_LAYERS, "kv_dtype", "speculation")
    starter = GGUF_STARTER
    program_folders = (
        "~/llama.cpp/build/bin",
        "~/llama.cpp/build/bin/Release",
        "~/AppData/Local/Microsoft/WinGet/Packages/ggml.llamacpp*",
    )
    own_flags = OWN_FLAGS
    plain_words = PLAIN_WORDS
    protocol = OpenAi(metrics=_METRICS)
    log = LOG

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        if key in ("dtype", "enforce_eager_stage0", "small_vram_bytes"):
            return f"{self.label} runs the file as it is stored, and compiles nothing."
        return ""

    def with_files_located(self, flags: tuple[str, ...], locate: Callable[[str], str]) -> tuple[str, ...]:
        return with_files_located(flags, locate)

    def changes_to_measure(self, plan: Plan) -> Iterable[Changes]:
        yield from expert_changes_to_measure(plan)
        yield {"kv_dtype": "q8_0" if plan.first_stage.kv_dtype == "f16" else AUTO}

    def simulated(self, plan: Plan, engine: SimulatedEngine) -> SimulatedEngine:
        pass_tokens = plan.first_stage.max_num_batched_tokens or _USUAL_PASS_TOKENS
        return replace(engine, block_tokens=COMPARED_TOKENS, pass_tokens=pass_tokens)

    def scheduler(self, engine: SimulatedEngine, *, jump: bool) -> Scheduler:
        return BatchingScheduler(engine, SlotBatches.of(engine), jump=jump)

    def installers(self) -> Sequence["Route"]:
        from edge_tuner.kinds.llamacpp.installers.conda_forge import LlamaCppConda
        from edge_tuner.kinds.llamacpp.installers.jetson_image import LlamaCppJetsonImage
        from edge_tuner.kinds.llamacpp.installers.release import LlamaCppRelease

        return LlamaCppJetsonImage(self), LlamaCppRelease(self), LlamaCppConda(self)

    def tile_tokens(self, device: DeviceProfile) -> int:
        return 0 if device.has_gpu else 64  # its GGML_FA_TILE_Q

    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        return replace(launch_spec(self.program, plan, engine), image=plan.image)

    def program_in_image(self, image: str) -> str:
        return program_in(image, self.program)

    def ask_for_layers(self, run: RunProgram, model_path: Path) -> tuple[LayerGroup, ...]:
        return ask_for_layers(run, model_path)

    def inspect(self, run: RunProgram, program: Path) -> EngineReport:
        return inspect_program(run)

    def unused_cpu_flags(self, device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
        return unused_cpu_flags(device, report)

    def warnings(self, device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
        return build_warnings(device, report)

    def is_installed_as_image(self, device: DeviceProfile) -> bool:
        return runs_jetson_images(device)

    def install_command(self, device: DeviceProfile) -> str:
        if self.is_installed_as_image(device):
            return f"docker pull {jetson_image(device)}"
        if device.host_os == "windows":
            return "winget install llama.cpp"
        if device.host_os == "darwin":
            return "brew install llama.cpp"
        configure = "cmake -B build" + _BUILD_OPTIONS.get(device.gpu_backend, "")
        fetch = "git clone https://github.com/ggml-org/llama.cpp && cd llama.cpp"
        return f"{fetch} && {configure} && cmake --build build --config Release"
