"""Changes the private folder: installs an offer, records the user's own model, and removes an engine."""

import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from edge_tuner.app.installing.installed import not_served_error, removable_receipts
from edge_tuner.app.installing.offers import InstallOffer, disk_shortage, starter_problem
from edge_tuner.app.project.sources import Host
from edge_tuner.engines.installing.client import install_source
from edge_tuner.engines.installing.table import STARTERS
from edge_tuner.installers import store
from edge_tuner.installers.docker import give_back_image, remove_image
from edge_tuner.installers.source import Source
from edge_tuner.installers.store import Receipt, model_slot, private_folder, read_receipt
from edge_tuner.kinds.kind import Kind
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import InstallOrder


def install(host: Host, offer: InstallOffer, on_progress: OnProgress, cancel: Event) -> str:
    """Installs what was offered, and returns why there is no starter model, or nothing if there is one.

    It raises if the engine cannot be installed. If only the model fails, the engine stays.
    """
    kind = offer.route.kind
    with store.changing():
        if shortage := disk_shortage(offer.engine, offer.model):
            raise EdgeTunerError(shortage)
        if offer.engine:
            _install_in_slot(kind.name, offer.route, host, offer.engine, on_progress, cancel)
        if offer.model:
            starter = STARTERS[kind.name]
            try:
                _install_in_slot(model_slot(kind.name), starter, host, offer.model, on_progress, cancel)
            except EdgeTunerError as error:
                if cancel.is_set():
                    return "The starter model's download was cancelled."
                return starter_problem(error)
    return offer.model_problem


def keep_own_model(kind: Kind, path: Path) -> None:
    """Records the user's own model in the starter model's place. Its files stay where they are."""
    model = resolve_model(str(path.absolute()))
    if not kind.serves(model):
        raise not_served_error(kind, model.name)
    receipt = Receipt(title=model.name, place=str(path.absolute()), installed_at=time.time())
    with store.changing():
        store.write_receipt(model_slot(kind.name), receipt)


def remove_installation(kind: Kind) -> list[Receipt]:
    """Removes the engine and its starter model, and returns the receipts of what was there."""
    with store.changing():
        receipts = removable_receipts(kind)
        if any(store.in_use(receipt.image or str(receipt.folder)) for receipt in receipts):
            raise EdgeTunerError(f"{kind.label} is running. Stop its engines first.")
        for receipt in receipts:
            if receipt.owns_image:
                remove_image(receipt.image)
            elif receipt.image:
                give_back_image(receipt.image)
        store.drop_receipt(kind.name)
        store.drop_receipt(model_slot(kind.name))
        if starter := STARTERS.get(kind.name):
            starter.discard_partial_downloads()
    return receipts


def _install_in_slot(
    slot: str, source: Source, host: Host, order: InstallOrder, on_progress: OnProgress, cancel: Event
) -> None:
    """Installs into a new folder. Whichever image of ours the slot does not name afterwards is removed."""
    our_images = set()
    earlier = read_receipt(slot)
    if earlier and earlier.owns_image:
        our_images.add(earlier.image)
    if order.image and not order.already_here:
        our_images.add(order.image)
    folder = store.new_folder(slot)
    try:
        path = install_source(source, host.device, order, folder, on_progress, cancel)
        receipt = Receipt(
            source=source.name,
            title=order.title,
            place=path.relative_to(private_folder()).as_posix(),
            image=order.image,
            owns_image=order.image in our_images,
            size_bytes=store.size_on_disk(folder),
            installed_at=time.time(),
        )
        store.write_receipt(slot, receipt)
    finally:
        if current := read_receipt(slot):
            our_images.discard(current.image)
        for image in our_images:
            with suppress(EdgeTunerError):
                remove_image(image)
