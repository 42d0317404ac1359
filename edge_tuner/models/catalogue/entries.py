"""Lists everything that can be planned without a network."""

from functools import cache

from edge_tuner.schema.plan.catalogue_entry import CatalogueEntry
from edge_tuner.storage.profiles import bundled_models


@cache
def catalogue_entries() -> tuple[CatalogueEntry, ...]:
    return tuple(
        CatalogueEntry(
            reference=name,
            title=profile.name,
            original_id=profile.original_id or profile.hub_id,
            profile=profile,
            is_usual=True,
            is_derived=False,
        )
        for name, profile in bundled_models().items()
    )
