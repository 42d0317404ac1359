"""Ollama's kind. An engine gets its own port, home and store, so the user's own Ollama is never touched."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from edge_tuner.kinds.kind import (
    LESS_MEMORY,
    PCI_ORDER,
    PORT_TAKEN,
    ConfigFile,
    Kind,
    KnownFailure,
    LogPatterns,
    RunProgram,
    StoredModel,
)
from edge_tuner.kinds.llamacpp.kind import GGUF_STARTER
from edge_tuner.kinds.llamacpp.log import GGML_OUT_OF_MEMORY
from edge_tuner.kinds.ollama.gpus import (
    GPU_VARIABLES,
    VISIBLE_DEVICES,
    built_backends,
    list_gpus,
    ollama_gpu_environment,
)
from edge_tuner.kinds.ollama.images import OllamaImages
from edge_tuner.kinds.ollama.modelfile import modelfile, other_files_in, with_weights_at
from edge_tuner.kinds.ollama.runners import LLAMA_SERVER_RUNNER, RUNNER
from edge_tuner.kinds.ollama.scheduler import BATCHES_BY_RUNNER
from edge_tuner.kinds.ollama.settings import FLASH_ATTENTION, OllamaSettings
from edge_tuner.kinds.ollama.sizing import DEFAULT_BATCH_TOKENS, NO_CLOUD, OllamaSizing
from edge_tuner.kinds.ollama.store import find_entry, read_entry_model, store_entries
from edge_tuner.protocols.openai.protocol import OpenAi
from edge_tuner.scheduling.batching import BatchingScheduler
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.scheduler import Scheduler
from edge_tuner.scheduling.slots import COMPARED_TOKENS
from edge_tuner.schema.errors import PortTakenError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import GGUF, ModelProfile
from edge_tuner.schema.plan.plan import CONFIG, HOST, PORT, WORK_FOLDER, EnginePlan, LaunchSpec, Plan
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.run.trials import Changes

if TYPE_CHECKING:
    from edge_tuner.kinds.route import Route

_PRIVATE = {
    "OLLAMA_HOST": f"{HOST}:{PORT}",
    "OLLAMA_MODELS": f"{WORK_FOLDER}/models",
    NO_CLOUD: "1",
}
# If these were inherited, they would change the plan, open the engine to web pages or write prompts to disk.
_UNSET = """
    OLLAMA_NEW_ENGINE OLLAMA_MULTIUSER_CACHE OLLAMA_LLM_LIBRARY OLLAMA_GPU_OVERHEAD OLLAMA_SCHED_SPREAD
    OLLAMA_MAX_QUEUE OLLAMA_ORIGINS OLLAMA_DEBUG_LOG_REQUESTS
"""
_PLAIN_WORDS = """
    serve HOME USERPROFILE OLLAMA_HOST OLLAMA_MODELS OLLAMA_NO_CLOUD OLLAMA_NUM_PARALLEL OLLAMA_CONTEXT_LENGTH
    OLLAMA_FLASH_ATTENTION OLLAMA_KV_CACHE_TYPE OLLAMA_KEEP_ALIVE OLLAMA_LOAD_TIMEOUT LLAMA_ARG_CACHE_RAM
    LLAMA_ARG_CTX_CHECKPOINTS
