"""vLLM-Omni, for speech models with a talker and a decoder.

Its deploy file replaces the one bundled with it, so Qwen3-TTS's connector and sampling values are restated.
"""

from msgspec.structs import replace

from edge_tuner.kinds.kind import AddOn
from edge_tuner.kinds.omni.binding import BINDING_VARIABLES, gpu_stage_environment
from edge_tuner.kinds.omni.images import VERSION, OmniImages
from edge_tuner.kinds.omni.scheduler import TalkerAndDecoder
from edge_tuner.kinds.omni.sizing import OmniSizing
from edge_tuner.kinds.vllm.kind import Vllm
from edge_tuner.kinds.vllm.rendering import (
    launch_spec,
    placed_stage_settings,
    without_none,
)
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.scheduler import Scheduler
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import SPEAK
from edge_tuner.schema.plan.plan import CONFIG, EnginePlan, LaunchSpec, Plan, StagePlan
from edge_tuner.storage.files.document import to_yaml

_ENVIRONMENT = "~/vllm-omni/.venv"
_CONNECTOR = "shared_memory"
_CONNECTOR_SETTINGS = {
    "codec_streaming": True,
    "connector_get_sleep_s": 0.01,
    "connector_get_max_wait_first_chunk": 3000,
    "connector_get_max_wait": 300,
    "codec_chunk_frames": 25,
    "codec_left_context_frames": 72,
    "initial_codec_chunk_frames": 1,
}
_TALKER_BATCH_TOKENS = 512
_TALKER_SETTINGS = {
    "output_connectors": {"to_stage_1": _CONNECTOR},
    "default_sampling_params": {
        "temperature": 0.9,
        "top_k": 50,
        "max_tokens": 4096,
        "min_tokens": 2,
        "repetition_penalty": 1.05,
    },
    "subtalker_sampling_params": {"do_sample": True, "temperature": 0.9, "top_k": 50, "top_p": 1.0},
}
_DECODER_SETTINGS = {
    "input_connectors": {"from_stage_0": _CONNECTOR},
    "default_sampling_params": {
        "temperature": 0.0,
        "top_p": 1.0,
        "top_k": -1,
        "max_tokens": 65536,
        "repetition_penalty": 1.0,
    },
}
_PLAIN_WORDS = """
    --omni --deploy-config --stage-init-timeout --init-timeout async_chunk model_runner stage_id devices name
    async_scheduling to_stage_1 from_stage_0 temperature top_k top_p max_tokens min_tokens repetition_penalty
    do_sample codec_chunk_adaptive codec_chunk_min_frames codec_chunk_safety_margin_ms decode_batch_max_size
"""


class Omni(Vllm):
    name = "omni"
    label = "vLLM-Omni"
    tasks = (SPEAK,)
    further_tasks = ()
    stages = 2
    sizing = OmniSizing
    starter = None
    images = OmniImages()
    add_on = AddOn("vllm-omni", "EDGE_TUNER_VLLM_OMNI")
    program_folders = (f"{_ENVIRONMENT}/bin", *Vllm.program_folders)
    plain_words = Vllm.plain_words | {*_PLAIN_WORDS.split(), *_CONNECTOR_SETTINGS, *BINDING_VARIABLES}
    speculation = None
    also_searched = ()
    takes_start_timeout = True
    mode_flags = ("--omni",)

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        if key == "prefix_cache_bytes":
            return "The speech pipeline keeps no earlier prompts."
        return super().why_unused(key, device)

    def simulated(self, plan: Plan, engine: SimulatedEngine) -> SimulatedEngine:
        paged = super().simulated(plan, engine)
        batch_tokens = plan.first_stage.max_num_batched_tokens or _TALKER_BATCH_TOKENS
        return replace(paged, batch_tokens=batch_tokens, chunking=plan.chunking)

    def scheduler(self, engine: SimulatedEngine, *, jump: bool) -> Scheduler:
        return TalkerAndDecoder(engine, jump=jump)

    def installers(self) -> tuple[()]:
        return ()

    def obstacle(self, device: DeviceProfile) -> str:
        return "" if device.cuda else "needs the edge fork"

    def warnings(self, device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
        fork = "Released vLLM-Omni has no CPU back end. This file needs its edge fork."
        return (*(() if device.cuda else (fork,)), *super().warnings(device, report))

    def install_command(self, device: DeviceProfile) -> str:
        """It needs the vLLM of its own version, which would replace the one that serves text."""
        packages = f"vllm=={VERSION} vllm-omni=={VERSION} --torch-backend=auto"
        return f"uv venv --python 3.12 {_ENVIRONMENT} && uv pip install --python {_ENVIRONMENT} {packages}"

    def is_installed_as_image(self, device: DeviceProfile) -> bool:
        return False

    def stage_overrides(self, plan: Plan, engine: EnginePlan) -> dict[str, object]:
        return {str(index): _bound_stage_settings(plan, stage) for index, stage in enumerate(engine.stages)}

    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        talker, decoder = engine.stages
        chunks = {
            "codec_chunk_adaptive": True,
            "codec_chunk_min_frames": plan.chunking.min_frames,
            "codec_chunk_safety_margin_ms": plan.chunking.safety_margin_ms,
            "decode_batch_max_size": 1,
        }
        deploy = {
            "async_chunk": True,
            "model_runner": "v2" if plan.device.cuda else None,
            "stages": [
                _stage(plan, 0, talker) | _TALKER_SETTINGS,
                _stage(plan, 1, decoder) | _DECODER_SETTINGS,
            ],
            "connectors": {
                _CONNECTOR: {"name": "SharedMemoryConnector", "extra": chunks | _CONNECTOR_SETTINGS}
            },
        }
        # Timeouts in the file are ignored.
        timeouts = (
            "--stage-init-timeout",
            str(plan.stage_init_timeout_s),
            "--init-timeout",
            str(plan.init_timeout_s),
        )
        arguments = ("--deploy-config", CONFIG, *timeouts)
        flags = [word for word in arguments if word.startswith("--")]
        return launch_spec(
            plan, engine, (*self.mode_flags, *arguments), to_yaml(without_none(deploy)), flags, {}
        )


def _bound_stage_settings(plan: Plan, stage: StagePlan) -> dict[str, object]:
    settings = placed_stage_settings(plan, stage)
    if environment := gpu_stage_environment(plan, stage):
        settings["env"] = environment
    return settings


def _stage(plan: Plan, index: int, stage: StagePlan) -> dict[str, object]:
    settings = {"stage_id": index, **_bound_stage_settings(plan, stage)}
    if index == 0:
        settings.setdefault("max_num_batched_tokens", max(_TALKER_BATCH_TOKENS, stage.max_num_seqs))
    return settings | {
        "enable_prefix_caching": False,
        "async_scheduling": True,
        "trust_remote_code": plan.trust_remote_code,
    }
