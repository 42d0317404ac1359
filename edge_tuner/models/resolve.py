"""Finds the model that a name, a folder or a Hub id stands for."""

import os
import re
from pathlib import Path

from edge_tuner.models.folder import read_folder
from edge_tuner.models.hub import HUB_ID, read_hub_model
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.model import ModelProfile
from edge_tuner.storage.profiles import bundled_models


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def resolve_model(reference: str, *, use_hub: bool = True) -> ModelProfile:
    for key, model in bundled_models().items():
        if _plain(reference) in (key, _plain(model.name), _plain(model.hub_id)):
            return model
    path = Path(reference)
    if path.is_absolute():
        if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
            return read_folder(path)
        if path.suffix in (".json", ".safetensors") and os.path.isfile(path):  # noqa: PTH113
            return read_folder(path.parent)
        raise BadInputError(f"{path} is not a model folder.")
    if use_hub and HUB_ID.fullmatch(reference):
        return read_hub_model(reference)
    hint = suggest(reference, bundled_models())
    raise BadInputError(f"The model {reference!r} is not bundled, a folder, or a Hugging Face id. {hint}")
