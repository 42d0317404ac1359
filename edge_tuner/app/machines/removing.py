"""Takes Edge Tuner off a device."""

import shlex
from collections.abc import Callable
from pathlib import PurePosixPath

from edge_tuner.app.machines.askers import current_askers
from edge_tuner.app.machines.pool import disconnect
from edge_tuner.app.models.quality.lookup import has_quality_copy
from edge_tuner.app.runs.mirror import mirrored_names
from edge_tuner.app.tuning.mirror import has_copy
from edge_tuner.machine.provisioning.removing import RemovalOffer, offer_removal, remove, stop_residents
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.login import log_in
from edge_tuner.storage.quality import quality_folder


def remove_from_device(device: str, confirm: Callable[[RemovalOffer], bool]) -> RemovalOffer | None:
    """Returns what was removed, or None if the user declined. With nothing to remove, nothing is asked.

    It blocks, and logs in once. The user has chosen the device for this, which is their consent.
    """
    address = Address.parse(device)
    runs = mirrored_names(str(address))

    def read(path: PurePosixPath) -> str:
        return shell.run(f"cat {shlex.quote(str(path))} 2>/dev/null").output

    def is_mirrored(result: PurePosixPath) -> bool:
        if result.parent.name == quality_folder().name:
            return has_quality_copy(result, read(result))
        return result.name in runs if result.parent.name == "runs" else has_copy(str(address), result, read)

    with log_in(address, current_askers().on_prompt) as shell:
        offer = offer_removal(shell, is_mirrored)
        if offer.going:
            if not confirm(offer):
                return None
            stop_residents(shell, offer)  # A job that forbids the removal leaves the link as it is.
            disconnect(str(address))
            remove(shell, offer)
    return offer
