"""Turns a checkpoint's config and tensor headers into a profile, wherever the files are."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any, Protocol

from edge_tuner.models.config.layers import describe_layers, plain_geometry
from edge_tuner.models.config.purpose import can_generate
from edge_tuner.models.config.section import Section, UnknownCacheError, language_section
from edge_tuner.models.speech.whisper import WHISPER, shape_in, whisper_profile
from edge_tuner.models.tensors import Tensor, loaded_tensors, parameter_count, weight_roles, weights_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.layers import LayerGroup
from edge_tuner.schema.plan.model import CHAT, SAFETENSORS, SPEAK, ModelProfile

CONFIG = "config.json"
INDEX = "model.safetensors.index.json"

# The folder of the second stage's weights, by the `model_type` of each speech pipeline.
_DECODER_FOLDERS = {"qwen3_tts": "speech_tokenizer"}
# Checkpoints of these ship code of their own, which vLLM does not need.
_BUILT_IN = ("phi", "phi3", "falcon", "llama", "qwen2", "qwen3")
_EXPERT_COUNT_KEYS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_EXPERTS_PER_TOKEN_KEYS = ("num_experts_per_tok", "experts_per_token", "top_k_experts", "moe_topk", "moe_k")
_SHARD = re.compile(r"(.*)-\d+-of-(\d+)\.safetensors")


class Checkpoint(Protocol):
    """The files of one model, by their path within it."""

    @property
    def files(self) -> Mapping[str, int]:
        """Each file's size."""

    def describe(self, name: str) -> str:
        """How a message names the file."""

    def text(self, name: str) -> str: ...

    def tensors(self, name: str) -> Collection[Tensor]: ...


def read_checkpoint(checkpoint: Checkpoint, name: str) -> ModelProfile:
    if CONFIG not in checkpoint.files:
        raise BadInputError(
            f"{checkpoint.describe(CONFIG)} is missing, so this is not a model in safetensors files."
        )
    config = read_json(checkpoint, CONFIG)
    if config.get("model_type") == WHISPER:
        return _read_whisper(checkpoint, name, config)
    language = language_section(config, checkpoint.describe(CONFIG))
    model_type = str(config.get("model_type", ""))
    quantization = _quantization(config, language)
    layers, unknown_cache = _layers(language)
    layer_count = sum(len(group.indexes) for group in layers)
    first, *later = (
        [tensor for file in files for tensor in checkpoint.tensors(file)]
        for files in weight_files(checkpoint)
    )
    first = loaded_tensors(first, layer_count=layer_count, tied_head=_has_tied_head(config, language))
    experts_per_token = language.largest(*_EXPERTS_PER_TOKEN_KEYS)
    expert_count = language.largest(*_EXPERT_COUNT_KEYS)
    has_experts = expert_count > 1
    return ModelProfile(
        name=name,
        source="Read from the model's own config and headers.",
        model_type=model_type,
        quantization=str(quantization.get("quant_method", "")),
        task=SPEAK if model_type in _DECODER_FOLDERS else CHAT,
        geometry=plain_geometry(language),
        layers=layers,
        unknown_cache=unknown_cache,
        roles=weight_roles(first, layer_count or language.layer_count),
        parameters=sum(parameter_count(tensors, quantization) for tensors in (first, *later)),
        expert_count=expert_count if has_experts else 0,
        experts_per_token=experts_per_token if has_experts else 0,
        max_positions=language.size("max_position_embeddings", "n_positions", "seq_length")
        or language.largest("max_seq_len"),
        hidden_size=language.hidden_size,
        feed_forward_size=language.largest("intermediate_size")
        or experts_per_token * language.largest("moe_intermediate_size"),
        attention_heads=language.largest("num_attention_heads", "n_head"),
        vocabulary_size=language.largest("vocab_size", "padded_vocab_size"),
        generates=can_generate(config, language, checkpoint.files),
        file_bytes=sum(size for file, size in checkpoint.files.items() if file.endswith(".safetensors")),
        stages=tuple(weights_of(tensors) for tensors in (first, *later)),
        needs_remote_code=model_type in _DECODER_FOLDERS
        or ("auto_map" in config and model_type not in _BUILT_IN),
    )


