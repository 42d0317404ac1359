"""Where llama.cpp puts a model's weights, and those of the files that it loads beside the model."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

from msgspec.structs import replace

from edge_tuner.kinds.llamacpp.experts import expert_bytes, expert_layer_count
from edge_tuner.kinds.llamacpp.extra.companions import Companion, Companions
from edge_tuner.kinds.llamacpp.extra.flags import switch
from edge_tuner.kinds.llamacpp.extra.tensor_flags import TensorFlags, tensor_flags
from edge_tuner.kinds.llamacpp.loading import llama_cpp_loader, place_with_flags
from edge_tuner.kinds.llamacpp.settings import AUTOMATIC, CPU_EXPERT_LAYERS
from edge_tuner.models.gguf.roles import ROUTED_EXPERTS
from edge_tuner.schema.plan.plan import Footprint, Override, Remedy, StagePlan
from edge_tuner.schema.units import count_of, format_bytes
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.decisions import UNSET, YOUR_CHOICE, Decision, largest
from edge_tuner.sizing.ggml.compute_buffer import compute_buffer
from edge_tuner.sizing.ggml.offload import LEFT_TO_ENGINE
from edge_tuner.sizing.ggml.placement import Loader, PlacedWeights
from edge_tuner.sizing.ggml.slots import SlotSizing
from edge_tuner.sizing.inputs import PlanInputs
from edge_tuner.sizing.kv_cache import Offload
from edge_tuner.sizing.pool import has_own_gpu_memory
from edge_tuner.sizing.sizing import Fitted, Stages

_EXPERTS_FLAG = "--n-cpu-moe"


class LlamaCppWeights(SlotSizing):
    """The half of llama.cpp's sizing that places weights. `LlamaCppSizing` adds the engine's own memory."""

    def __init__(self, inputs: PlanInputs) -> None:
        super().__init__(inputs)
        # One fit asks about the same division of the model many times.
        self._place_model = cache(
            partial(place_with_flags, self.model, self.loader, flags=self._tensor_flags)
        )

    @cached_property
    def loader(self) -> Loader:
        return self.with_repacking_flag(llama_cpp_loader(self.model, self.device, self.inputs.report))

    def with_repacking_flag(self, loader: Loader) -> Loader:
        repacks = switch(self.inputs.extra_flags, on=("--repack",), off=("-nr", "--no-repack"))
        return loader._replace(copies_tied_in_ram=False) if repacks is False else loader

    @cached_property
    def offloads_cache(self) -> bool:
        words = self.inputs.extra_flags
        return switch(words, on=("-kvo", "--kv-offload"), off=("-nkvo", "--no-kv-offload")) is not False

    @cached_property
    def _tensor_flags(self) -> TensorFlags:
        return tensor_flags(self.inputs.extra_flags)

    @cached_property
    def _companion_files(self) -> Companions:
        return Companions(self)

    def _companions(self, stage: StagePlan) -> list[Companion]:
        return list(self._companion_files.sized(stage)) if self.inputs.extra_files else []

    # Experts

    @property
    def _asked_expert_layers(self) -> int:
        return int(self.inputs.engine_settings.get(CPU_EXPERT_LAYERS, AUTOMATIC))

    def _fixed_expert_layers(self) -> Decision[int] | None:
        """Returns how many layers keep their experts in RAM, or None where that is the plan's to choose."""
        most = expert_layer_count(self.model)
        asked = self._asked_expert_layers
        flags = self._tensor_flags
        if not (most and self.device.has_gpu):
            return Decision(0, "")
        if self.inputs.report.lacks(_EXPERTS_FLAG):
            by_flags = min(flags.expert_layers, most)
            return Decision(by_flags, f"This llama.cpp is too old for {_EXPERTS_FLAG}.")
        if flags.is_given and flags.expert_layers >= asked:
            return Decision(min(flags.expert_layers, most), "The extra flags say where tensors go.")
        return None if asked == AUTOMATIC else Decision(min(asked, most), YOUR_CHOICE)

    def choose_offload(self, fits_on_gpu: Callable[[Offload], bool]) -> Decision[Offload]:
        """Experts leave the GPU before whole layers do, since a token needs only a few of them."""
        fixed = self._fixed_expert_layers()
        most = fixed.value if fixed else expert_layer_count(self.model)
        layers = super().choose_offload(lambda offload: fits_on_gpu(Offload(offload.gpu_layers, most)))
        gpu_layers = layers.value.gpu_layers
        if fixed:
            return Decision(Offload(gpu_layers, most), layers.reason)
        on_gpu = largest(0, most, lambda count: fits_on_gpu(Offload(gpu_layers, most - count)))
        if on_gpu is None:  # nothing fits, and on unified memory moving them saves nothing either
            on_gpu = 0 if has_own_gpu_memory(self.device) else most
        return Decision(Offload(gpu_layers, most - on_gpu), layers.reason)

    def may_leave_offload(self) -> bool:
        has_own_placement = self._asked_expert_layers != AUTOMATIC or self._tensor_flags.is_given
        return super().may_leave_offload() and not has_own_placement and "--fit" not in self.lacks

    def _experts_override(self, stage: StagePlan) -> Override:
        count = stage.cpu_expert_layers
        if fixed := self._fixed_expert_layers():
            reason = fixed.reason
        elif stage.engine_offloads:
            reason = LEFT_TO_ENGINE
        elif count:
            reason = "The fewest that let the rest fit the GPU."
        else:
            reason = "Moving them would gain nothing."
        if count and not self._tensor_flags.rules:
            reason += f" They take {format_bytes(expert_bytes(self.model, count))} of RAM."
        value = f"{count} of {count_of(expert_layer_count(self.model), 'layer')}" if count else "none"
        if self._tensor_flags.rules and not count:
            value = "by pattern"
        return Override("Experts on the CPU", UNSET, value, reason)

    # Memory

    def placed_weights(self, stage: StagePlan) -> PlacedWeights:
        own = self._place_model(self.gpu_layer_count(stage), stage.cpu_expert_layers)
        others = [companion.weights for companion in self._companions(stage)]
        if not others:
            return own
        return own._replace(
            total_bytes=own.total_bytes + sum(weights.total_bytes for weights in others),
            gpu_bytes=own.gpu_bytes + sum(weights.gpu_bytes for weights in others),
        )

    def cache_bytes(self, stage: StagePlan) -> int:
        others = sum(companion.cache.total_bytes for companion in self._companions(stage))
        return super().cache_bytes(stage) + others

    def gpu_cache_bytes(self, stage: StagePlan) -> int:
        others = sum(companion.cache.gpu_bytes for companion in self._companions(stage))
        return super().gpu_cache_bytes(stage) + others if self.offloads_cache else 0

    def footprint(self, stages: Sequence[StagePlan]) -> Footprint:
        """Adds the room to compute in that the model's own buffer lacks. A learned runtime lacks it too."""
        used = super().footprint(stages)
        work = [companion.work for companion in self._companions(stages[0])]
        upload_bytes = self._upload_bytes(stages[0])
        total_bytes = upload_bytes + sum(amount.total_bytes for amount in work)
        gpu_bytes = upload_bytes + sum(amount.gpu_bytes for amount in work)
        if not total_bytes:
            return used
        if has_own_gpu_memory(self.device):
            in_ram = total_bytes - gpu_bytes
            return replace(
                used, runtime_bytes=used.runtime_bytes + gpu_bytes, host_bytes=used.host_bytes + in_ram
            )
        return replace(
            used,
            runtime_bytes=used.runtime_bytes + total_bytes,
            unified_gpu_bytes=used.unified_gpu_bytes + (gpu_bytes if self.device.has_unified_gpu else 0),
        )

    def _upload_bytes(self, stage: StagePlan) -> int:
        """Returns how much the GPU's compute buffer grows where experts are in RAM.

        To compute a prompt, llama.cpp copies them to the GPU one tensor at a time.
        """
        if not (self.device.has_gpu and expert_layer_count(self.model)):
            return 0
        is_divided = self.gpu_layer_count(stage) < self.model.all_layers
        if not (is_divided or stage.cpu_expert_layers or self._tensor_flags.rules):
            return 0
        buffer = compute_buffer(self.model, self.cache_settings(stage))
        return max(0, self._largest_expert_tensor_bytes + buffer.touched_bytes - buffer.reserved_bytes)

    @cached_property
    def _largest_expert_tensor_bytes(self) -> int:
        experts = (group for group in self.model.tensors if ROUTED_EXPERTS.match(group.name))
        return max((group.stored_bytes for group in experts), default=0)

    # What the user is told

    def setting_overrides(self, base: ClassResult, fitted: Fitted, stages: Stages) -> Iterator[Override]:
        yield from super().setting_overrides(base, fitted, stages)
        if expert_layer_count(self.model) and self.device.has_gpu:
            yield self._experts_override(stages[0])
        for companion in self._companions(stages[0]):
            size = format_bytes(companion.total_bytes)
            yield Override(companion.label, UNSET, size, _what_is_counted(companion))

    def warnings(self, stage: StagePlan) -> Iterator[str]:
        yield from super().warnings(stage)
        yield from self._companion_files.warnings()
        flags = self._tensor_flags
        for flag in flags.not_followed:
            yield f"The plan cannot follow {flag}, so what that moves is not counted."
        needs_tensors = flags.rules and not self.model.tensors
        needs_experts = flags.expert_layers and not self.model.roles
        if self.device.has_gpu and (needs_tensors or needs_experts):
            yield "The model's tensors are not known, so what the extra flags move to RAM is not counted."

    def remedies_to_try(self) -> Iterator[Sequence[Remedy]]:
        if self._asked_expert_layers != AUTOMATIC and expert_layer_count(self.model):
            label = "Keep experts on the CPU as needed"
            yield [Remedy(label, {CPU_EXPERT_LAYERS: AUTOMATIC})]
        yield from super().remedies_to_try()


def _what_is_counted(companion: Companion) -> str:
    parts = [f"{format_bytes(companion.weights.total_bytes)} of weights"]
    if companion.cache.total_bytes:
        parts.append(f"{format_bytes(companion.cache.total_bytes)} of cache")
    if companion.work.total_bytes:
        parts.append(f"{format_bytes(companion.work.total_bytes)} to compute in")
    if not companion.gpu_bytes:
        where = "in RAM"
    elif companion.gpu_bytes == companion.total_bytes:
        where = "on the GPU"
    else:
        where = f"of which {format_bytes(companion.gpu_bytes)} is on the GPU"
    return f"{companion.name}: {', '.join(parts)}, {where}."
