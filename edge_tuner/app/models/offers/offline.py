"""The offers that need no search: the catalogue, the models on the device, and those that the user names."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.machines.memory import asked_or_recalled
from edge_tuner.app.models.offers.merging import is_like, merged
from edge_tuner.app.project.sources import find_model
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import BadInputError, UnreachableError
from edge_tuner.schema.models.offer import OWN_FILES, DeviceOffers, ModelOffer, Offers
from edge_tuner.schema.project.project import AUTO, Project
from edge_tuner.storage.profiles import bundled_model_names


def offline_offers(machine: Machine, candidates: Sequence[str] = (), engine: str = AUTO) -> Offers:
    """Returns the offers of every task, each model once. Only a candidate may need the network."""
    named = named_offers(machine, candidates, engine)
    catalogue = LOCAL.offers.catalogue()
    try:
        there = asked_or_recalled(machine, "offers", DeviceOffers, lambda: _read_device(machine, catalogue))
    except UnreachableError:
        note = f"{machine.label} cannot be reached, so the models on it are not listed."
        return Offers(tuple(merged(catalogue, named.offers)), named.skipped, note)
    # Only the user chooses among this computer's files, so what the device lacks must be from the Hub.
    begun = (part.offer for part in there.partial_downloads if part.offer and not part.offer.model.folder)
    offers = merged(catalogue, (offer for offer in there.offers if offer.on_device), named.offers, begun)
    arrived = {download.location: download.arrived_bytes for download in there.partial_downloads}
    offers = [
        offer if offer.on_device else replace(offer, arrived_bytes=arrived.get(offer.model.location, 0))
        for offer in offers
    ]
    return Offers(tuple(_without_needless_downloads(offers)), (*named.skipped, *there.skipped))


def named_offers(machine: Machine, candidates: Sequence[str], engine: str = AUTO) -> Offers:
    """Takes whatever `--model` takes, and also a folder of models, whose unusable files are skipped."""
    found = [_offers_named(machine, candidate, engine) for candidate in candidates]
    offers = merged(replace(offer, is_named=True) for listed in found for offer in listed.offers)
    return Offers(tuple(offers), tuple(skipped for listed in found for skipped in listed.skipped))


def family_offers(machine: Machine, reference: str, engine: str = AUTO) -> list[ModelOffer]:
    """Returns a model and its variants, largest first: those beside it, on the device or in the catalogue."""
    offers = list(offline_offers(machine, [reference], engine).offers)
    named = [offer for offer in offers if offer.is_named]
    for folder in {offer.model.folder for offer in named if offer.model.file and offer.place == OWN_FILES}:
        with suppress(UnreachableError):
            offers = merged(offers, _offers_in_folder(machine, folder).offers)
    families = {offer.family for offer in named}
    variants = _without_needless_downloads([offer for offer in offers if offer.family in families])
    return sorted(variants, key=lambda offer: -offer.size_bytes)


def _read_device(machine: Machine, catalogue: list[ModelOffer]) -> DeviceOffers:
    """A bundled model may be there in a form that no folder shows, such as a conversion of its original."""
    there = machine.offers.on_device()
    bundled = {
        offer.reference: offer.model for offer in catalogue if offer.reference in bundled_model_names()
    }
    broken = {skipped.reference for skipped in there.skipped}
    found = [
        offer
        for offer in machine.offers.of_models(bundled)
        if offer.on_device and offer.model.location not in broken
    ]
    return replace(there, offers=(*there.offers, *found))


def _without_needless_downloads(offers: list[ModelOffer]) -> list[ModelOffer]:
    """Leaves out what the device already has from another publisher, or in another program's folder."""
    on_device = [offer for offer in offers if offer.on_device]

    def is_needless(offer: ModelOffer) -> bool:
        is_wanted = offer.on_device or offer.is_named or offer.arrived_bytes
        return not is_wanted and any(is_like(offer, other) for other in on_device)

    return [offer for offer in offers if not is_needless(offer)]


def _offers_named(machine: Machine, candidate: str, engine: str) -> Offers:
    reference = _with_whole_path(candidate)
    try:
        found = find_model(Project(model=reference, engine=engine), machine)
    except BadInputError:
        inside = _offers_in_folder(machine, reference)
        if inside.offers:
            return inside
        if len(inside.skipped) > 1:
            reasons = "".join(f"\n  {file.reason}" for file in inside.skipped)
            raise BadInputError(f"{reference} holds no model that can be used:{reasons}") from None
        raise
    # A folder with one whole model stands for that model, but may also hold parts of others.
    is_folder_of_files = found.model.file and found.model.folder == reference
    if not found.unsent:
        with suppress(UnreachableError):
            (offer,) = machine.offers.of_models({reference: found.model})
            skipped = machine.offers.in_folder(reference).skipped if is_folder_of_files else ()
            return Offers((replace(offer, reference=reference),), skipped)
    (offer,) = LOCAL.offers.of_models({reference: found.model})
    skipped = LOCAL.offers.in_folder(reference).skipped if is_folder_of_files else ()
    return Offers((replace(offer, place=""),), skipped)


def _offers_in_folder(machine: Machine, folder: str) -> Offers:
    """As for one model, the machine's own folder comes before this computer's."""
    if not (folder.startswith("~") or os.path.isabs(folder) or "/" in folder):  # noqa: PTH117
        return Offers()
    there = machine.offers.in_folder(folder)
    offers = tuple(offer for offer in there.offers if offer.on_device)
    if offers or machine.is_local or not Path(folder).is_absolute():
        return Offers(offers, there.skipped)
    here = LOCAL.offers.in_folder(folder)
    unsent = (_offers_named(machine, inside.reference, AUTO) for inside in here.offers)
    return Offers(tuple(offer for listed in unsent for offer in listed.offers), here.skipped)


def _with_whole_path(candidate: str) -> str:
    """A folder in the current one does not hide a bundled model of its name."""
    is_path_here = candidate not in bundled_model_names() and os.path.exists(candidate)  # noqa: PTH110
    return os.path.abspath(candidate) if is_path_here else candidate  # noqa: PTH100 (it drops "..")
