"""How llama.cpp takes memory: a slot for each user, and a cache of earlier prompts in RAM."""

from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec.structs import replace

from edge_tuner.kinds.llamacpp.extra.flags import given, last_value
from edge_tuner.kinds.llamacpp.speculation import MOST_GUESSES
from edge_tuner.kinds.llamacpp.weights import LlamaCppWeights
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import StagePlan
from edge_tuner.schema.units import MIB
from edge_tuner.sizing.decisions import Decision
from edge_tuner.sizing.ggml.checkpoints import ENGINES_OWN_COUNT, all_checkpoints_bytes, checkpoints_to_keep
from edge_tuner.sizing.ggml.compute_buffer import compute_buffer
from edge_tuner.sizing.ggml.slot_cache import CacheSettings
from edge_tuner.sizing.gpu_runtime import ggml_gpu_runtime
from edge_tuner.sizing.sizing import Runtime, Stages

_PROGRAM_BYTES = 35 * MIB
_TOKENIZER_BYTES = 280  # for each entry of the vocabulary
_ASSUMED_VOCABULARY = 49_152
_LOGIT_BYTES = 4
_BLAS_BYTES = 16 * MIB
_BLAS_FROM_TOKENS = 32  # smaller steps do not call on the BLAS library

_CHECKPOINTS = "--ctx-checkpoints"
_OLDER_CHECKPOINTS = "--swa-checkpoints"  # its first name, from when only windows had any
_OLDER_CHECKPOINT_COUNT = 3
_OFF = ("off", "disabled", "false", "0")
_WITHOUT_FLASH_ATTENTION = ("grok",)
_SIZE_KEYS = ("attention.", "block_count", "embedding_length", "ssm.")  # of the header


