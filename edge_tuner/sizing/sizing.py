"""What every kind's sizing provides, and the sums of memory that all of them share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import (
    Basis,
    CacheBasis,
    EnginePlan,
    Footprint,
    Override,
    Pool,
    Remedy,
    StagePlan,
)
from edge_tuner.schema.project.project import Tuning
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.inputs import PlanInputs, runtime_key
from edge_tuner.sizing.pool import (
    engines_per_pool,
    free_ram_bytes,
    has_own_gpu_memory,
    memory_pool,
    unified_gpu_limit_bytes,
)

Stages = tuple[StagePlan, ...]


class Runtime(NamedTuple):
    """The memory that one stage takes beyond its weights and its KV cache, activations included."""

    host_bytes: int
    gpu_bytes: int
    gpu_context_bytes: int  # the part of `gpu_bytes` that the engine does not count as its own
    basis: Basis
    step_bytes: int = 0  # what a full step adds to an idle engine, which a light run does not show


class Fitted(NamedTuple):
    """One engine's stages, before they are given cores and a GPU."""

    stages: Stages
    shortfall_bytes: int
    reasons: Mapping[str, str] = {}  # why a setting has its value, for the sizing's own rows of overrides


class Sizing(ABC):
    """Decides the settings of one kind's engines, and predicts their memory.

    The planner makes one for each plan. A kind must give `fit` and `runtime`. The other methods suit an
    engine that has no KV cache; `KvCacheSizing` is the base for one that has.
    """

    label: ClassVar[str]  # the kind's, for messages
    most_users: ClassVar[int] = 1024
    one_numa_node: ClassVar[bool] = False  # whether an engine draws on the memory of a single node
    optional_flags: ClassVar[Collection[str]] = ()  # flags that a plan does without, for an older engine

    def __init__(self, inputs: PlanInputs) -> None:
        self.inputs = inputs
        self.device = inputs.device
        self.model = inputs.model
        self.tuning = inputs.tuning
        self.lacks = tuple(filter(inputs.report.lacks, self.optional_flags))

    @abstractmethod
    def fit(self, base: ClassResult) -> Fitted:
        """Corrects the class rules' result for what the engine really does."""

    @classmethod
    @abstractmethod
    def runtime(cls, device: DeviceProfile, model: ModelProfile, stage: StagePlan) -> Runtime:
        """Predicts the engine's own memory for one stage."""

    @classmethod
    def spares_gpu(cls, tuning: Tuning) -> bool:
        """Whether the tuning keeps the engine off the GPU, so that it is planned for the CPU alone."""
        return False

    @property
    def asked_users(self) -> int:
        """How many users each engine should hold. The verdict says so if it holds fewer."""
        return self.inputs.constants.max_num_seqs

    @property
    def block_tokens(self) -> int:
        """The unit, in tokens, in which context is handed out."""
        return 1

    def stage_block_tokens(self, stage: StagePlan) -> int:
        """Returns the size of the blocks that the engine takes for this stage, which a model can raise."""
        return self.block_tokens

    @property
    def kv_share(self) -> float:
        """The share of the room that the KV cache may take."""
        return 1

    def kv_tokens(self, stage: StagePlan) -> int:
        """Returns the capacity of a stage's KV cache, as the engine counts it."""
        return 0

    def with_gpu_share(self, stage: StagePlan, stage_index: int, gpu_bytes: int) -> StagePlan:
        """Returns the stage with its share of a GPU of this size, for an engine that must be told it."""
        return stage

    def class_stages(self, base: ClassResult, fitted: Fitted) -> Stages:
        """Returns the stages as the uncorrected class rules have them, as far as the engine takes that."""
        return fitted.stages

    def class_shortfall_bytes(self, engine: EnginePlan) -> int:
        return self.shortfall_bytes(engine.footprint)

    def cache_overrides(self, base: ClassResult, fitted: Fitted) -> Iterable[Override]:
        """Gives the rows that open the overrides table."""
        return ()

    def setting_overrides(self, base: ClassResult, fitted: Fitted, stages: Stages) -> Iterable[Override]:
        """Gives the rows that follow those of cores and memory. `stages` have their cores and GPU."""
        return ()

    def how_weights_load(self, stage: StagePlan) -> str:
        return "As stored"

    def refusals(self, stage: StagePlan) -> Iterator[str]:
        """Gives each reason, apart from memory, for which the engine would not start."""
        if stage.max_num_seqs > self.most_users:
            yield f"{self.label} serves at most {self.most_users} users."

    def warnings(self, stage: StagePlan) -> Iterable[str]:
        return ()

    def remedies_to_try(self) -> Iterable[Sequence[Remedy]]:
        """Gives groups of the kind's own ways to save memory. The first that is enough in each is offered."""
        return ()

    def stage_setting(self, stage_index: int, setting: str) -> str:
        """Names a setting in the overrides table: "Context", or "Talker context" among several stages."""
        if len(self.model.stages) > 1:
            return f"{self.model.stage_names[stage_index].title()} {setting}"
        return setting[0].upper() + setting[1:]

    @cached_property
    def pool(self) -> Pool:
        return memory_pool(
            self.device, self.inputs.constants.headroom_bytes, one_numa_node=self.one_numa_node
        )

    @cached_property
    def set_aside_bytes(self) -> int:
        """The part of the pool that the plan must leave to reservations and to other services."""
        return self.inputs.set_aside.in_pool_bytes(self.device)

    @property
    def room_bytes(self) -> int:
        """What the plan may use of the pool. It is negative if more is set aside than there is."""
        return self.pool.usable_bytes - self.set_aside_bytes

    @property
    def host_room_bytes(self) -> int:
        """What the plan may use of the RAM beside a GPU's own memory."""
        return free_ram_bytes(self.device) - self.inputs.set_aside.ram_bytes

    def stage_runtime(self, stage: StagePlan, stage_index: int) -> Runtime:
        """Returns what one stage adds. A kind whose later stages differ from its first overrides this."""
        return self.runtime(self.device, self.model, stage)

    def runtime_basis(self, stage: StagePlan) -> Basis:
        if runtime_key(stage) in self.inputs.learned:
            return "learned"
        return self.stage_runtime(stage, 0).basis

    def cache_basis(self, stage: StagePlan) -> CacheBasis:
        """Says where the size of the first stage's cache comes from. The verdict names a doubtful one."""
        is_described = bool(self.model.layers or self.model.geometry)
        return "computed" if is_described or stage.kv_cache_memory_bytes is None else "assumed"

    def cache_bytes(self, stage: StagePlan) -> int:
        """Returns the memory to set aside for the first stage's KV cache and recurrent state."""
        return stage.kv_cache_memory_bytes or 0

    def gpu_cache_bytes(self, stage: StagePlan) -> int:
        """Returns the part of `cache_bytes` that is on the GPU."""
        return self.cache_bytes(stage) if self.device.has_gpu else 0

    def weights_bytes(self, stage: StagePlan, stage_index: int) -> int:
        """Returns the size of a stage's weights as they are loaded, on all memories together."""
        return self.model.stages[stage_index].loaded_bytes(stage.dtype)

    def gpu_weights_bytes(self, stage: StagePlan, stage_index: int) -> int:
        """Returns the part of `weights_bytes` that is on the GPU, whether or not that shares the RAM."""
        return self.weights_bytes(stage, stage_index) if self.device.has_gpu else 0

    def footprint(self, stages: Sequence[StagePlan]) -> Footprint:
        """Predicts one engine's memory. What a real run has shown of its runtime beats the kind's rule."""
        first = stages[0]
        runtimes = [self.stage_runtime(stage, index) for index, stage in enumerate(stages)]
        gpu_runtime = sum(runtime.gpu_bytes for runtime in runtimes)
        host_runtime = sum(runtime.host_bytes for runtime in runtimes)
        weights = sum(self.weights_bytes(stage, index) for index, stage in enumerate(stages))
        gpu_weights = sum(self.gpu_weights_bytes(stage, index) for index, stage in enumerate(stages))
        cache = self.cache_bytes(first)
        gpu_cache = self.gpu_cache_bytes(first)
        caches_in_ram = cache - gpu_cache + first.prompt_cache_bytes + first.checkpoint_bytes
        learned = self.inputs.learned.get(runtime_key(first))
        learned_runtime = learned.idle_bytes + runtimes[0].step_bytes if learned else 0
        if has_own_gpu_memory(self.device):
            return Footprint(
                weights_bytes=gpu_weights,
                runtime_bytes=learned_runtime or gpu_runtime,
                kv_bytes=gpu_cache,
                host_bytes=host_runtime + weights - gpu_weights + caches_in_ram,
            )
        return Footprint(
            weights_bytes=weights,
            runtime_bytes=learned_runtime or gpu_runtime + host_runtime,
            kv_bytes=gpu_cache + caches_in_ram,
            unified_gpu_bytes=gpu_weights + gpu_cache + gpu_runtime if self.device.has_unified_gpu else 0,
        )

    def pool_shortfall_bytes(self, footprint: Footprint, kv_share: float = 1) -> int:
        """Returns what the pool lacks if the KV caches may take `kv_share` of the room that is left in it.

        On unified memory, what the GPU holds must also be within the GPU's own limit.
        """
        engines = engines_per_pool(self.device, self.tuning.engines)
        room = self.room_bytes - engines * (footprint.weights_bytes + footprint.runtime_bytes)
        lacking = math.ceil(engines * footprint.kv_bytes / kv_share) - room
        return max(0, lacking, self.gpu_limit_shortfall_bytes(footprint))

    def gpu_limit_shortfall_bytes(self, footprint: Footprint) -> int:
        """Returns how far the engines exceed the part of unified memory that the GPU may hold."""
        limit = unified_gpu_limit_bytes(self.device)
        if not (limit and footprint.unified_gpu_bytes):
            return 0
        return max(0, self.on_unified_gpu_bytes(footprint) - limit)

    def on_unified_gpu_bytes(self, footprint: Footprint) -> int:
        """Returns all that a GPU holds of unified memory, for these engines and for others."""
        return self.tuning.engines * footprint.unified_gpu_bytes + self.inputs.set_aside.unified_gpu_bytes

    def host_shortfall_bytes(self, footprint: Footprint) -> int:
        """Returns the RAM that is lacking beside a GPU's own memory."""
        if not (footprint.host_bytes and self.device.ram_total_bytes):
            return 0
        return max(0, self.tuning.engines * footprint.host_bytes - self.host_room_bytes)

    def shortfall_bytes(self, footprint: Footprint, kv_share: float = 1) -> int:
        """Returns how much more memory the plan's engines need, where each has this footprint."""
        return max(self.pool_shortfall_bytes(footprint, kv_share), self.host_shortfall_bytes(footprint))
