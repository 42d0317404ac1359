"""Lists everything that can be planned without a network."""

from functools import cache

from edge_tuner.models.catalogue.profiles import file_profile
from edge_tuner.schema.models.catalogue_entry import CatalogueEntry
from edge_tuner.storage.catalogue.files import catalogue_models
from edge_tuner.storage.profiles import bundled_models

_GATED_PROFILES = ("gemma-3-1b", "llama-3.2-1b", "llama-3.2-3b")  # The catalogue has no gated repository.


@cache
def catalogue_entries() -> tuple[CatalogueEntry, ...]:
    """Returns every file of the catalogue, and then every bundled profile. It takes a moment at first."""
    return (*_catalogue_files(), *_bundled_profiles())


def _catalogue_files() -> list[CatalogueEntry]:
    return [
        CatalogueEntry(
            reference=model.reference(file),
            title=model.title,
            original_id=model.original_id,
            profile=file_profile(model, file),
            is_usual=file == model.usual_file,
            is_derived=model.is_derived,
            sha256=file.sha256,
        )
        for model in catalogue_models()
        for file in model.files
    ]


def _bundled_profiles() -> list[CatalogueEntry]:
    return [
        CatalogueEntry(
            reference=name,
            title=profile.name.removesuffix(f" {profile.quantization}"),
            original_id=profile.original_id or ("" if profile.file else profile.hub_id),
            profile=profile,
            is_usual=True,
            is_derived=bool(profile.tensors),  # The bundled GGUF profiles were made from their configs.
            gated=name in _GATED_PROFILES,
        )
        for name, profile in bundled_models().items()
    ]
