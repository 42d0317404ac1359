"""Tells a model that could be served from the other things that are published in the same formats."""

import re

from edge_tuner.schema.plan.model import GGUF, SAFETENSORS, ModelProfile

# Architectures that only guess tokens ahead for another model, by llama.cpp's names.
_DRAFTING = re.compile(r"(eagle3?|dflash|dspark).*|.*[-_](assistant|mtp)")
_MLX = re.compile(r"(?<![a-z0-9])mlx(?![a-z0-9])", re.IGNORECASE)


def why_not_offered(model: ModelProfile) -> str:
    """Returns a sentence, or nothing for a model that an engine could serve by itself."""
    if not model.generates:
        return "It is not a model that writes, speaks or transcribes."
    if _DRAFTING.fullmatch(model.model_type) or _has_only_prediction_layers(model):
        return "It only drafts tokens for another model."
    if model.weights_format == GGUF and not (model.layers or model.vocabulary_size):
        return "It has no vocabulary, so it is not a language model."
    if model.weights_format == SAFETENSORS and is_for_mlx(model.location):
        return "It is in MLX's format, which no engine here loads."
    return ""


def is_for_mlx(location: str) -> bool:
    """Goes by the publisher's name and the model's, which are the last two parts."""
    return any(_MLX.search(part) for part in re.split(r"[/\\]", location)[-2:])


def _has_only_prediction_layers(model: ModelProfile) -> bool:
    roles = model.roles
    return bool(roles and roles.prediction_layers and roles.layers and not roles.layers[0].fixed_bytes)