def _read_whisper(checkpoint: Checkpoint, name: str, config: Mapping[str, Any]) -> ModelProfile:
    shape = shape_in(config, checkpoint.describe(CONFIG))
    (files,) = weight_files(checkpoint)
    if not files:
        raise BadInputError(f"{checkpoint.describe('model.safetensors')} is missing. Save the model as that.")
    tensors = [tensor for file in files for tensor in checkpoint.tensors(file)]
    return whisper_profile(
        name,
        shape,
        weights_format=SAFETENSORS,
        parameters=parameter_count(tensors, {}),
        file_bytes=sum(checkpoint.files[file] for file in files),
    )


def generates(checkpoint: Checkpoint) -> bool:
    """Whether its config names a language or speech model, and not, say, an image classifier."""
    config = read_json(checkpoint, CONFIG)
    if config.get("model_type") == WHISPER:
        return True
    language = language_section(config, checkpoint.describe(CONFIG))
    return "architectures" in config and can_generate(config, language, checkpoint.files)


def weight_files(checkpoint: Checkpoint) -> list[list[str]]:
    """For each stage, the files that an engine loads: each shard once, and no second copy."""
    folders = stage_folders(str(read_json(checkpoint, CONFIG).get("model_type")))
    return [_weight_files(checkpoint, PurePosixPath(folder)) for folder in folders]


def stage_folders(model_type: str) -> list[str]:
    """Returns the folder of each stage's weights, within a checkpoint of this type."""
    return ["", _DECODER_FOLDERS[model_type]] if model_type in _DECODER_FOLDERS else [""]


def _weight_files(checkpoint: Checkpoint, folder: PurePosixPath) -> list[str]:
    if (index := str(folder / INDEX)) in checkpoint.files:
        shards = read_json(checkpoint, index).get("weight_map")
        if not isinstance(shards, dict):
            raise BadInputError(f"{checkpoint.describe(index)} has no weight_map.")
        listed = sorted({str(folder / str(shard)) for shard in shards.values()})
        if missing := [shard for shard in listed if shard not in checkpoint.files]:
            raise BadInputError(f"{checkpoint.describe(missing[0])} is missing, though {INDEX} lists it.")
        return listed
    if (single := str(folder / "model.safetensors")) in checkpoint.files:
        return [single]
    copies: dict[object, list[str]] = {}
    for file in sorted(checkpoint.files):
        if file.endswith(".safetensors") and PurePosixPath(file).parent == folder:
            shard = _SHARD.fullmatch(file)
            copies.setdefault(shard.groups() if shard else file, []).append(file)
    return max(copies.values(), key=lambda files: sum(checkpoint.files[file] for file in files), default=[])


def read_json(checkpoint: Checkpoint, name: str) -> dict[str, Any]:
    try:
        content = json.loads(checkpoint.text(name))
    except json.JSONDecodeError as error:
        raise BadInputError(f"{checkpoint.describe(name)}, line {error.lineno}: {error.msg}.") from None
    except (RecursionError, ValueError):
        content = None
    if not isinstance(content, dict):
        raise BadInputError(f"{checkpoint.describe(name)} must hold one JSON object.")
    return content


def _layers(language: Section) -> tuple[tuple[LayerGroup, ...], str]:
    """Returns the layers, or none and the reason why they cannot be described."""
    try:
        return describe_layers(language), ""
    except UnknownCacheError as error:
        return (), str(error)


def _quantization(config: Mapping[str, Any], language: Section) -> Mapping[str, Any]:
    settings = config.get("quantization_config") or language.values.get("quantization_config")
    return settings if isinstance(settings, dict) else {}


def _has_tied_head(config: Mapping[str, Any], language: Section) -> bool:
    """The outer config has the last word, since its model holds both the embeddings and the head."""
    return config.get("tie_word_embeddings", language.values.get("tie_word_embeddings")) is True
