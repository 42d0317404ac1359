"""The quantized forms of a Hub model: its own GGUF files, and its maker's sibling repositories."""

import re
from contextlib import suppress

from edge_tuner.models.gguf.profile import models_among
from edge_tuner.models.gguf.quantization import quantization_in
from edge_tuner.models.hub.cache import cached_models
from edge_tuner.models.hub.repository import HUB_REFERENCE, HubCheckpoint, hub_errors
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.storage.catalogue.files import catalogue_models
from edge_tuner.storage.catalogue.words import exact_model_name, refuse_unclear_words

# Only the maker's own: a search would offer strangers' uploads under the same name.
_SIBLINGS = ("", "-GGUF", "-AWQ", "-GPTQ-Int4", "-FP8")
_SUFFIX = re.compile("(" + "|".join(_SIBLINGS[1:]) + ")$", re.IGNORECASE)


def hub_id_of(reference: str) -> str:
    reference = exact_model_name(reference)
    refuse_unclear_words(reference)
    hub_id = (
        named[1]
        if (named := HUB_REFERENCE.fullmatch(reference))
        else resolve_model(reference, use_hub=False).hub_id
    )
    if not hub_id:
        raise BadInputError(f"{reference} is not from Hugging Face, so it has no variants to list.")
    return hub_id


def variants_of(hub_id: str) -> list[Variant]:
    """Smallest first. Without a network, those that are in the cache or the catalogue."""
    base, found = _SUFFIX.sub("", hub_id), []
    try:
        for suffix in _SIBLINGS:
            with suppress(BadInputError), hub_errors(base + suffix):
                found += _in_repository(base + suffix, suffix[1:] or "Original")
    except EdgeTunerError:
        found = _known_offline({base + suffix for suffix in _SIBLINGS})
        if not found:
            raise
    if not found:
        raise BadInputError(
            f"Hugging Face has no files of {hub_id} that you can read. Check its spelling and your access."
        )
    return sorted(found, key=lambda variant: variant.size_bytes)


def _known_offline(hub_ids: set[str]) -> list[Variant]:
    catalogued = {
        f"{model.hub_id}:{file.name}": file.size_bytes for model in catalogue_models() for file in model.files
    }
    return [
        Variant(name, name.partition("/")[2], size)
        for name, size in (catalogued | cached_models()).items()
        if name.partition(":")[0] in hub_ids
    ]


def _in_repository(hub_id: str, label: str) -> list[Variant]:
    files = HubCheckpoint(hub_id).files
    found = [
        Variant(f"{hub_id}:{name}", f"GGUF {quantization_in(name) or name}", size)
        for name, size in models_among(files).items()
    ]
    if size := sum(size for name, size in files.items() if name.endswith(".safetensors")):
        found.append(Variant(hub_id, label, size))
    return found
