"""What a target provides."""

from collections.abc import Callable, Collection
from enum import Enum
from typing import NamedTuple

from edge_tuner.deploy.description.shipment import Shipment, Step
from edge_tuner.deploy.folder import Files


class Reach(Enum):
    """What an export is for. The values are the headings of the window's menu."""

    ONE_DEVICE = "For one device"
    MANY_DEVICES = "For many devices"
    PART = "For a set-up of your own"


class Written(NamedTuple):
    """A target's export, before it is on the disk."""

    files: Files  # every file, those of the deployment folder included
    steps: tuple[Step, ...]  # what the user does next, in order


class Target(NamedTuple):
    """One tool that a set-up can be shipped with. Its export is always a folder, for all services."""

    label: str  # for the window's menu
    purpose: str  # one sentence on when to choose it
    write: Callable[[Shipment], Written]  # raises BadInputError for a set-up that the tool cannot run
    options: Collection[str] = ()  # the fields of `ExportOptions` that it takes
    provided_folder: str = ""  # where it puts the user's own files on a device, if not in the usual place
    reach: Reach = Reach.MANY_DEVICES
    gist: str = ""  # a few words beside its label in the menu
