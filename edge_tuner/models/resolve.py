"""Finds the model that a name, a folder or a Hub id stands for."""

import os
from pathlib import Path

from edge_tuner.models.catalogue.profiles import is_catalogued
from edge_tuner.models.folder import FolderCheckpoint, read_folder
from edge_tuner.models.gguf.profile import first_files, is_gguf_file, models_among, read_gguf_file
from edge_tuner.models.hub.repository import HUB_REFERENCE, read_hub_model
from edge_tuner.models.speech import ctranslate2
from edge_tuner.models.speech.voice import CATALOGUE, VOICE_SUFFIX, catalogue_file, read_voice_file
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.storage.catalogue.words import exact_model_name, nearest_model_name, refuse_unclear_words
from edge_tuner.storage.files.signatures import refuse_file_of_known_kind
from edge_tuner.storage.profiles import bundled_model, bundled_model_names, bundled_models, plain_model_name


def resolve_model(reference: str, *, use_hub: bool = True) -> ModelProfile:
    """Without `use_hub`, the catalogue is passed over too, since its models are those of Hugging Face."""
    # The usual cases come first, since reading every bundled profile would slow a command's start.
    if reference in bundled_model_names():
        return bundled_model(reference)
    if Path(reference).is_absolute():
        return _read_path(Path(reference))
    if use_hub and (exact := exact_model_name(reference)) != reference:
        return resolve_model(exact)
    named = HUB_REFERENCE.fullmatch(reference) if use_hub else None
    if not (named and is_catalogued(named[1])):
        for key, model in bundled_models().items():
            if plain_model_name(reference) in map(plain_model_name, (key, model.name, model.location)):
                return model
    if named:
        return read_hub_model(named[1], named[2] or "")
    if use_hub and (voice := catalogue_file(reference.removeprefix("piper-"))):
        return read_hub_model(CATALOGUE, voice)
    if use_hub:
        refuse_unclear_words(reference)
    raise BadInputError(
        f"The model {reference!r} is not bundled, a folder, or a Hugging Face id. {_advice_on(reference)}"
    )


def _advice_on(unknown: str) -> str:
    """There are too many models to list them all."""
    nearest = nearest_model_name(unknown)
    return f"Did you mean {nearest}?" if nearest else "`edge-tuner models` lists those at hand."


def _read_path(path: Path) -> ModelProfile:
    if path.suffix == ".gguf" and not os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
        return read_gguf_file(path)
    if path.name.endswith((VOICE_SUFFIX, f"{VOICE_SUFFIX}.json")) and not os.path.isdir(path):  # noqa: PTH112
        return read_voice_file(path.with_name(path.name.removesuffix(".json")))
    if path.suffix in (".json", ".safetensors") and os.path.isfile(path):  # noqa: PTH113
        return _read_model_folder(path.parent)
    if path.name == ctranslate2.WEIGHTS and ctranslate2.ctranslate2_files_in(path.parent):
        return _read_model_folder(path.parent)
    if is_gguf_file(path):
        return read_gguf_file(path)
    if not os.path.isdir(path):  # noqa: PTH112
        refuse_file_of_known_kind(path)
        raise BadInputError(f"{path} is not a model folder, a GGUF file or a Piper voice.")
    files = FolderCheckpoint(path).files
    voices = [name.removesuffix(".json") for name in sorted(files) if name.endswith(f"{VOICE_SUFFIX}.json")]
    if not files and not ctranslate2.ctranslate2_files_in(path):
        raise BadInputError(
            f"{path} holds no model: it has no GGUF file or whole voice, and config.json is missing."
        )
    # If nothing is whole, reading a split model names the part that it lacks.
    models = [*models_among(files), *voices] or first_files(files)
    if "config.json" in files or not models:
        return _read_model_folder(path)
    if len(models) > 1:
        raise BadInputError(f"{path} holds several models. Name one of: {', '.join(models)}")
    return read_voice_file(path / models[0]) if voices else read_gguf_file(path / models[0])


def _read_model_folder(folder: Path) -> ModelProfile:
    if ctranslate2.ctranslate2_files_in(folder):
        return ctranslate2.read_ctranslate2_folder(folder)
    ctranslate2.refuse_whisper_without_vocabulary(folder)
    return read_folder(folder)
