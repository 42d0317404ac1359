"""Makes a profile of a catalogue file, by the same rules as for a file whose header was read."""

import math

from msgspec.structs import replace

from edge_tuner.models.gguf.header import USUAL_ALIGNMENT, Header, Tensor
from edge_tuner.models.gguf.profile import gguf_profile
from edge_tuner.models.gguf.quantization import find_variant
from edge_tuner.models.gguf.tensor_types import TENSOR_TYPES
from edge_tuner.schema.models.catalogue import CatalogueFile, CatalogueModel
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.storage.catalogue.files import catalogue_models

_TYPES_BY_NAME = {tensor_type.name: tensor_type for tensor_type in TENSOR_TYPES.values()}


def is_catalogued(hub_id: str) -> bool:
    return any(model.hub_id == hub_id for model in catalogue_models())


def catalogued_profile(hub_id: str, variant: str = "") -> ModelProfile | None:
    """Returns the profile of a repository's file, named as `REPO:VARIANT` names it, if it is catalogued."""
    for model in catalogue_models():
        if model.hub_id == hub_id:
            files = {file.name: file for file in model.files}
            name = find_variant(files, variant) if variant else model.usual_file.name
            return file_profile(model, files[name]) if name else None
    return None


def file_profile(model: CatalogueModel, file: CatalogueFile) -> ModelProfile:
    profile = gguf_profile(file.name, [header_of(model, file)])
    return replace(profile, hub_id=model.hub_id, source=model.source)


def header_of(model: CatalogueModel, file: CatalogueFile) -> Header:
    """Its tensors add up to the file's real size, though derived types may miss that by a little."""
    scale = (file.size_bytes - file.header_bytes) / tensor_bytes(model, file)
    column = model.files.index(file)
    tensors: list[Tensor] = []
    for tensor in model.tensors:
        tensor_type = tensor.types[column]
        size = round(scale * stored_bytes(tensor.shape, tensor_type))
        names = [f"blk.{layer}.{tensor.name}" for layer in tensor.layers] or [tensor.name]
        tensors += (Tensor(name, tensor.shape, tensor_type, size) for name in names)
    metadata = {**model.metadata, "tokenizer.ggml.tokens": range(model.vocabulary_size)}
    return Header(metadata, tensors, file.size_bytes)


def tensor_bytes(model: CatalogueModel, file: CatalogueFile) -> int:
    """Returns what a file's tensors take, going by their shapes and types alone."""
    column = model.files.index(file)
    return sum(
        stored_bytes(tensor.shape, tensor.types[column]) * (len(tensor.layers) or 1)
        for tensor in model.tensors
    )


def stored_bytes(shape: tuple[int, ...], type_name: str) -> int:
    """Returns a tensor's size with the padding that follows it."""
    tensor_type = _TYPES_BY_NAME[type_name]
    size = math.prod(shape) // tensor_type.block_values * tensor_type.block_bytes
    return size + -size % USUAL_ALIGNMENT
