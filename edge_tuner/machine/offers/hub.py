"""Hugging Face as this machine reaches it."""

from collections.abc import Callable

from edge_tuner.models.checkpoint import CONFIG
from edge_tuner.models.hub.search.client import HubClient
from edge_tuner.models.hub.search.search import OnOffers, search
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.models.hub_search import HubQuery, HubResult
from edge_tuner.schema.plan.model import ModelProfile


def search_from_here(query: HubQuery, on_offers: OnOffers, cancelled: Callable[[], bool]) -> HubResult:
    """The app calls this itself, since offers cannot arrive one by one through a part."""
    return search(query, on_offers, cancelled)


def why_hub_withholds(model: ModelProfile) -> str:
    """Asks for one byte of the model. Returns why it was not given, or nothing."""
    name = model.file or f"{model.subfolder}/{CONFIG}".lstrip("/")
    try:
        HubClient(cancelled=lambda: False).read_range(model.hub_id, name, 0, 1)
    except EdgeTunerError as error:
        return str(error)
    return ""
