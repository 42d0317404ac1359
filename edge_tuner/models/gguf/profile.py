"""Describes a GGUF model from the headers of its files."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from edge_tuner.models.gguf.architectures import ARCHITECTURES
from edge_tuner.models.gguf.header import Header, read_header
from edge_tuner.models.gguf.layers import can_generate, read_layers
from edge_tuner.models.gguf.quantization import name_quantization, quantization_in
from edge_tuner.models.gguf.roles import EMBEDDINGS, named_sizes, tensor_groups, weight_roles
from edge_tuner.models.gguf.vocabularies import RememberedVocabularies
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import GGUF, Geometry, ModelProfile
from edge_tuner.schema.plan.weights import TensorGroup, WeightRoles, Weights

_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_MOST_LAYERS = 1024
_DRAFT_HEADS = ("mtp-", "eagle3-", "dflash-", "dspark-")  # how their files' names begin


def parts_of(name: str) -> list[str]:
    """Every file of a split model, the first one first."""
    split = _PART.search(name)
    return (
        [f"{name[: split.start()]}-{part:05}-of-{split[1]}.gguf" for part in range(1, int(split[1]) + 1)]
        or [name]
        if split
        else [name]
    )


def model_stem(name: str) -> str:
    """Returns a file's name without its folder, its number among the parts and its suffix."""
    return _PART.sub("", PurePosixPath(name).name).removesuffix(".gguf")


def models_among(files: Mapping[str, int]) -> dict[str, int]:
    """The size of each whole model, by its first file."""
    return {
        name: sum(files[part] for part in parts_of(name))
        for name in first_files(files)
        if files.keys() >= set(parts_of(name))
    }


def first_files(names: Iterable[str]) -> list[str]:
    """Returns the name of each model's first file, even if that or another of its parts is missing."""
    return list(dict.fromkeys(parts_of(name)[0] for name in names if _names_a_model(name)))


def _names_a_model(path: str) -> bool:
    """Publishers put projectors, draft heads and importance matrices beside their models.

    A whole model may mention one too, as in `Model-MTP-Q4_K_M.gguf` and `Model-Q4_K_M-imatrix.gguf`.
    """
    name = PurePosixPath(path).name.lower()
    is_importance_matrix = "imatrix" in name and not quantization_in(path)
    is_beside_model = "mmproj" in path.lower() or name.startswith(_DRAFT_HEADS) or is_importance_matrix
    return path.endswith(".gguf") and not is_beside_model


def joined_header(parts: Sequence[Header]) -> Header:
    """Returns the header that a split model would have as one file. Each part lists its own tensors."""
    return Header(
        metadata=parts[0].metadata,
        tensors=[tensor for part in parts for tensor in part.tensors],
        file_bytes=sum(part.file_bytes for part in parts),
    )


def gguf_profile(name: str, parts: Sequence[Header], known_as: str = "") -> ModelProfile:
    """Describes the model whose first file has this name.

    `known_as` is for a file whose name says nothing, such as one in an engine's own store.
    """
    header = joined_header(parts)
    if header.size("block_count") > _MOST_LAYERS:
        raise BadInputError(f"{name} is damaged: it claims {header.size('block_count'):,} layers.")
    tokens = header.metadata.get("tokenizer.ggml.tokens")
    tensors = tensor_groups(header)
    layers = read_layers(header.metadata)
    generates = can_generate(header.metadata)
    return ModelProfile(
        name=known_as or _title(name, header),
        source="Read from the file's own header.",
        weights_format=GGUF,
        file=name,
        model_type=header.architecture,
        quantization=name_quantization(known_as or name, header.metadata.get("general.file_type")),
        geometry=_geometry(header),
        layers=layers,
        unknown_cache=_why_cache_is_unknown(header) if generates and not layers else "",
        roles=_roles(header, tensors),
        tensors=tensors,
        parameters=sum(math.prod(tensor.shape) for tensor in header.tensors),
        expert_count=header.size("expert_count"),
        experts_per_token=header.size("expert_used_count"),
        max_positions=header.size("context_length"),
        hidden_size=header.size("embedding_length"),
        feed_forward_size=header.size("feed_forward_length"),
        attention_heads=header.size("attention.head_count"),
        vocabulary_size=len(tokens) if isinstance(tokens, list | range) else 0,
        file_bytes=header.file_bytes,
        stages=(Weights(fixed_bytes=header.file_bytes),),
        generates=generates,
    )


def _why_cache_is_unknown(header: Header) -> str:
    if not header.architecture:
        return "its header names no architecture"
    if header.architecture in ARCHITECTURES:
        return f"its header lacks sizes that the layers of {header.architecture} need"
    return f"its architecture, {header.architecture}, is unknown to Edge Tuner"


def _title(name: str, header: Header) -> str:
    """Returns the file's name without its ending. A blob is named by its hash, so its header is asked."""
    own_title = header.metadata.get("general.name")
    if own_title and isinstance(own_title, str) and not name.endswith(".gguf"):
        return own_title
    return model_stem(name)


def _geometry(header: Header) -> Geometry | None:
    layers = header.size("block_count")
    heads = header.size("attention.head_count")
    if not (layers and heads):
        return None
    stated_size = max(header.size("attention.key_length"), header.size("attention.value_length"))
    head_dim = stated_size or header.size("embedding_length") // heads
    kv_heads = header.size("attention.head_count_kv") or heads
    return Geometry(layers=layers, kv_heads=kv_heads, head_dim=head_dim) if head_dim else None


def _roles(header: Header, tensors: Sequence[TensorGroup]) -> WeightRoles | None:
    """Returns None where the header lists no tensors, and so says nothing of the rest of the file."""
    if not tensors:
        return None
    layer_count = header.size("block_count")
    return replace(
        weight_roles(named_sizes(tensors), layer_count),
        embeddings_type=next((tensor.type for tensor in header.tensors if tensor.name == EMBEDDINGS), ""),
        prediction_layers=min(header.size("nextn_predict_layers"), layer_count),
    )


def is_gguf_file(path: Path) -> bool:
    """Tells by its first bytes, since a file in an engine's own store may have no suffix."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(4) == b"GGUF"
    except OSError:
        return False


def read_gguf_file(
    path: Path, known_as: str = "", vocabularies: RememberedVocabularies | None = None
) -> ModelProfile:
    """Describes the model that this file is, or is a part of."""
    first = parts_of(path.name)[0]
    return replace(gguf_profile(first, read_headers(path, vocabularies), known_as), folder=str(path.parent))


def read_headers(path: Path, vocabularies: RememberedVocabularies | None = None) -> list[Header]:
    """Reads the header of this file, or of each part of the split model that it belongs to."""
    return [_read_file_header(path.with_name(part), vocabularies) for part in parts_of(path.name)]


def _read_file_header(path: Path, vocabularies: RememberedVocabularies | None) -> Header:
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise BadInputError(f"{path} is not a GGUF file.")
        with path.open("rb") as stream:
            return read_header(stream, path.stat().st_size, str(path), vocabularies)
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None
