"""Sizing for engines that divide a model between the GPU and the CPU."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from edge_tuner.schema.plan.plan import Override, Remedy, StagePlan
from edge_tuner.schema.project.project import Tuning
from edge_tuner.schema.units import format_bytes
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.decisions import YOUR_CHOICE, Decision, largest
from edge_tuner.sizing.ggml.placement import Loader, PlacedWeights, cache_on_gpu, place_weights
from edge_tuner.sizing.kv_cache import KvCacheSizing, Offload
from edge_tuner.sizing.sizing import Fitted, Stages

LEFT_TO_ENGINE = "An estimate. The engine decides as it starts, since only it knows the size of the cache."


class OffloadSizing(KvCacheSizing):
    """The weights are loaded as the file stores them, and the layers are divided between GPU and CPU."""

    @classmethod
    def spares_gpu(cls, tuning: Tuning) -> bool:
        return tuning.gpu_layers == 0

    @abstractmethod
    def layer_cache_bytes(self, stage: StagePlan) -> Sequence[int]:
        """Returns each layer's KV cache and recurrent state, for all users together."""

    @cached_property
    def loader(self) -> Loader:
        return Loader()

    def dtypes_to_try(self) -> list[Decision[str]]:
        return [Decision(self.model.quantization, "The file is loaded as it is stored.")]

    def choose_offload(self, fits_on_gpu: Callable[[Offload], bool]) -> Decision[Offload]:
        all_layers = self.model.all_layers
        if not self.device.has_gpu:
            return Decision(Offload(), "")
        if self.tuning.gpu_layers > 0:
            return Decision(Offload(min(self.tuning.gpu_layers, all_layers)), YOUR_CHOICE)
        if fits_on_gpu(Offload(all_layers)):
            return Decision(Offload(all_layers), "All of them.")
        # On unified memory not even one layer usually fits by now, which spares the search.
        count = fits_on_gpu(Offload(1)) and largest(
            1, all_layers - 1, lambda count: fits_on_gpu(Offload(count))
        )
        if not count:
            return Decision(Offload(all_layers), "All of them.")
        return Decision(Offload(count), f"The GPU holds {count} of {all_layers}. The rest run on the CPU.")

    def gpu_layer_count(self, stage: StagePlan) -> int:
        if not self.device.has_gpu:
            return 0
        return self.model.all_layers if stage.gpu_layers is None else stage.gpu_layers

    def placed_weights(self, stage: StagePlan) -> PlacedWeights:
        return place_weights(self.model, self.loader, self.gpu_layer_count(stage), stage.cpu_expert_layers)

    def weights_bytes(self, stage: StagePlan, stage_index: int) -> int:
        return self.placed_weights(stage).total_bytes

    def gpu_weights_bytes(self, stage: StagePlan, stage_index: int) -> int:
        return self.placed_weights(stage).gpu_bytes

    def gpu_cache_bytes(self, stage: StagePlan) -> int:
        gpu_layers = self.gpu_layer_count(stage)
        if not gpu_layers:
            return 0
        if gpu_layers >= self.model.all_layers and stage.kv_cache_memory_bytes:
            return stage.kv_cache_memory_bytes
        return cache_on_gpu(self.model, self.loader, gpu_layers, self.layer_cache_bytes(stage))

    def how_weights_load(self, stage: StagePlan) -> str:
        if copy_bytes := self.placed_weights(stage).tied_copy_bytes:
            return (
                f"As stored, with a copy of the embeddings ({format_bytes(copy_bytes)}) as the output layer"
            )
        return super().how_weights_load(stage)

    def setting_overrides(self, base: ClassResult, fitted: Fitted, stages: Stages) -> Iterator[Override]:
        if stages[0].engine_offloads:
            fitted = fitted._replace(reasons={**fitted.reasons, "gpu_layers": LEFT_TO_ENGINE})
        return super().setting_overrides(base, fitted, stages)

    def class_stages(self, base: ClassResult, fitted: Fitted) -> Stages:
        """The engine takes no dtype and no cache size, so only the users, the length and the CPUs apply."""
        asked = base.stages[0]
        own = fitted.stages[0]
        offload = Offload(own.gpu_layers, own.cpu_expert_layers)
        return self.size_stages(base, own.dtype, asked.max_num_seqs, asked.max_model_len, offload)

    def remedies_to_try(self) -> Iterator[Sequence[Remedy]]:
        if self.tuning.gpu_layers > 0:
            yield [Remedy("Put fewer layers on the GPU", {"gpu_layers": -1})]
        yield from super().remedies_to_try()
