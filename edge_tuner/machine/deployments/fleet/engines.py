"""Makes sure that a device has the engine of one service, by the routes that `edge-tuner setup` takes."""

import os
from pathlib import Path

from edge_tuner import __version__
from edge_tuner.deploy.folder import Deployed
from edge_tuner.engines.installing.table import ROUTES
from edge_tuner.engines.programs import find_installation, variable_in_force
from edge_tuner.hardware.probe import probe
from edge_tuner.installers.docker import has_image, keep_image, pull_image
from edge_tuner.kinds.jetson_route import JetsonRoute
from edge_tuner.kinds.kind import Kind
from edge_tuner.machine.deployments.preparing import Tell
from edge_tuner.machine.installing.catalogue import read_catalogue
from edge_tuner.machine.installing.changes import install
from edge_tuner.machine.installing.offers import make_offer
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.settings import Settings


def engine_folder(root: Path, kind: Kind) -> Path:
    """Each release has its own engines, so that a roll-back finds the old ones as they were."""
    return root / "engines" / f"{kind.name}-{__version__}"


def ensure_engine(deployed: Deployed, tell: Tell) -> None:
    """Pulls the image, or installs the program in the present data folder, unless the device has it."""
    kind = deployed.kind
    if image := deployed.deployment.image:
        _ensure_image(image, tell)
    elif not (variable_in_force(kind) or find_installation(kind, Settings(), any_image=False).program):
        try:
            _install_program(kind, tell)
        except EdgeTunerError as error:
            raise EdgeTunerError(
                f"{kind.label} is not on this device, and cannot be installed. {error}\n"
                f"Name its program as {kind.program_variable} in edge_tuner_environment, "
                "or give edge_tuner_engine_archive."
            ) from None


def use_data_folder(folder: Path) -> None:
    os.environ["EDGE_TUNER_HOME"] = str(folder)


def _ensure_image(image: str, tell: Tell) -> None:
    if not has_image(image):
        tell(f"Pulling {image}.")
        pull_image(image, lambda _layer: None)
    if "@" in image:
        keep_image(image)


def _install_program(kind: Kind, tell: Tell) -> None:
    device = probe()
    routes = [
        route.name
        for route in read_catalogue(device).routes
        if route.kind == kind.name and not route.obstacle and not isinstance(ROUTES[route.name], JetsonRoute)
    ]
    offer = make_offer(device, routes, lambda _progress: None, lambda: False, engine=True, model=False)
    tell(f"Installing {offer.route.label}.")
    install(device, offer, lambda _progress: None, lambda: False)
