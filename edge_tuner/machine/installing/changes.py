"""Changes the private folder: installs an offer, records the user's own model, and removes an engine."""

import time
from collections.abc import Callable
from contextlib import suppress

from edge_tuner.engines.installing.client import install_source
from edge_tuner.engines.installing.receipts import read_receipts
from edge_tuner.engines.installing.table import ROUTES, STARTERS
from edge_tuner.installers import store
from edge_tuner.installers.docker import give_back_image, remove_image
from edge_tuner.installers.source import Source
from edge_tuner.installers.store import Receipt, model_slot, private_folder, read_receipt
from edge_tuner.kinds.kind import Kind
from edge_tuner.machine.installing.disk import disk_needs, disk_shortage
from edge_tuner.machine.installing.offers import starter_problem
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.schema.installs.offers import InstallOffer
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.installs.receipts import Installed
from edge_tuner.schema.plan.device import DeviceProfile

_TRY_AGAIN_AFTER_S = 0.2


def install(
    device: DeviceProfile, offer: InstallOffer, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> str:
    route = ROUTES[offer.route.name]
    kind = route.kind

    def wait_for_turn() -> None:
        if cancelled():
            raise CancelledError("It was cancelled.")
        on_progress(Progress("Waiting for another installation to end"))
        time.sleep(_TRY_AGAIN_AFTER_S)

    with store.changing(wait_for_turn):
        if shortage := disk_shortage(disk_needs(offer.engine, offer.model)):
            raise EdgeTunerError(shortage)
        if offer.engine:
            _install_in_slot(kind.name, route, device, offer.engine, on_progress, cancelled)
        if offer.model:
            starter = STARTERS[kind.name]
            try:
                _install_in_slot(model_slot(kind.name), starter, device, offer.model, on_progress, cancelled)
            except EdgeTunerError as error:
                if cancelled():
                    return "The starter model's download was cancelled."
                return starter_problem(error)
    return offer.model_problem


def keep_own_model(kind: Kind, title: str, path: str) -> None:
    receipt = Receipt(title=title, place=path, installed_at=time.time())
    with store.changing():
        store.write_receipt(model_slot(kind.name), receipt)


def remove_installation(kind: Kind) -> list[Installed]:
    with store.changing():
        removed = read_receipts().removable(kind.name)
        both = (read_receipt(kind.name), read_receipt(model_slot(kind.name)))
        receipts = [receipt for receipt in both if receipt and receipt.source]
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
    return removed


def _install_in_slot(
    slot: str,
    source: Source,
    device: DeviceProfile,
    order: InstallOrder,
    on_progress: OnProgress,
    cancelled: Callable[[], bool],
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
        path = install_source(source, device, order, folder, on_progress, cancelled)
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