"""
_AS_STORED = "Ollama runs the file as it is stored, and compiles nothing."
_UNUSED = {
    "dtype": _AS_STORED,
    "enforce_eager_stage0": _AS_STORED,
    "small_vram_bytes": _AS_STORED,
    "prefix_cache_bytes": "Ollama keeps only the last prompt of each slot.",
    "extra_flags": "Ollama takes no flags.",
    **dict.fromkeys(("top_k", "min_p", "repetition_penalty"), "Ollama does not take this with a request."),
}
_LOG = LogPatterns(
    phases={
        r'msg="Listening on': "Copying the model",
        r'msg="starting runner".* --model ': "Loading the model",
    },
    failures=(
        KnownFailure(
            r"bind: address already in use|Only one usage of each socket", PORT_TAKEN, PortTakenError
        ),
        KnownFailure(
            rf"request too large for system|{GGML_OUT_OF_MEMORY}",
            LESS_MEMORY,
        ),
        KnownFailure(
            r"unknown (model architecture|pre-tokenizer)", "This Ollama is older than the model. Update it."
        ),
        KnownFailure(
            r"no space left on device",
            "Each engine needs room on the disk for a copy of the model. Free some.",
        ),
        KnownFailure(
            r"not in GGUF format|unexpected EOF|exceeds file size|error loading model: ",
            "Check that the GGUF file is whole.",
        ),
    ),
)


class Ollama(Kind):
    name = "ollama"
    label = "Ollama"
    formats = (GGUF,)
    protocol = OpenAi()
    sizing = OllamaSizing
    takes_start_timeout = True
    gpu_backends = ("cuda", "metal", "rocm", "vulkan")
    lists_gpus = True
    settings = OllamaSettings
    also_searched = ("max_model_len_stage0", "kv_dtype", FLASH_ATTENTION, "gpu_layers")
    program = "ollama"
    program_variable = "EDGE_TUNER_OLLAMA"
    images = OllamaImages()
    log = _LOG
    config_file = ConfigFile((".Modelfile",), plain_name="Modelfile")
    export_label = "Export Modelfile"
    plain_words = frozenset((*_PLAIN_WORDS.split(), *GPU_VARIABLES))
    starter = GGUF_STARTER
    # Its `--version` asks a server. No server can have this port, so the user's own is left alone.
    inspection_environment: ClassVar[Mapping[str, str]] = {"OLLAMA_HOST": "127.0.0.1:0", **PCI_ORDER}

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        return _UNUSED.get(key, "")

    def changes_to_measure(self, plan: Plan) -> Iterator[Changes]:
        stage = plan.first_stage
        if stage.kv_dtype != "f16":
            yield {"kv_dtype": AUTO}
        elif stage.engine_settings[FLASH_ATTENTION]:
            yield {FLASH_ATTENTION: "off"}
            yield {"kv_dtype": "q8_0"}
        else:
            yield {FLASH_ATTENTION: AUTO}
        yield {"gpu_layers": -1}  # as many as fit, where the user has chosen fewer

    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        (stage,) = engine.stages
        planned = {
            "OLLAMA_NUM_PARALLEL": str(stage.max_num_seqs),
            "OLLAMA_CONTEXT_LENGTH": str(stage.max_model_len),
            "OLLAMA_FLASH_ATTENTION": "1" if stage.engine_settings.get(FLASH_ATTENTION) else "0",
            "OLLAMA_KV_CACHE_TYPE": stage.kv_dtype,
        }
        if stage.engine_settings.get(RUNNER) == LLAMA_SERVER_RUNNER:  # which inherits these
            planned["LLAMA_ARG_CACHE_RAM"] = "0"
            if stage.checkpoints:
                planned["LLAMA_ARG_CTX_CHECKPOINTS"] = str(stage.checkpoints)
        always = {
            _home_variable(on_windows=plan.device.host_os == "windows"): WORK_FOLDER,
            "OLLAMA_KEEP_ALIVE": "-1",  # or the model would be unloaded after five idle minutes
            "OLLAMA_LOAD_TIMEOUT": f"{plan.init_timeout_s}s",
        }
        gpus = ollama_gpu_environment(plan, engine)
        inherited = (*_UNSET.split(), *(VISIBLE_DEVICES if plan.device.gpu_listed_as else ()))
        return LaunchSpec(
            program=self.program,
            arguments=("serve",),
            config=modelfile(plan, stage),
            flags=("OLLAMA_NUM_PARALLEL", *(() if stage.kv_dtype == "f16" else ("OLLAMA_KV_CACHE_TYPE",))),
            environment=_PRIVATE | planned | always | gpus,
            unset=tuple(name for name in inherited if name not in gpus),
            cpus=engine.cpus,
            after_start=(("create", _served_name(plan.model), "--file", CONFIG),),
        )

    def local_config(self, config: str, model: str) -> str:
        return with_weights_at(config, model)

    def address_problem(self, spec: LaunchSpec) -> str:
        """Keeps the engine private. As it starts, Ollama prunes its store and writes a key in its home."""
        required = _PRIVATE | {_home_variable(on_windows=sys.platform == "win32"): WORK_FOLDER}
        for name, value in required.items():
            if spec.environment.get(name) != value:
                return f"an engine's environment must have {name}: '{value}'."
        return ""

    def unusual_in_config(self, config: str) -> list[str]:
        return other_files_in(config)

    def simulated(self, plan: Plan, engine: SimulatedEngine) -> SimulatedEngine:
        batch_tokens = plan.first_stage.max_num_batched_tokens or DEFAULT_BATCH_TOKENS
        return replace(engine, block_tokens=COMPARED_TOKENS, batch_tokens=batch_tokens)

    def scheduler(self, engine: SimulatedEngine, *, jump: bool) -> Scheduler:
        return BatchingScheduler(
            engine, BATCHES_BY_RUNNER[engine.engine_settings[RUNNER]].of(engine), jump=jump
        )

    def installers(self) -> Sequence["Route"]:
        from edge_tuner.kinds.ollama.installer import OllamaConda

        return (OllamaConda(self),)

    def install_command(self, device: DeviceProfile) -> str:
        if device.host_os == "windows":
            return "irm https://ollama.com/install.ps1 | iex"
        return "curl -fsSL https://ollama.com/install.sh | sh"

    def inspect(self, run: RunProgram, program: Path) -> EngineReport:
        """Its server takes no flags, so the variables that its help lists stand in for them."""
        version, usage = run([("--version",), ("serve", "--help")])
        numbers = re.findall(r"version is (\S+)", version.text)
        first_words = version.text.strip().partition("\n")[0]
        backends = built_backends(program)
        return EngineReport(
            version=numbers[-1] if numbers else "",
            flags=frozenset(re.findall(r"OLLAMA_\w+", usage.text)),
            gpu=None if backends is None else bool(backends),
            gpus=None if version.status else list_gpus(run, backends),
            problem=(first_words or f"It exited with status {version.status}.") if version.status else "",
        )

    def warnings(self, device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
        if report.lacks(NO_CLOUD):
            return (f"This Ollama has no {NO_CLOUD}, so any cloud features of it stay on.",)
        return ()

    def stored_models(self) -> list[StoredModel]:
        return [
            StoredModel(f"{self.name}:{entry.name}", entry.name, entry.weights.size, entry.files)
            for entry in store_entries()
        ]

    def read_stored_model(self, reference: str) -> ModelProfile | None:
        entry = find_entry(reference)
        return read_entry_model(entry, self.name) if entry else None


def _home_variable(*, on_windows: bool) -> str:
    return "USERPROFILE" if on_windows else "HOME"


def _served_name(model: ModelProfile) -> str:
    """Returns the model's name in the characters that Ollama allows, and with no tag."""
    return re.sub(r"[^a-z0-9_.]+", "-", model.name.lower())[:80].strip("-.") or "model"
