"""What one step of a stage reads and computes. This follows from the model and the plan, at any speed."""

from typing import NamedTuple

from edge_tuner.schema.plan.model import CHAT, GGUF, ModelProfile
from edge_tuner.schema.plan.plan import Plan, StagePlan
from edge_tuner.schema.plan.weights import DTYPE_BYTES, WeightRoles

_USUAL_GGUF_BITS = 4.8  # for a profile that does not count its parameters
_USUAL_CONTEXT_TOKENS = 2048  # a layer with a window attends to this share of it
_STATE_OPERATIONS = 6  # on each value of a recurrent state, which a token decays, adds to and reads
_DECODER_PASSES = 4  # of a speech decoder over its weights for each frame, since it works at rising rates


class Amount(NamedTuple):
    stored_bytes: float = 0
    parameters: float = 0


class StageWork(NamedTuple):
    """`stage_work` makes it from a plan, and `step_cost` prices it."""

    dense: Amount  # the weights that every token passes through, without the head
    head: Amount  # which only a request's last token passes through
    experts: Amount  # all of them
    chosen_share: float  # of the experts, which one token uses
    layers: int
    dense_share_on_cpu: float = 0  # this and the next are for a stage that has a GPU
    expert_share_on_cpu: float = 0
    pair_bytes: float = 0  # of the cache, for each earlier token that a token attends to
    pair_operations: float = 0
    state_operations: float = 0  # that update the recurrent layers, for each generated token

    def touched_share(self, tokens: int) -> float:
        """Returns the share of the experts that a step reads. Tokens are taken to choose them at random."""
        return 1 - (1 - self.chosen_share) ** tokens

    def read_bytes(self, tokens: int) -> float:
        experts = self.experts.stored_bytes * self.touched_share(tokens)
        return self.dense.stored_bytes + self.head.stored_bytes + experts


def stage_work(plan: Plan, stage: StagePlan, index: int) -> StageWork:
    model = plan.model
    if model.task != CHAT:
        return _speech_work(model, stage, index)
    roles = model.roles or WeightRoles()
    all_bytes = model.stages[0].loaded_bytes(stage.dtype)
    # A token looks up one row of each embedding. The other weights here take no part in plain text.
    idle = (roles.per_layer_embeddings, roles.position_embeddings, roles.encoders)
    idle_bytes = sum(weights.loaded_bytes(stage.dtype) for weights in idle)
    embedding_bytes = roles.embeddings.loaded_bytes(stage.dtype)
    own_head_bytes = roles.head.loaded_bytes(stage.dtype)
    expert_bytes = sum(layer.loaded_bytes(stage.dtype) for layer in roles.experts)
    body_bytes = max(1, all_bytes - embedding_bytes - own_head_bytes)
    dense_bytes = max(1, body_bytes - idle_bytes - expert_bytes)

    parameters = _parameters(model, 0)
    tables = 2 if own_head_bytes else 1
    head_parameters = min(model.vocabulary_size * model.hidden_size, 0.9 * parameters / tables)
    parameters_per_byte = (parameters - tables * head_parameters) / body_bytes
    knows_experts = 0 < model.experts_per_token <= model.expert_count
    pair_bytes, pair_operations = _attention_per_pair(model, stage)

    in_ram = 0
    if plan.device.has_gpu and stage.gpu_layers is not None:
        looked_up = embedding_bytes + roles.per_layer_embeddings.loaded_bytes(stage.dtype)
        in_ram = max(0, stage.weights_bytes - stage.gpu_weights_bytes - looked_up)
    if stage.cpu_expert_layers or stage.gpu_layers == model.all_layers:
        experts_in_ram: float = min(in_ram, expert_bytes)
    else:  # whole layers are in RAM, each with its share of the experts
        experts_in_ram = in_ram * expert_bytes / body_bytes
    return StageWork(
        dense=Amount(dense_bytes, dense_bytes * parameters_per_byte),
        head=Amount(own_head_bytes or embedding_bytes, head_parameters),
        experts=Amount(expert_bytes, expert_bytes * parameters_per_byte),
        chosen_share=model.experts_per_token / model.expert_count if knows_experts else 1,
        layers=_layers(model),
        dense_share_on_cpu=min(1, (in_ram - experts_in_ram) / dense_bytes),
        expert_share_on_cpu=min(1, experts_in_ram / max(1, expert_bytes)),
        pair_bytes=pair_bytes,
        pair_operations=pair_operations,
        state_operations=_STATE_OPERATIONS * _state_values(model),
    )


def _speech_work(model: ModelProfile, stage: StagePlan, index: int) -> StageWork:
    """All weights are taken to serve every token, and sequences are too short for attention to count."""
    passes = _DECODER_PASSES if index else 1
    whole = Amount(model.stages[index].loaded_bytes(stage.dtype), passes * _parameters(model, index))
    return StageWork(dense=whole, head=Amount(), experts=Amount(), chosen_share=1, layers=_layers(model))


def _state_values(model: ModelProfile) -> int:
    return sum(len(group.indexes) * group.state.state_values for group in model.layers if group.state)


def _layers(model: ModelProfile) -> int:
    return model.layer_count or 32


def _parameters(model: ModelProfile, index: int) -> float:
    """A checkpoint packs quantized weights into larger integers, so its shapes do not count them."""
    weights = model.stages[index]
    if model.weights_format == GGUF:
        return model.parameters or weights.fixed_bytes * 8 / _USUAL_GGUF_BITS
    is_8_bit = "8" in model.quantization and "4" not in model.quantization
    return weights.float_parameters + weights.fixed_bytes * (1 if is_8_bit else 2)


def _attention_per_pair(model: ModelProfile, stage: StagePlan) -> tuple[float, float]:
    """Returns the bytes and the operations that it takes one token to attend to one other, in all layers."""
    kv_dtype = stage.kv_dtype or stage.dtype
    value_bytes = DTYPE_BYTES.get(kv_dtype, 2)
    if not model.layers:
        cache_bytes = model.kv_bytes_per_token(kv_dtype)
        queries_per_key = model.attention_heads / model.geometry.kv_heads if model.geometry else 0
        return cache_bytes, 2 * cache_bytes / value_bytes * max(1, queries_per_key)
    values = 0.0
    products = 0.0
    for group in model.layers:
        if attention := group.attention:
            reach = min(1, attention.window / _USUAL_CONTEXT_TOKENS) if attention.window else 1
            layers = len(group.indexes) * reach
            heads = max(model.attention_heads, attention.kv_heads)
            values += layers * attention.kv_heads * (attention.key_size + attention.value_size)
            products += layers * heads * (attention.key_size + (attention.value_size or attention.key_size))
    return values * value_bytes, 2 * products
