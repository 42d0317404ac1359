"""Tells from the names of a GGUF file's tensors what its weights are for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from edge_tuner.models.gguf.header import Header
from edge_tuner.schema.plan.weights import TensorGroup, WeightRoles, Weights

EMBEDDINGS = "token_embd.weight"
LAYER = re.compile(r"blk\.(\d{1,6})\.(.*)", re.DOTALL)  # its number, and the rest of a tensor's name
ROUTED_EXPERTS = re.compile(r"ffn_(up|down|gate|gate_up)_(ch)?exps")

# For tensors outside the layers, by the first word of the name.
_ROLES = {
    "token_embd": "embeddings",
    **dict.fromkeys(("position_embd", "token_types"), "position_embeddings"),
    "per_layer_token_embd": "per_layer_embeddings",
    "output": "head",
    **dict.fromkeys(("v", "a", "mm", "s"), "encoders"),
    **dict.fromkeys(("output_norm", "cls", "altup_proj", "altup_unembd_proj"), "after_layers"),
}
_WITH_FIRST_LAYER = ("token_embd_norm", "per_layer_model_proj", "per_layer_proj_norm")


def tensor_groups(header: Header) -> tuple[TensorGroup, ...]:
    """Returns every tensor's name and size, with those that repeat in the layers folded together."""
    outside_layers = []
    layers_of: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for tensor in header.tensors:
        if in_layer := LAYER.fullmatch(tensor.name):
            layers_of[in_layer[2], tensor.stored_bytes].append(int(in_layer[1]))
        else:
            outside_layers.append(TensorGroup(tensor.name, tensor.stored_bytes))
    in_layers = (TensorGroup(name, size, tuple(layers)) for (name, size), layers in layers_of.items())
    return (*outside_layers, *in_layers)


def named_sizes(groups: Iterable[TensorGroup]) -> Iterator[tuple[str, int]]:
    """Unfolds groups into each tensor's whole name and its bytes."""
    for group in groups:
        if not group.layers:
            yield group.name, group.stored_bytes
        for layer in group.layers:
            yield f"blk.{layer}.{group.name}", group.stored_bytes


def weight_roles(tensors: Iterable[tuple[str, int]], layer_count: int) -> WeightRoles:
    """Sums tensors by role, from their names and bytes.

    What no name explains is spread evenly over the layers and the output, as most of a model's weights are.
    """
    by_role: Counter[str] = Counter()
    layers = [0] * layer_count
    experts = [0] * layer_count
    unexplained = 0
    for name, size in tensors:
        in_layer = LAYER.fullmatch(name)
        first_word = name.partition(".")[0]
        if in_layer and int(in_layer[1]) < layer_count:
            sums = experts if ROUTED_EXPERTS.match(in_layer[2]) else layers
            sums[int(in_layer[1])] += size
        elif first_word in _ROLES:
            by_role[_ROLES[first_word]] += size
        elif first_word in _WITH_FIRST_LAYER and layers:
            layers[0] += size
        else:
            unexplained += size
    share = unexplained // (layer_count + 1)
    return WeightRoles(
        embeddings=Weights(fixed_bytes=by_role["embeddings"]),
        per_layer_embeddings=Weights(fixed_bytes=by_role["per_layer_embeddings"]),
        position_embeddings=Weights(fixed_bytes=by_role["position_embeddings"]),
        head=Weights(fixed_bytes=by_role["head"]),
        layers=tuple(Weights(fixed_bytes=size + share) for size in layers),
        experts=tuple(Weights(fixed_bytes=size) for size in experts) if any(experts) else (),
        encoders=Weights(fixed_bytes=by_role["encoders"]),
        after_layers=Weights(fixed_bytes=by_role["after_layers"] + unexplained - share * layer_count),
    )
