"""What every target is given: a whole set-up, freed of the machine that it was planned on."""

from msgspec import Struct

from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.run.running import Running

DEPLOYMENT_FOLDER = "deployment"  # in every target's export, for `edge-tuner verify`


class ExportOptions(Struct, frozen=True, kw_only=True):
    """What the user chooses for one export. None of it is kept in the project."""

    gateway_image: str = ""  # empty for the name that the Containerfile's instructions give it
    lan: bool = False  # serve the OpenAI routes to other machines, which takes a key
    lan_wyoming: bool = False  # open the Wyoming ports to other machines. They have no key


class Step(Struct, frozen=True):
    """One thing for the user to do or to know after an export. It is shown, and never written into a file."""

    text: str  # whole sentences
    command: str = ""  # for a shell, in the export's folder unless the text says otherwise


class ShippedService(Struct, frozen=True, kw_only=True):
    plan: Plan  # its paths are those of the device
    running: Running
    engine_version: str  # that the plan was made for. It is empty if no engine was asked
    revision: str  # the commit of a model from the Hub. It is empty if none could be learned
    routing: Routing


class ProvidedFile(Struct, frozen=True, kw_only=True):
    """A file or a folder that no device can download, so that the user has to put it there."""

    name: str  # within `Shipment.provided_folder`
    origin: str  # where it is now. It may be told to the user, and never written into an export


class Shipment(Struct, frozen=True, kw_only=True):
    """A set-up that is ready to leave. `app/deploying/shipments.py` makes it, and a target writes it."""

    name: str  # lower-case letters, digits and dashes
    services: dict[str, ShippedService]  # the only service of a one-model project has an empty name
    options: ExportOptions
    deployment: dict[str, str | bytes]  # the files of its deployment folder, by their paths within that
    provided_folder: str  # where the plans expect the provided files on the device
    provided: tuple[ProvidedFile, ...] = ()
