"""The filter of a search box, for offers that are already listed."""

from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.storage.catalogue.words import has_words


def matches(offer: ModelOffer, text: str) -> bool:
    """Says whether an offer has all the words of a text such as "qwen3 8b q4"."""
    return has_words(text, offer.title, offer.reference, offer.quantization, offer.model.location)
