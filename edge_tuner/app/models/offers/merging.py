"""Joins lists of offers, so that each model shows once."""

from collections.abc import Iterable

from msgspec.structs import replace

from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.storage.profiles import bundled_model_names

_SIZE_TOLERANCE = 0.03  # Publishers' files of one quantization differ a little.


def merged(*lists: Iterable[ModelOffer]) -> list[ModelOffer]:
    """Returns each model once, under the reference and the title that it has in the earliest list.

    The variants of one model all get the title of the first of them.
    """
    offers: list[ModelOffer] = []
    indexes: dict[str, int] = {}  # by reference and by location
    titles: dict[str, str] = {}  # by family
    for offer in (offer for listed in lists for offer in listed):
        index = indexes.get(offer.reference, indexes.get(_identity(offer), len(offers)))
        if index == len(offers):
            offers.append(replace(offer, title=titles.setdefault(offer.family, offer.title)))
        else:
            offers[index] = _joined(offers[index], offer)
        indexes.setdefault(offer.reference, index)
        indexes.setdefault(_identity(offer), index)
    return offers


def is_like(offer: ModelOffer, other: ModelOffer) -> bool:
    """Says whether two files are the same to a user: one model, at one quantization, of nearly one size."""
    if offer.sha256 and offer.sha256 == other.sha256:
        return True
    return (
        offer.family == other.family
        and offer.quantization == other.quantization
        and offer.model.weights_format == other.model.weights_format
        and abs(offer.size_bytes - other.size_bytes) <= _SIZE_TOLERANCE * other.size_bytes
    )


def _identity(offer: ModelOffer) -> str:
    """Two names in an engine's store may share their weights, and still have settings of their own."""
    model = offer.model
    return f"{model.store}:{model.name}" if model.store else model.location or offer.reference


def _joined(first: ModelOffer, later: ModelOffer) -> ModelOffer:
    """The file on the device is what a plan would read, unless the name is that of a bundled profile."""
    joined = replace(
        first,
        place=first.place or later.place,
        sha256=first.sha256 or later.sha256,
        gated=first.gated or later.gated,
        is_named=first.is_named or later.is_named,
    )
    if later.is_named and later.reference == first.reference:  # It was read just as a project would read it.
        return replace(joined, model=later.model, place=later.place, sha256=later.sha256 or first.sha256)
    if later.on_device and not first.on_device:
        joined = replace(joined, sha256=later.sha256, arrived_bytes=0)
        if first.reference not in bundled_model_names():
            joined = replace(joined, model=later.model, is_derived=False)
    return joined
