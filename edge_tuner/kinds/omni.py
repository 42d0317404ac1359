"""vLLM-Omni, for speech models with a talker and a decoder.

Its deploy file replaces the one bundled with it, so Qwen3-TTS's connector and sampling values are restated.
"""

from edge_tuner.kinds.vllm import ADDRESS, KV_OVERRIDE, THREADS_BIND, Vllm, base_environment, without_none
from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.plan import CONFIG, MODEL, EnginePlan, LaunchSpec, Plan, StagePlan
from edge_tuner.schema.units import format_cpus
from edge_tuner.storage.document import to_yaml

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


class Omni(Vllm):
    name = "omni"
    label = "vLLM-Omni"

    def serves(self, model: ModelProfile) -> bool:
        return model.speech

    def obstacle(self, device: DeviceProfile) -> str:
        return "can only be exported" if device.cuda else "needs the edge fork"

    def warnings(self, device: DeviceProfile) -> tuple[str, ...]:
        return (
            () if device.cuda else ("Released vLLM-Omni has no CPU back end. This file needs its edge fork.",)
        )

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
                _stage(plan, 0, talker, max(_TALKER_BATCH_TOKENS, talker.max_num_seqs)) | _TALKER_SETTINGS,
                _stage(plan, 1, decoder, decoder.max_num_batched_tokens) | _DECODER_SETTINGS,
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
        return LaunchSpec(
            program=self.program,
            arguments=("serve", MODEL, "--omni", "--deploy-config", CONFIG, *timeouts, *ADDRESS),
            config=to_yaml(without_none(deploy)),
            environment=base_environment(plan.device),
            unset=() if plan.device.cuda else (KV_OVERRIDE,),
            cpus=engine.cpus,
        )


def _stage(plan: Plan, index: int, stage: StagePlan, batch_tokens: int | None) -> dict[str, object]:
    graphs = list(stage.cudagraph_capture_sizes)
    bound = stage.cpus and not plan.device.cuda
    return without_none(
        {
            "stage_id": index,
            "devices": "0" if plan.device.cuda else "cpu",
            "dtype": stage.dtype,
            "max_num_seqs": stage.max_num_seqs,
            "max_model_len": stage.max_model_len,
            "kv_cache_memory_bytes": stage.kv_cache_memory_bytes or None,
            "gpu_memory_utilization": stage.gpu_memory_utilization,
            "enforce_eager": stage.enforce_eager,
            "compilation_config": {"cudagraph_capture_sizes": graphs} if graphs else None,
            "env": {THREADS_BIND: format_cpus(stage.cpus)} if bound else None,
            "max_num_batched_tokens": batch_tokens,
            "enable_prefix_caching": False,
            "async_scheduling": True,
            "trust_remote_code": plan.trust_remote_code,
        }
    )
