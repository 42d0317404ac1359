"""The table of parts."""

from typing import get_type_hints

from edge_tuner.machine.parts.engines import Engines
from edge_tuner.machine.parts.exports import Exports
from edge_tuner.machine.parts.files import Files
from edge_tuner.machine.parts.hardware import Hardware
from edge_tuner.machine.parts.installs import Installs
from edge_tuner.machine.parts.logs import Logs
from edge_tuner.machine.parts.models import Models
from edge_tuner.machine.parts.offers import ModelOffers
from edge_tuner.machine.parts.quality import Quality
from edge_tuner.machine.parts.runs import Runs
from edge_tuner.machine.parts.searches import Searches
from edge_tuner.machine.parts.servers import Servers


class Parts:
    """The parts that every machine has. A new part needs only a line here, and is made with no arguments."""

    hardware: Hardware
    engines: Engines
    models: Models
    offers: ModelOffers
    files: Files
    installs: Installs
    exports: Exports
    servers: Servers
    logs: Logs
    runs: Runs
    searches: Searches
    quality: Quality


PARTS: dict[str, type] = get_type_hints(Parts)
