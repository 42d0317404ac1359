"""vLLM, for text models."""

from collections.abc import Mapping
from typing import ClassVar

from edge_tuner.kinds.kind import KnownFailure, RealKind, Runtime
from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.plan import CONFIG, MODEL, PORT, EnginePlan, LaunchSpec, Plan
from edge_tuner.schema.units import GIB, MIB, format_cpus
from edge_tuner.storage.document import to_yaml

THREADS_BIND = "VLLM_CPU_OMP_THREADS_BIND"
KV_OVERRIDE = "VLLM_CPU_KVCACHE_SPACE"  # beats the byte budget when it is inherited
ADDRESS = ("--host", "127.0.0.1", "--port", PORT)

_LESS_MEMORY = "Close other programs, or use fewer engines, fewer users or a shorter conversation."


def base_environment(device: DeviceProfile) -> dict[str, str]:
    """Keeps vLLM's internal ports on loopback, and its usage reports at home."""
    loopback = "lo0" if device.host_os == "darwin" else "lo"
    return {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback, "VLLM_NO_USAGE_STATS": "1"}


def without_none(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value is not None}


class Vllm(RealKind):
    name = "vllm"
    label = "vLLM"
    program = "vllm"
    program_variable = "EDGE_TUNER_VLLM"
    phases: ClassVar[Mapping[str, str]] = {
        r"non-default args": "Configuring",
        r"Initializing a V1 LLM engine": "Starting its core",
        r"Starting to load model|Loading model from scratch": "Loading the model",
        r"Warming up model for the compilation|Dynamo bytecode|Capturing CUDA graphs": "Compiling",
        r"KV cache size:": "Allocating the KV cache",
        r"init engine .* took|Starting vLLM (API )?server": "Opening its port",
    }
    kv_tokens_pattern = r"KV cache size: ([\d,]+) tokens"
    failures = (
        KnownFailure(r"larger than the available KV cache memory", "Shorten the longest conversation."),
        KnownFailure(r"No available memory for the cache blocks", _LESS_MEMORY),
        KnownFailure(r"Free memory on device .* is less than desired|Available memory on node", _LESS_MEMORY),
        KnownFailure(
            r"Error in memory profiling", "Another program used the GPU during the start. Try again."
        ),
        KnownFailure(r"Bfloat16 is only supported", "Set the precision to float16."),
        KnownFailure(
            r"CUDA out of memory|NvMapMemAllocInternalTagged|NVML_SUCCESS == r INTERNAL ASSERT FAILED",
            f"The GPU ran out of memory. {_LESS_MEMORY}",
        ),
        KnownFailure(
            r"trust_remote_code=True", "This model runs code of its own. Allow that if you trust it."
        ),
        KnownFailure(r"gated repo", "Accept the model's licence on Hugging Face, then run: hf auth login"),
        KnownFailure(r"Address already in use", "Another program took its port. Try again."),
        KnownFailure(
            r"Failed to infer device type|libcuda\.so.* cannot open",
            "This build of vLLM needs an NVIDIA GPU. Install its CPU build, or use the simulated engine.",
        ),
    )

    def serves(self, model: ModelProfile) -> bool:
        return not model.speech

    def block_tokens(self, device: DeviceProfile) -> int:
        return 16 if device.cuda else 128

    def runtime(self, device: DeviceProfile, *, eager: bool) -> Runtime:
        if not device.cuda:
            return Runtime(int(1.8 * GIB), 0, 0, "measured")
        return Runtime(int(1.5 * GIB), GIB if eager else int(1.5 * GIB), 300 * MIB, "assumed")

    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        (stage,) = engine.stages
        graphs = list(stage.cudagraph_capture_sizes)
        settings = {
            "dtype": stage.dtype,
            "max-model-len": stage.max_model_len,
            "max-num-seqs": stage.max_num_seqs,
            "kv-cache-memory-bytes": stage.kv_cache_memory_bytes or None,  # 0 would mean "use the fraction"
            "gpu-memory-utilization": stage.gpu_memory_utilization,
            "enforce-eager": stage.enforce_eager,
            "compilation-config": {"cudagraph_capture_sizes": graphs} if graphs else None,
            "trust-remote-code": plan.trust_remote_code or None,
        }
        environment = base_environment(plan.device)
        if stage.cpus and not plan.device.cuda:
            environment[THREADS_BIND] = format_cpus(stage.cpus)
        return LaunchSpec(
            program=self.program,
            arguments=("serve", MODEL, "--config", CONFIG, *ADDRESS),
            config=to_yaml(without_none(settings)),  # vLLM cannot parse a null
            environment=environment,
            unset=() if plan.device.cuda else (KV_OVERRIDE,),
            cpus=engine.cpus,
        )
