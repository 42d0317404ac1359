"""Finds a model in the Hugging Face cache, without the third of a second that its library takes to load."""

import os
from pathlib import Path

from edge_tuner.models.checkpoint import CONFIG, weight_files
from edge_tuner.models.folder import FolderCheckpoint
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.model import ModelProfile

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")


def cache_folder() -> Path:
    home = os.environ.get("HF_HOME") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser().absolute()


def cached_snapshot(hub_id: str, subfolder: str = "") -> Path | None:
    """The model's folder, if it holds all that an engine needs."""
    repository = cache_folder() / f"models--{hub_id.replace('/', '--')}"
    try:
        folder = repository / "snapshots" / (repository / "refs/main").read_text().strip() / subfolder
        checkpoint = FolderCheckpoint(folder)
        has_weights = CONFIG in checkpoint.files and all(weight_files(checkpoint))
    except (OSError, BadInputError):
        return None
    has_index = not any("-of-" in file for file in checkpoint.files) or any(folder.glob("*.index.json"))
    return (
        folder
        if has_weights and has_index and any((folder / name).exists() for name in _TOKENIZER_FILES)
        else None
    )


def local_folder(model: ModelProfile) -> Path | None:
    """Where an engine can load the model from now. None means that it must be downloaded."""
    return Path(model.folder) if model.folder else cached_snapshot(model.hub_id, model.subfolder)
