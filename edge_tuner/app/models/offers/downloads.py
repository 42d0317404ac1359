"""Gets a model onto a device, and deletes it from there again."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.models.offers.merging import merged
from edge_tuner.app.models.offers.offline import named_offers, offline_offers
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.parcels import hub_parcel, model_parcel
from edge_tuner.machine.sending.sender import send
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError, UnreachableError
from edge_tuner.schema.models.offer import CONVERTED, HUB_CACHE, OWN_FILES, SENT, STARTERS, ModelOffer

_WHY_KEPT = {
    OWN_FILES: "It is one of your own files, and Edge Tuner deletes only what is in the Hugging Face cache.",
    SENT: "It was sent from this computer. Delete the copy with: edge-tuner models --delete-sent PATH",
    STARTERS: "It was installed with an engine, and is removed with: edge-tuner setup --remove",
    CONVERTED: "It is converted from {original}, and is deleted with that model.",
}
_WHY_KEPT_BY_ANOTHER = "It belongs to {place}, which keeps its own record of it. Delete it there."


def why_not_download(offer: ModelOffer) -> str:
    """Returns a sentence, or nothing where `download_offer` has something to do."""
    if offer.on_device:
        return "It is on the device already."
    return "" if offer.model.location else "Its profile does not say where its files are."


def why_not_delete(offer: ModelOffer) -> str:
    """Returns a sentence, or nothing where `delete_offer` has something to do."""
    if not offer.on_device:
        return "" if offer.arrived_bytes else "None of it is on the device."
    if offer.place == HUB_CACHE:
        return ""
    reason = _WHY_KEPT.get(offer.place, _WHY_KEPT_BY_ANOTHER)
    return reason.format(place=offer.place, original=offer.model.original_id)


def download_offer(
    machine: Machine, offer: ModelOffer, *, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> ModelOffer:
    """Blocks until the model is on the machine, and returns its offer as it then is.

    Whatever stops it, the next call goes on from there. A far machine is sent what it cannot get by itself.
    """
    if reason := why_not_download(offer):
        raise BadInputError(f"{offer.label} is not downloaded. {reason}")
    if offer.model.folder:
        parcel = model_parcel(Path(offer.reference).expanduser())
        send(machine, parcel, on_progress=on_progress, cancelled=cancelled)
    elif problem := _why_device_cannot_download(machine, offer, on_progress):
        _send_from_hub(machine, offer, problem, on_progress, cancelled)
    else:
        machine.offers.download(offer, on_progress=on_progress, cancelled=cancelled)
    arrived = (replace(named, is_named=False) for named in named_offers(machine, [offer.reference]).offers)
    return merged([offer], arrived)[0]


def download_named(
    machine: Machine, reference: str, *, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> ModelOffer:
    """Does the same for a name that the user typed. A model that is there already is left as it is."""
    offer, *others = named_offers(machine, [reference]).offers
    if others:
        raise BadInputError(f"{reference} holds several models. Name one, such as {offer.reference}")
    if offer.on_device:
        return offer
    return download_offer(machine, offer, on_progress=on_progress, cancelled=cancelled)


def delete_offer(machine: Machine, offer: ModelOffer) -> int:
    """Deletes a downloaded model, or as much of one as has arrived. Returns the bytes that this frees."""
    if reason := why_not_delete(offer):
        raise BadInputError(f"{offer.label} is not deleted. {reason}")
    model = offer.model
    return _delete(machine, model.location, model.subfolder, offer.sha256)


def delete_named(machine: Machine, reference: str) -> int:
    """Does the same for a name that the user typed, which may be that of a damaged download."""
    listed = offline_offers(machine)
    typed = reference.lower()
    offers = [offer for offer in listed.offers if typed in map(str.lower, _names_of(offer))]
    there = [offer for offer in offers if offer.on_device or offer.arrived_bytes]
    if len(there) > 1:
        raise BadInputError(f"{reference} could be any of: {', '.join(offer.reference for offer in there)}")
    if there:
        return delete_offer(machine, there[0])
    unusable = [download.location for download in machine.offers.on_device().partial_downloads]
    unusable += (skipped.reference for skipped in listed.skipped)
    for location in (reference, *(offer.model.location for offer in offers)):
        if location in unusable:
            return _delete(machine, location)
    first, *others = offers or named_offers(machine, [reference]).offers
    if others and not offers:
        raise BadInputError(f"{reference} holds several models. {_WHY_KEPT[OWN_FILES]}")
    same = (offer for offer in listed.offers if offer.model.location == first.model.location)
    return delete_offer(machine, next(same, first))


def _names_of(offer: ModelOffer) -> list[str]:
    model = offer.model
    by_quantization = [f"{model.hub_id}:{model.quantization}"] if model.hub_id and model.file else []
    return [offer.reference, model.location, *by_quantization]


def _why_device_cannot_download(machine: Machine, offer: ModelOffer, on_progress: OnProgress) -> str:
    """It is asked first, so that a full disk does not set off a download on this computer."""
    if machine.is_local:
        return ""
    on_progress(Progress(f"Asking whether {machine.label} can reach Hugging Face"))
    return machine.offers.why_hub_withholds(offer.model)


def _send_from_hub(
    machine: Machine, offer: ModelOffer, problem: str, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> None:
    try:
        # The offer may be the device's word, which must not choose among this computer's files.
        model = LOCAL.models.find(offer.reference).model
        if not model.hub_id:
            raise BadInputError(f"{offer.reference} is not on Hugging Face.")
        parcel = hub_parcel(model, on_progress=on_progress, cancelled=cancelled)
    except (CancelledError, UnreachableError):
        raise
    except EdgeTunerError as error:
        error_class = BadInputError if isinstance(error, BadInputError) else EdgeTunerError
        raise error_class(f"On {machine.label}: {problem}\nOn this computer: {error}") from None
    send(machine, parcel, on_progress=on_progress, cancelled=cancelled)


def _delete(machine: Machine, location: str, subfolder: str = "", sha256: str = "") -> int:
    """A Hub model that was sent lies in the cache too, and has a record that must go with it."""
    copies = [copy for copy in machine.files.sent() if copy.source == location and not copy.is_model]
    for copy in copies:
        machine.files.delete_sent(copy.source)
    return sum(copy.arrived_bytes for copy in copies) + machine.offers.delete(location, subfolder, sha256)