class LlamaCppSizing(LlamaCppWeights):
    label = "llama.cpp"
    most_users = 256
    optional_flags = ("--cache-ram", "--device", "--fit", "--no-mmap", _CHECKPOINTS)

    @classmethod
    def runtime(cls, device: DeviceProfile, model: ModelProfile, stage: StagePlan) -> Runtime:
        return _runtime(device, model, CacheSettings.of(stage))

    def stage_runtime(self, stage: StagePlan, stage_index: int) -> Runtime:
        settings = self.cache_settings(stage)
        runtime = _runtime(self.device, self.model, settings)
        guess_bytes = self._guess_bytes(settings)
        return runtime._replace(
            host_bytes=runtime.host_bytes + guess_bytes, step_bytes=runtime.step_bytes + guess_bytes
        )

    def _guess_bytes(self, settings: CacheSettings) -> int:
        """Returns the RAM for the logits of every guessed token. A CPU also computes them in a buffer."""
        guesses = min(settings.batch_tokens, settings.users * MOST_GUESSES.get(self.tuning.speculation, 0))
        copies = 1 if self.device.has_gpu else 2
        return copies * guesses * _LOGIT_BYTES * (self.model.vocabulary_size or _ASSUMED_VOCABULARY)

    def cache_settings(self, stage: StagePlan) -> CacheSettings:
        return CacheSettings.of(stage, *self._attention_switches)

    @cached_property
    def _attention_switches(self) -> tuple[bool, bool]:
        """Whether windowed layers keep the whole context, and whether flash attention is on."""
        words = self.inputs.extra_flags
        is_off = last_value(words, "-fa", "--flash-attn") in _OFF
        return given(
            words, "--swa-full"
        ), not is_off and self.model.model_type not in _WITHOUT_FLASH_ATTENTION

    def smaller_kv_dtypes(self) -> Collection[str]:
        return () if self.model.model_type in _WITHOUT_FLASH_ATTENTION else super().smaller_kv_dtypes()

    def with_checkpoints(self, stage: StagePlan) -> StagePlan:
        settings = self.cache_settings(stage)
        bound = self._checkpoints_not_ours()
        if bound is None:
            stage = replace(stage, checkpoints=checkpoints_to_keep(self.model, settings))
            bound = stage.checkpoints or 0
        return replace(stage, checkpoint_bytes=all_checkpoints_bytes(self.model, settings, bound))

    def why_so_many_checkpoints(self, stage: StagePlan) -> str:
        if stage.checkpoints is None:
            return f"{self._checkpoints_not_ours()} for each user, in RAM, as the engine or a flag has it."
        return super().why_so_many_checkpoints(stage)

    def _checkpoints_not_ours(self) -> int | None:
        """Returns the bound where the extra flags set it, or where the engine is too old to be told one."""
        asked = last_value(self.inputs.extra_flags, _CHECKPOINTS, "-ctxcp", _OLDER_CHECKPOINTS)
        if asked is not None:
            try:
                return max(0, int(asked))
            except ValueError:
                return ENGINES_OWN_COUNT
        if _CHECKPOINTS not in self.lacks:
            return None
        has_state = any(group.state for group in self.model.layers)
        return 0 if has_state or self.inputs.report.lacks(_OLDER_CHECKPOINTS) else _OLDER_CHECKPOINT_COUNT

    def with_prefix_cache(self, stages: Stages) -> Decision[Stages]:
        if "--cache-ram" in self.lacks:
            return Decision(stages, "This engine keeps no earlier prompts.")
        if not self.tuning.prefix_cache_bytes:
            return Decision(stages, self.why_so_much_prefix_cache(0))
        used = self.footprint(stages)
        if used.host_bytes:  # the pool is a GPU's own memory, and this cache is in the RAM beside it
            room = self.host_room_bytes // self.tuning.engines - used.host_bytes
        else:
            room = self.prefix_cache_room_bytes(used)
        given = max(0, min(self.tuning.prefix_cache_bytes, room)) // MIB * MIB
        return Decision((replace(stages[0], prompt_cache_bytes=given),), self.why_so_much_prefix_cache(given))

    def refusals(self, stage: StagePlan) -> Iterator[str]:
        yield from super().refusals(stage)
        if stage.kv_dtype != "f16" and not self.cache_settings(stage).flash_attention:
            yield f"A {stage.kv_dtype} KV cache needs flash attention, which the extra flags switch off."

    def warnings(self, stage: StagePlan) -> Iterator[str]:
        yield from super().warnings(stage)
        words = self.inputs.extra_flags
        if self._checkpoints_not_ours() == 0 and all_checkpoints_bytes(
            self.model, self.cache_settings(stage), 1
        ):
            yield "With no checkpoints, this model may compute a conversation again from its start each turn."
        if given(words, "--override-kv") and any(key in word for word in words for key in _SIZE_KEYS):
            yield "--override-kv changes the model's sizes, and the plan counts those of the file."
        if "draft-mtp" in (last_value(words, "--spec-type") or ""):
            yield "--spec-type draft-mtp keeps further caches and states, which the plan does not count."


def _runtime(device: DeviceProfile, model: ModelProfile, settings: CacheSettings) -> Runtime:
    """Returns the program itself, and the buffer in which it computes a step."""
    buffer = compute_buffer(model, settings)
    if device.has_gpu:
        fixed = ggml_gpu_runtime(device)
        return fixed._replace(
            host_bytes=fixed.host_bytes + buffer.input_bytes,
            gpu_bytes=fixed.gpu_bytes + buffer.reserved_bytes,
            step_bytes=buffer.reserved_bytes,
        )
    step_bytes = buffer.touched_bytes
    if min(settings.batch_tokens, settings.users * settings.length) >= _BLAS_FROM_TOKENS:
        step_bytes += _BLAS_BYTES
    idle_bytes = _PROGRAM_BYTES + _TOKENIZER_BYTES * (model.vocabulary_size or _ASSUMED_VOCABULARY)
    return Runtime(idle_bytes + step_bytes, 0, 0, "measured", step_bytes)
