"""The bytes that llama.cpp allocates for a model's KV cache and recurrent state, layer by layer."""

from typing import NamedTuple

from edge_tuner.schema.plan.layers import Attention, LayerGroup, RecurrentState
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import StagePlan
from edge_tuner.schema.plan.weights import DTYPE_BYTES

CELL_PADDING = 256  # every cache holds a multiple of this many tokens
DEFAULT_BATCH_TOKENS = 512

_STATE_VALUE_BYTES = 4  # a state is float32, whatever the KV precision


class CacheSettings(NamedTuple):
    """The settings of an engine that its caches depend on."""

    users: int
    length: int  # of each user's context
    batch_tokens: int = DEFAULT_BATCH_TOKENS
    key_dtype: str = "f16"
    value_dtype: str = "f16"
    full_windows: bool = False  # windowed layers keep the whole context too
    flash_attention: bool = True

    @classmethod
    def of(
        cls, stage: StagePlan, full_windows: bool = False, flash_attention: bool = True
    ) -> "CacheSettings":
        return cls(
            users=stage.max_num_seqs,
            length=stage.max_model_len,
            batch_tokens=stage.max_num_batched_tokens or DEFAULT_BATCH_TOKENS,
            key_dtype=stage.kv_dtype or "f16",
            value_dtype=stage.kv_dtype or "f16",
            full_windows=full_windows,
            flash_attention=flash_attention,
        )


def padded(tokens: int) -> int:
    return -(-tokens // CELL_PADDING) * CELL_PADDING


def cached_layers(model: ModelProfile) -> tuple[LayerGroup, ...]:
    """Returns the layers that own a cache or a state.

    A profile that does not describe its layers is taken to have plain attention in all of them.
    """
    if model.layers:
        return tuple(
            group for group in model.layers if (group.attention or group.state) and not group.shares_cache
        )
    if geometry := model.geometry:
        size = geometry.head_dim
        plain = Attention(kv_heads=geometry.kv_heads, key_size=size, value_size=size)
        return (LayerGroup(indexes=tuple(range(geometry.layers)), attention=plain),)
    return ()


def slot_cells(attention: Attention, settings: CacheSettings) -> int:
    """Returns how many tokens a layer has room for in one slot. A window needs room for a step beside it."""
    if attention.window and not settings.full_windows:
        return padded(min(settings.length, attention.window + settings.batch_tokens))
    return padded(settings.length)


def cell_bytes(attention: Attention, settings: CacheSettings) -> float:
    """Returns what one token takes in one layer."""
    key_bytes = attention.key_size * DTYPE_BYTES[settings.key_dtype]
    value_bytes = attention.value_size * DTYPE_BYTES[settings.value_dtype]
    return attention.kv_heads * (key_bytes + value_bytes)


def state_bytes(state: RecurrentState | None) -> int:
    """Returns what one user takes in one layer."""
    return _STATE_VALUE_BYTES * (state.convolution_values + state.state_values) if state else 0


def layer_cache_bytes(model: ModelProfile, settings: CacheSettings) -> list[int]:
    """Returns each layer's KV cache and state, for all users together.

    A model whose layers are not even counted gets one entry, at the class rules' size for a token.
    """
    groups = cached_layers(model)
    if not groups:
        return [settings.users * padded(settings.length) * model.kv_bytes_per_token(settings.key_dtype)]
    sizes = [0] * (1 + max(max(group.indexes, default=0) for group in model.layers or groups))
    attentions = [group.attention for group in groups if group.attention]
    widest_values = max((attention.kv_heads * attention.value_size for attention in attentions), default=0)
    for group in groups:
        slot_bytes: float = state_bytes(group.state)
        if attention := group.attention:
            token_bytes = cell_bytes(attention, settings)
            if not settings.flash_attention:  # values are then transposed, and as wide as the widest layer's
                padding = widest_values - attention.kv_heads * attention.value_size
                token_bytes += padding * DTYPE_BYTES[settings.value_dtype]
            slot_bytes += slot_cells(attention, settings) * token_bytes
        for index in group.indexes:
            sizes[index] = int(settings.users * slot_bytes)
    return sizes
