"""Sizing for an engine that keeps a KV cache, and so serves as many users as its memory holds."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.plan.plan import EnginePlan, Footprint, Override, Remedy, StagePlan
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.units import MIB, count_of, format_bytes
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.decisions import FROM_TABLE, UNSET, YOUR_CHOICE, Decision, largest
from edge_tuner.sizing.pool import engines_per_pool
from edge_tuner.sizing.sizing import Fitted, Sizing, Stages


class Offload(NamedTuple):
    """How much of a model is on the GPU. The default is for an engine that does not divide a model."""

    gpu_layers: int | None = None
    cpu_expert_layers: int = 0


class KvCacheSizing(Sizing):
    """Sizes the first stage's KV cache to need, and lowers the users until the engines fit."""

    reserved_blocks: ClassVar[int] = 0  # that the engine keeps for itself
    usual_kv_dtype: ClassVar[str] = ""  # empty where the cache has the weights' dtype

    @abstractmethod
    def dtypes_to_try(self) -> Sequence[Decision[str]]:
        """Returns the dtypes that the weights can be loaded in, best first."""

    @abstractmethod
    def smaller_kv_dtypes(self) -> Collection[str]:
        """Returns the smaller types that the KV cache can have, for this device and model."""

    @abstractmethod
    def with_prefix_cache(self, stages: Stages) -> Decision[Stages]:
        """Adds as much of the user's allowance for earlier prompts as there is room for."""

    def choose_offload(self, fits_on_gpu: Callable[[Offload], bool]) -> Decision[Offload]:
        """Returns how much of the model goes on the GPU, with the reason for its count of layers."""
        return Decision(Offload(), "")

    def adapt_stages(self, base: ClassResult, first: StagePlan) -> Stages:
        """Returns all stages, given the first, with what is particular to the kind. No cache is sized yet."""
        return (first,)

    @property
    def kv_bytes_step(self) -> int:
        """The cache's size is rounded up to a multiple of this."""
        return 1

    def user_limit(self) -> Decision[int]:
        return Decision(self.most_users, f"{self.label} serves at most {self.most_users}.")

    def context_length(self) -> Decision[int]:
        asked = self.inputs.constants.max_model_len_stage0
        positions = self.model.max_positions
        if 0 < positions < asked:
            return Decision(positions, f"The model has only {positions:,} positions.")
        return Decision(asked, FROM_TABLE)

    def kv_dtype(self) -> Decision[str]:
        asked = self.tuning.kv_dtype
        if asked == AUTO:
            return Decision(self.usual_kv_dtype, "Its cache is 16-bit, whatever the weights.")
        if asked in self.smaller_kv_dtypes():
            return Decision(asked, YOUR_CHOICE)
        reason = f"{self.label} has no {asked} KV cache for this device and model, so that is not used."
        return Decision(self.usual_kv_dtype, reason)

    def fit(self, base: ClassResult) -> Fitted:
        """Tries fewer users, then a smaller dtype or less on the GPU. It never changes what is pinned."""
        length = self.context_length()
        most_users = min(self.inputs.constants.max_num_seqs, self.user_limit().value)
        keeps_users = self.tuning.pin_max_num_seqs and self.tuning.rules == "fit"
        fewest_users = most_users if keeps_users else 1

        @cache
        def stages_of(dtype: str, users: int, offload: Offload) -> Stages:
            return self.size_stages(base, dtype, users, length.value, offload)

        @cache
        def footprint_of(dtype: str, users: int, offload: Offload) -> Footprint:
            return self.footprint(stages_of(dtype, users, offload))

        def missing_bytes(dtype: str, users: int, offload: Offload) -> int:
            return self.shortfall_bytes(footprint_of(dtype, users, offload), self.kv_share)

        *preferred, last_resort = self.dtypes_to_try()
        fitting = (dtype for dtype in preferred if not missing_bytes(dtype.value, fewest_users, Offload()))
        dtype = next(fitting, last_resort)
        offload = self.choose_offload(
            lambda tried: not self.pool_shortfall_bytes(footprint_of(dtype.value, fewest_users, tried))
        )
        users_held = largest(
            fewest_users, most_users, lambda count: not missing_bytes(dtype.value, count, offload.value)
        )
        users = users_held or fewest_users
        stages = self.with_prefix_cache(stages_of(dtype.value, users, offload.value))
        shortfall = missing_bytes(dtype.value, users, offload.value)
        reasons = {
            "dtype": dtype.reason,
            "context": length.reason,
            "users": self._why_so_many_users(users, fits=not shortfall),
            "gpu_layers": offload.reason,
            "prefix_cache": stages.reason,
        }
        return Fitted(stages.value, shortfall, reasons)

    def size_stages(self, base: ClassResult, dtype: str, users: int, length: int, offload: Offload) -> Stages:
        """Returns the stages for these settings, with a KV cache that holds every user's whole context."""
        asked_budget = self.tuning.max_num_batched_tokens
        first = replace(
            base.stages[0],
            dtype=dtype,
            max_num_seqs=users,
            max_model_len=length,
            kv_dtype=self.kv_dtype().value,
            # Engines refuse a step that is too small to give each user a token, and some warm up with two.
            max_num_batched_tokens=max(asked_budget, users, 2) if asked_budget else None,
            gpu_layers=offload.gpu_layers,
            cpu_expert_layers=offload.cpu_expert_layers,
        )
        first, *later = self.adapt_stages(base, first)
        return (replace(first, kv_cache_memory_bytes=self.needed_kv_bytes(first)), *later)

    def block_bytes(self, stage: StagePlan) -> int:
        return self.block_tokens * self.model.kv_bytes_per_token(stage.kv_dtype or stage.dtype)

    def blocks_per_user(self, stage: StagePlan) -> int:
        return math.ceil(stage.max_model_len / self.block_tokens)

    def needed_kv_bytes(self, stage: StagePlan) -> int:
        blocks = stage.max_num_seqs * self.blocks_per_user(stage) + self.reserved_blocks
        steps = -(-blocks * self.block_bytes(stage) // self.kv_bytes_step)  # rounded up, in whole numbers
        return steps * self.kv_bytes_step

    def prefix_cache_room_bytes(self, footprint: Footprint) -> int:
        """Returns what each engine has left of the share of the pool that its caches may take."""
        engines = engines_per_pool(self.device, self.tuning.engines)
        room = self.room_bytes // engines - footprint.weights_bytes - footprint.runtime_bytes
        return int(room * self.inputs.constants.kv_fraction_stage0) - footprint.kv_bytes

    def why_so_much_prefix_cache(self, given_bytes: int) -> str:
        asked = self.tuning.prefix_cache_bytes
        if asked - given_bytes < 0.05 * asked + 16 * MIB:  # what is lost to rounding is not worth a word
            return "Your allowance, for earlier prompts."
        return f"There is no room for all of the {format_bytes(asked)} allowed."

    def class_shortfall_bytes(self, engine: EnginePlan) -> int:
        """The class rules' cache must be in memory, and must also hold the one user that they promise."""
        stage = engine.stages[0]
        one_user_bytes = self.needed_kv_bytes(replace(stage, max_num_seqs=1))
        too_small_by = max(0, one_user_bytes - (stage.kv_cache_memory_bytes or 0))
        needed = replace(engine.footprint, kv_bytes=engine.footprint.kv_bytes + too_small_by)
        return max(self.shortfall_bytes(needed), too_small_by)

    def what_cache_holds(self, stage: StagePlan) -> str:
        return f"{count_of(stage.max_num_seqs, 'sequence')} × {stage.max_model_len:,} tokens"

    def cache_overrides(self, base: ClassResult, fitted: Fitted) -> Iterator[Override]:
        old = base.stages[0]
        new = fitted.stages[0]
        need = self.what_cache_holds(new)
        if self.reserved_blocks:
            need += ", plus the reserved block"
        beyond_need = (new.kv_cache_memory_bytes or 0) - self.needed_kv_bytes(new)
        reason = f"{need} and the prefix cache." if beyond_need else f"{need}. More would sit idle."
        yield Override(self.stage_setting(0, "KV cache"), _kv_size(old), _kv_size(new), reason)
        for index, name in enumerate(self.model.stage_names[1:], 1):
            reason = f"This {name} has no attention cache."
            yield Override(
                self.stage_setting(index, "KV cache"), _kv_size(base.stages[index]), "none", reason
            )
        if new.kv_dtype or self.tuning.kv_dtype != AUTO:
            yield Override("KV precision", old.dtype, new.kv_dtype or new.dtype, self.kv_dtype().reason)
        if self.tuning.prefix_cache_bytes:
            size = format_bytes(beyond_need + new.prompt_cache_bytes)
            yield Override("Prefix cache", UNSET, size, fitted.reasons["prefix_cache"])

    def setting_overrides(self, base: ClassResult, fitted: Fitted, stages: Stages) -> Iterator[Override]:
        old = base.stages[0]
        new = stages[0]
        reasons = fitted.reasons
        yield Override("Precision", old.dtype, new.dtype, reasons["dtype"])
        yield Override("Users per engine", str(old.max_num_seqs), str(new.max_num_seqs), reasons["users"])
        context = self.stage_setting(0, "context")
        yield Override(context, f"{old.max_model_len:,}", f"{new.max_model_len:,}", reasons["context"])
        if new.gpu_layers is not None:
            yield Override("GPU layers", UNSET, str(new.gpu_layers), reasons["gpu_layers"])
        for index, stage in enumerate(stages):
            yield from self.execution_overrides(base.stages[index], stage, index)

    def execution_overrides(self, old: StagePlan, new: StagePlan, stage_index: int) -> Iterator[Override]:
        """Gives the rows that say how one stage computes."""
        if new.max_num_batched_tokens:
            budget = f"{new.max_num_batched_tokens:,}"
            setting = self.stage_setting(stage_index, "batch budget")
            yield Override(setting, UNSET, budget, self.why_batch_budget(stage_index))

    def why_batch_budget(self, stage_index: int) -> str:
        return "Your choice, and at least a token for each user."

    def warnings(self, stage: StagePlan) -> Iterator[str]:
        if self.cache_basis(stage) == "assumed" and self.model.geometry is None:
            yield (
                "The model's config gives no attention sizes, "
                "so a token is assumed to take 8 KiB of KV cache."
            )
        if self.tuning.rules == "fit" and self.tuning.kv_dtype not in (AUTO, stage.kv_dtype):
            yield self.kv_dtype().reason

    def remedies_to_try(self) -> Iterator[Sequence[Remedy]]:
        yield [
            Remedy(f"Keep the KV cache in {name}", {"kv_dtype": name}) for name in self.smaller_kv_dtypes()
        ]

    def _why_so_many_users(self, users: int, *, fits: bool) -> str:
        asked = self.inputs.constants.max_num_seqs
        if users == asked:
            return FROM_TABLE
        if users == self.user_limit().value:
            return self.user_limit().reason
        return f"Memory holds {users if fits else 'none'} of the {count_of(asked, 'user')} asked for."


def _kv_size(stage: StagePlan) -> str:
    return format_bytes(stage.kv_cache_memory_bytes or 0)
