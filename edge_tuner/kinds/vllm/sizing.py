"""How vLLM takes memory: weights converted to one dtype, and one paged cache for every request."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from edge_tuner.kinds.extra_flags import flag_names
from edge_tuner.kinds.vllm.cache_sizing import PagedCacheSizing
from edge_tuner.kinds.vllm.cpu_runtime import cpu_program_bytes, cpu_runtime
from edge_tuner.kinds.vllm.gpu_runtime import gpu_runtime
from edge_tuner.kinds.vllm.rendering import KV_BYTES
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.plan.plan import Override, Remedy, StagePlan
from edge_tuner.schema.plan.weights import DTYPE_BYTES
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.units import MIB, format_bytes
from edge_tuner.sizing.class_rules import ClassResult, has_small_gpu
from edge_tuner.sizing.decisions import FROM_TABLE, UNSET, YOUR_CHOICE, Decision
from edge_tuner.sizing.pool import has_own_gpu_memory
from edge_tuner.sizing.sizing import Fitted, Runtime, Stages

_TYPES_WITHOUT_FLOAT16 = ("gemma2", "gemma3", "glm4")
_TYPES_WITHOUT_MIXED_WINDOWS = ("qwen2", "qwen3")
_LOOKUP_BYTES = 128 * MIB  # 106 MiB were measured, in one pair of runs on a CPU
_FLOAT16_KERNELS = ("awq", "gptq")


class VllmSizing(PagedCacheSizing):
    label = "vLLM"
    one_numa_node = True
    optional_flags = (KV_BYTES, "--compilation-config")

    @property
    def gpu_lacks_bfloat16(self) -> bool:
        capability = self.device.gpu_capability
        has_bfloat16 = capability >= (8, 0) if capability else self.device.supports_bf16
        return self.device.cuda and not has_bfloat16

    @property
    def model_refuses_float16(self) -> bool:
        return self.model.model_type.startswith(_TYPES_WITHOUT_FLOAT16)

    @classmethod
    def runtime(cls, device: DeviceProfile, model: ModelProfile, stage: StagePlan) -> Runtime:
        token_bytes = cls.activation_bytes_per_token(model, stage)
        if device.cuda:
            return gpu_runtime(device, model, stage, token_bytes)
        return cpu_runtime(device, model, stage, cls.cpu_program_bytes(device, stage), token_bytes)

    @classmethod
    def activation_bytes_per_token(cls, model: ModelProfile, stage: StagePlan) -> int:
        return int(2 * model.activation_width * DTYPE_BYTES[stage.dtype])

    @classmethod
    def cpu_program_bytes(cls, device: DeviceProfile, stage: StagePlan) -> int:
        return cpu_program_bytes(device, stage)

    def stage_runtime(self, stage: StagePlan, stage_index: int) -> Runtime:
        """On a GPU, vLLM starts by putting its largest picture or sound through a chat model's towers.

        That is assumed to take as much as the towers' weights do.
        """
        runtime = self._with_lookup(super().stage_runtime(stage, stage_index))
        tower_bytes = 0 if self._skips_towers else self._tower_bytes(stage)
        if not tower_bytes:
            return runtime
        gpu_bytes = runtime.gpu_bytes + tower_bytes if self.device.cuda else 0
        return runtime._replace(gpu_bytes=gpu_bytes, basis="assumed")

    def _with_lookup(self, runtime: Runtime) -> Runtime:
        """Adds what guessing from n-grams takes. As part of a step, it is also added to a learned runtime."""
        if not self.speculation.is_on or self.speculation.has_layers:
            return runtime
        in_pool_bytes = 0 if has_own_gpu_memory(self.device) else _LOOKUP_BYTES
        return runtime._replace(
            host_bytes=runtime.host_bytes + _LOOKUP_BYTES, step_bytes=runtime.step_bytes + in_pool_bytes
        )

    def weights_bytes(self, stage: StagePlan, stage_index: int) -> int:
        skipped_bytes = self._tower_bytes(stage) if self._skips_towers else 0
        draft_bytes = self._draft_bytes(stage) if stage_index == 0 else 0
        return super().weights_bytes(stage, stage_index) - skipped_bytes + draft_bytes

    def dtypes_to_try(self) -> list[Decision[str]]:
        quantization = self.model.quantization
        if self.tuning.dtype != AUTO:
            return [Decision(self.tuning.dtype, YOUR_CHOICE)]
        if self.gpu_lacks_bfloat16 and self.model_refuses_float16:
            return [Decision("float32", "This GPU has no bfloat16, and vLLM refuses this model in float16.")]
        if self.gpu_lacks_bfloat16:
            return [Decision("float16", "bfloat16 needs a GPU of capability 8.0.")]
        if self.device.cuda and quantization in _FLOAT16_KERNELS and not self.model_refuses_float16:
            return [Decision("float16", f"Every {quantization.upper()} kernel takes float16.")]
        if self.device.cuda or self.device.supports_bf16:
            return [Decision("bfloat16", "The device computes in bfloat16.")]
        if quantization:
            return [Decision("bfloat16", "Quantized weights are computed in 16 bits.")]
        return [
            Decision("float32", "This CPU has no bfloat16 instructions."),
            Decision("bfloat16", "float32 does not fit. bfloat16 takes half, but is slower on this CPU."),
        ]

    def adapt_stages(self, base: ClassResult, first: StagePlan) -> Stages:
        """A batch is never larger than the users, so a graph for a larger one would only take memory."""
        users = first.max_num_seqs
        sizes = tuple(sorted({1, min(2, users), users})) if first.cudagraph_capture_sizes else ()
        return (replace(first, cudagraph_capture_sizes=sizes),)

    def class_stages(self, base: ClassResult, fitted: Fitted) -> Stages:
        return base.stages[: len(self.model.stages)]

    def how_weights_load(self, stage: StagePlan) -> str:
        return f"As loaded in {stage.dtype}"

    def execution_overrides(self, old: StagePlan, new: StagePlan, stage_index: int) -> Iterator[Override]:
        mode = "on" if new.enforce_eager else "off"
        yield Override(
            self.stage_setting(stage_index, "eager mode"), mode, mode, self._why_eager(stage_index)
        )
        if new.gpu_memory_utilization is not None:
            memory = "GPU" if self.device.cuda else "RAM"
            reason = f"Its own share. vLLM would otherwise demand 92% of the {memory} free."
            share = f"{new.gpu_memory_utilization:.0%}"
            yield Override(self.stage_setting(stage_index, f"{memory} share"), UNSET, share, reason)
        if new.cudagraph_capture_sizes:
            old_sizes = ", ".join(map(str, old.cudagraph_capture_sizes))
            new_sizes = ", ".join(map(str, new.cudagraph_capture_sizes))
            yield Override(
                "Graph sizes", old_sizes, new_sizes, "No batch is larger than the users per engine."
            )
        if self.draft.model and stage_index == 0:
            reason = f"The weights of {self.speculation.draft}."
            yield Override("Draft model", UNSET, format_bytes(self._draft_bytes(new)), reason)
        yield from super().execution_overrides(old, new, stage_index)

    def refusals(self, stage: StagePlan) -> Iterator[str]:
        yield from super().refusals(stage)
        yield from self.dtype_refusals(stage.dtype)
        windows = {group.attention.window for group in self.model.layers if group.attention}
        if len(windows) > 1 and self.model.model_type in _TYPES_WITHOUT_MIXED_WINDOWS:
            yield f"{self.label} does not run {self.model.model_type} with a window in only some layers."
        if 0 < self.model.max_positions < stage.max_model_len:
            positions = f"{self.model.max_positions:,}"
            yield f"{self.model.name} has only {positions} positions. Shorten the longest conversation."

    def dtype_refusals(self, dtype: str) -> Iterator[str]:
        if dtype == "bfloat16" and self.gpu_lacks_bfloat16 and self.device.gpu_capability:
            yield "This GPU has no bfloat16. Set the precision back to automatic."
        if dtype == "float16" and self.model_refuses_float16:
            yield self.wrong_dtype_message(dtype)

    def wrong_dtype_message(self, dtype: str) -> str:
        return f"{self.model.name} does not work in {dtype}. Use the fitted values, with automatic precision."

    def warnings(self, stage: StagePlan) -> Iterator[str]:
        quantization = self.model.quantization
        if quantization and not self.device.cuda:
            yield f"vLLM runs {quantization} weights on only some CPUs. A GGUF variant is the safer choice."
        if self.speculation.has_layers and not self.draft.model:
            missing = "The weights that speculative decoding loads are not counted, so more memory is needed."
            yield f"{missing} {self.draft.problem}".strip()
        yield from super().warnings(stage)

    def remedies_to_try(self) -> Iterator[Sequence[Remedy]]:
        half = "float16" if self.gpu_lacks_bfloat16 else "bfloat16"
        if self.tuning.dtype == "float32" and not (half == "float16" and self.model_refuses_float16):
            yield [Remedy(f"Use {half}", {"dtype": half})]
        yield from super().remedies_to_try()

    @property
    def _skips_towers(self) -> bool:
        return "--language-model-only" in flag_names(self.inputs.extra_flags)

    def _draft_bytes(self, stage: StagePlan) -> int:
        return self.draft.model.stages[0].loaded_bytes(stage.dtype) if self.draft.model else 0

    def _tower_bytes(self, stage: StagePlan) -> int:
        roles = self.model.roles
        return roles.encoders.loaded_bytes(stage.dtype) if roles and self.model.task == CHAT else 0

    def _why_eager(self, stage_index: int) -> str:
        constants = self.inputs.constants
        asked = constants.enforce_eager_stage1 if stage_index else constants.enforce_eager_stage0
        if not asked and has_small_gpu(self.device, constants):
            return "The GPU's memory is below the small-VRAM limit."
        return FROM_TABLE
