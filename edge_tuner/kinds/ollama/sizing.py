"""How Ollama takes memory: a server written in Go, and a runner that has a slot for each user."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.kinds.ollama.caches import own_runner_cache_bytes, own_runner_masked_tokens
from edge_tuner.kinds.ollama.runners import (
    ARCHITECTURES_WITHOUT_FLASH_ATTENTION,
    LLAMA_CPP_RUNNER,
    LLAMA_SERVER_RUNNER,
    ONE_USER_ARCHITECTURES,
    OWN_RUNNER,
    RUNNER,
    runner_for,
)
from edge_tuner.kinds.ollama.settings import FLASH_ATTENTION
from edge_tuner.kinds.ollama.weights import OllamaWeights
from edge_tuner.models.gguf.profile import parts_of
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import Basis, Footprint, Override, Remedy, StagePlan
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.project.tunables import Scalar
from edge_tuner.schema.units import MIB
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.decisions import UNSET, YOUR_CHOICE, Decision
from edge_tuner.sizing.ggml.checkpoints import all_checkpoints_bytes, checkpoints_to_keep
from edge_tuner.sizing.ggml.compute_buffer import compute_buffer, recurrent_layer_values
from edge_tuner.sizing.ggml.slot_cache import CacheSettings
from edge_tuner.sizing.gpu_runtime import ggml_gpu_runtime
from edge_tuner.sizing.sizing import Fitted, Runtime, Stages

DEFAULT_BATCH_TOKENS = 512
NO_CLOUD = "OLLAMA_NO_CLOUD"

_SHARED_PROGRAM_BYTES = 30 * MIB
_XAVIER = (7, 2)
_ASSUMED_HEADS = 32
_FLOAT_BYTES = 4

# These two are for each entry of the vocabulary. Both processes hold the tokenizer, and the server reads
# the file's whole header again for each request.
_TOKENIZER_BYTES = 600
_OPEN_REQUEST_BYTES = 130


class _RunnerCosts(NamedTuple):
    """Fitted to Ollama 0.24's peak memory on a CPU. A pair is a token of a step and one it attends to."""

    program_bytes: int
    activation_bytes: int  # for each value that a token of a step holds in one layer
    mask_bytes: int  # for each pair
    score_bytes: float  # for each pair and each head, without flash attention


_LLAMA_CPP_COSTS = _RunnerCosts(72 * MIB, 2, 4, 5.6)
_OWN_COSTS = _RunnerCosts(66 * MIB, 1, 28, 6)


