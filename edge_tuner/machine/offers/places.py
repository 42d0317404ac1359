"""Says where this machine has a model."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.sending.records import sent_folder
from edge_tuner.models.formats import files_of
from edge_tuner.models.hub.cache import cache_folder, local_path, needs_only_converting, path_in_cache
from edge_tuner.models.offers.lm_studio import lm_studio_folders
from edge_tuner.models.speech.voice import VOICE_SUFFIX
from edge_tuner.models.starters import installed_starter
from edge_tuner.schema.models.offer import (
    CONVERTED,
    HUB_CACHE,
    LM_STUDIO,
    OWN_FILES,
    SENT,
    STARTERS,
    ModelOffer,
)
from edge_tuner.schema.plan.model import ModelProfile

_BLOB_NAME = re.compile(r"(?:sha256-)?([0-9a-f]{64})")


class Places:
    """It reads LM Studio's settings once, for a whole list of offers."""

    def __init__(self) -> None:
        self.lm_studio = lm_studio_folders()
        self._folders = {
            cache_folder(): HUB_CACHE,
            sent_folder(): SENT,
            **dict.fromkeys(self.lm_studio, LM_STUDIO),
        }

    def placed(self, offer: ModelOffer) -> ModelOffer:
        """Returns the offer with its place, and with its hash where a store names the file by that."""
        model = offer.model
        path = Path(model.location) if model.folder else path_in_cache(model)
        if path is None:
            return replace(offer, place=_place_outside_cache(model))
        holders = (place for folder, place in self._folders.items() if path.is_relative_to(folder))
        place = KINDS[model.store].label if model.store else next(holders, OWN_FILES)
        is_in_a_store = place == HUB_CACHE or model.store
        return replace(
            offer, place=place, arrived_bytes=0, sha256=_hash_in_name(path) if is_in_a_store else ""
        )


def _place_outside_cache(model: ModelProfile) -> str:
    if installed_starter(model.hub_id, model.file):
        return STARTERS
    return CONVERTED if local_path(model) or needs_only_converting(model) else ""


def _hash_in_name(path: Path) -> str:
    if path.suffix != VOICE_SUFFIX and len(files_of(path.name)) > 1:
        return ""
    # Only the first link is followed: a blob may itself link to a file that is named by another hash.
    name = path.readlink().name if os.path.islink(path) else path.name  # noqa: PTH114 (pathlib may raise)
    blob = _BLOB_NAME.fullmatch(name)
    return blob[1] if blob else ""
