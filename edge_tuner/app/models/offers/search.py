"""Searches Hugging Face for models."""

from collections.abc import Callable
from contextlib import suppress

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.offers.hub import search_from_here
from edge_tuner.schema.errors import UnreachableError
from edge_tuner.schema.models.hub_search import HubQuery, HubResult, Obstacle
from edge_tuner.schema.models.offer import ModelOffer


def search_hub(
    machine: Machine,
    query: HubQuery,
    *,
    on_offers: Callable[[list[ModelOffer]], object] = lambda _: None,
    cancelled: Callable[[], bool] = lambda: False,
) -> HubResult:
    """Returns one page of results, and gives each to `on_offers` as soon as it has been read.

    This computer asks, since a device often has no internet. Only where this computer has none does the
    device ask. The offers do not say what the device has: merge them with the offline ones for that.
    """
    result = search_from_here(query, on_offers, cancelled)
    if machine.is_local or not _had_no_network(result):
        return result
    with suppress(UnreachableError):
        from_device = machine.offers.search(query, cancelled=cancelled)
        if not _had_no_network(from_device):
            shown = {offer.reference for offer in result.offers}
            on_offers([offer for offer in from_device.offers if offer.reference not in shown])
            return from_device
    return result


def _had_no_network(result: HubResult) -> bool:
    return bool(result.trouble and result.trouble.obstacle is Obstacle.NO_NETWORK)