class OllamaSizing(OllamaWeights):
    label = "Ollama"
    most_users = 256
    optional_flags = (NO_CLOUD,)

    @classmethod
    def runtime(cls, device: DeviceProfile, model: ModelProfile, stage: StagePlan) -> Runtime:
        runner = stage.engine_settings.get(RUNNER)
        costs = _OWN_COSTS if runner == OWN_RUNNER else _LLAMA_CPP_COSTS
        idle = costs.program_bytes + _TOKENIZER_BYTES * model.vocabulary_size
        open_requests = _OPEN_REQUEST_BYTES * model.vocabulary_size * stage.max_num_seqs
        step = _step_bytes(costs, model, stage)
        if device.has_gpu:
            fixed = ggml_gpu_runtime(device)
            # Only its own runner reserves no more logits than it will compute.
            logits = 0 if runner == OWN_RUNNER else compute_buffer(model, _cache_settings(stage)).logit_bytes
            step = max(step, logits)
            return Runtime(
                fixed.host_bytes + idle + open_requests, fixed.gpu_bytes + step, 0, "assumed", step
            )
        basis: Basis = "assumed" if runner == LLAMA_SERVER_RUNNER else "measured"
        return Runtime(idle + open_requests + step, 0, 0, basis, open_requests + step)

    def footprint(self, stages: Sequence[StagePlan]) -> Footprint:
        """Engines share the pages of their program. A learned figure has that in it already."""
        footprint = super().footprint(stages)
        if self.runtime_basis(stages[0]) != "measured":
            return footprint
        saved_bytes = _SHARED_PROGRAM_BYTES - _SHARED_PROGRAM_BYTES // self.tuning.engines
        return replace(footprint, runtime_bytes=footprint.runtime_bytes - saved_bytes)

    def cache_settings(self, stage: StagePlan) -> CacheSettings:
        return _cache_settings(stage)

    def layer_cache_bytes(self, stage: StagePlan) -> Sequence[int]:
        if stage.engine_settings[RUNNER] == OWN_RUNNER:
            return own_runner_cache_bytes(self.model, self.cache_settings(stage))
        return super().layer_cache_bytes(stage)

    def with_checkpoints(self, stage: StagePlan) -> StagePlan:
        if stage.engine_settings[RUNNER] != LLAMA_SERVER_RUNNER:
            return stage
        settings = self.cache_settings(stage)
        bound = checkpoints_to_keep(self.model, settings)
        size = all_checkpoints_bytes(self.model, settings, bound or 0)
        return replace(stage, checkpoints=bound, checkpoint_bytes=size)

    def flash_attention(self) -> Decision[bool]:
        asked = self.inputs.engine_settings[FLASH_ATTENTION]
        if self.model.model_type in ARCHITECTURES_WITHOUT_FLASH_ATTENTION:
            return Decision(False, f"Ollama has no flash attention for {self.model.model_type} models.")
        if self.device.cuda and self.device.gpu_capability == _XAVIER:
            return Decision(False, "Ollama has no flash attention for this GPU.")
        if asked == AUTO:
            return Decision(True, "It needs less memory, and allows a smaller KV precision.")
        return Decision(asked == "on", YOUR_CHOICE)

    def user_limit(self) -> Decision[int]:
        if self.model.model_type in ONE_USER_ARCHITECTURES:
            return Decision(1, f"Ollama serves one user at a time with {self.model.model_type} models.")
        return super().user_limit()

    def smaller_kv_dtypes(self) -> Collection[str]:
        return super().smaller_kv_dtypes() if self.flash_attention().value else ()

    def kv_dtype(self) -> Decision[str]:
        asked = self.tuning.kv_dtype
        if asked in super().smaller_kv_dtypes() and not self.flash_attention().value:
            return Decision(
                self.usual_kv_dtype, f"A {asked} KV cache needs flash attention, so it is not used."
            )
        return super().kv_dtype()

    def adapt_stages(self, base: ClassResult, first: StagePlan) -> Stages:
        settings: dict[str, Scalar] = {
            FLASH_ATTENTION: self.flash_attention().value,
            RUNNER: runner_for(self.model.model_type, self.inputs.report.version),
        }
        return super().adapt_stages(base, replace(first, engine_settings=settings))

    def class_stages(self, base: ClassResult, fitted: Fitted) -> Stages:
        """Ollama would silently lower what is above its limits, and the plan would then be untrue."""
        asked = base.stages[0]
        users = min(asked.max_num_seqs, self.user_limit().value)
        within_limits = replace(asked, max_num_seqs=users, max_model_len=fitted.stages[0].max_model_len)
        return super().class_stages(replace(base, stages=(within_limits, base.stages[1])), fitted)

    def with_prefix_cache(self, stages: Stages) -> Decision[Stages]:
        return Decision(stages, "Ollama keeps only the last prompt of each slot.")

    def setting_overrides(self, base: ClassResult, fitted: Fitted, stages: Stages) -> Iterator[Override]:
        yield from super().setting_overrides(base, fitted, stages)
        flash = self.flash_attention()
        yield Override("Flash attention", UNSET, "on" if flash.value else "off", flash.reason)
        if self.model.store_config:
            yield Override("Chat template", UNSET, "stored", "The one that Ollama keeps with this model.")
        elif stages[0].engine_settings[RUNNER] != LLAMA_SERVER_RUNNER:
            reason = "Ollama takes a built-in one that is like the file's, or none. Try it in the Playground."
            yield Override("Chat template", UNSET, "guessed", reason)

    def refusals(self, stage: StagePlan) -> Iterator[str]:
        yield from super().refusals(stage)
        if len(parts_of(self.model.file)) > 1:
            yield "Ollama cannot load a GGUF file in several parts. Join them with: llama-gguf-split --merge"
        if not self.model.location.isprintable():
            yield "Ollama drops invisible characters from a path, and the model's has one. Rename it."

    def remedies_to_try(self) -> Iterator[Sequence[Remedy]]:
        if self.inputs.engine_settings[FLASH_ATTENTION] == "off":
            yield [Remedy("Use flash attention", {FLASH_ATTENTION: AUTO})]
        yield from super().remedies_to_try()


def _cache_settings(stage: StagePlan) -> CacheSettings:
    """As a library, llama.cpp keeps the whole context in its windowed layers too."""
    return CacheSettings.of(stage)._replace(
        full_windows=stage.engine_settings.get(RUNNER) == LLAMA_CPP_RUNNER,
        flash_attention=bool(stage.engine_settings.get(FLASH_ATTENTION)),
    )


def _step_bytes(costs: _RunnerCosts, model: ModelProfile, stage: StagePlan) -> int:
    """Returns the activations and the attention of the largest step."""
    tokens = min(stage.max_num_batched_tokens or DEFAULT_BATCH_TOKENS, stage.max_model_len)
    attended_tokens = masked_tokens = stage.max_model_len
    if stage.engine_settings.get(RUNNER) == OWN_RUNNER:  # which has one cache for all slots
        attended_tokens *= stage.max_num_seqs
        masked_tokens = own_runner_masked_tokens(model, _cache_settings(stage))
    attention_bytes: float = costs.mask_bytes * masked_tokens
    if not stage.engine_settings.get(FLASH_ATTENTION):
        attention_bytes += costs.score_bytes * (model.attention_heads or _ASSUMED_HEADS) * attended_tokens
    layer_bytes = max(
        costs.activation_bytes * (model.activation_width + 2 * model.hidden_size),
        _FLOAT_BYTES * recurrent_layer_values(model),
    )
    return int(tokens * (layer_bytes + attention_bytes))
