"""Readies a version in a folder of its own, while another may be serving. Every step can be repeated."""

import os
import shutil
import zipfile
from pathlib import Path

from edge_tuner.deploy.folder import Deployed, DeploymentFolder, naming_service, read_deployment
from edge_tuner.deploy.unit import FLEET_UNIT, fleet_unit
from edge_tuner.installers.store import read_receipt
from edge_tuner.machine.deployments.fleet.engines import engine_folder, ensure_engine, use_data_folder
from edge_tuner.machine.deployments.fleet.versions import Order, note_uses
from edge_tuner.machine.deployments.orders import MODEL_COPY, require_cores
from edge_tuner.machine.deployments.preparing import Tell, check_engine, fetch_model, started_services
from edge_tuner.models.copies import whole_copy
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.settings import Settings


def stage(order: Order, tell: Tell) -> None:
    """Leaves the version ready to start, with its unit in its folder.

    Free memory is not judged here, since the old version still holds its share. The start judges it.
    """
    root = Path(order.root)
    whole = _unpack(order)
    started = started_services(whole)
    sent = (order.sent(digest) for digest in (order.deployment, *(file.digest for file in order.files)))
    engines = (engine_folder(root, deployed.kind) for deployed in started.values())
    note_uses(order, [root / order.app, root / order.engines_mark, *sent, *engines])

    scratch = order.folder / "scratch"
    hub_cache = order.folder / "hub"
    # An engine in root's own home would be found, but the user that serves could not start it.
    os.environ.update(HOME=str(scratch), HF_HUB_CACHE=str(hub_cache))
    if any(file.place.startswith(f"{hub_cache.name}/") for file in order.files):
        os.environ["HF_HUB_OFFLINE"] = "1"
    variables = _ready_engines(order, started, tell)
    use_data_folder(scratch)
    for service, deployed in started.items():
        with naming_service(service):
            if not deployed.plan.model.folder:  # One with a folder is among the files that were sent.
                _borrow_model(deployed, root)
                fetch_model(deployed, tell)
    for folder in (scratch, hub_cache):
        shutil.rmtree(folder, ignore_errors=True)
    _write_unit(order, whole, variables)
    os.sync()  # A board is often switched off at the wall.


def _unpack(order: Order) -> DeploymentFolder:
    with zipfile.ZipFile(order.sent(order.deployment)) as archive:
        archive.extractall(order.folder / "deployment")
    for file in order.files:
        path = order.folder / file.place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.hardlink_to(order.sent(file.digest))
    return read_deployment(order.folder / "deployment")


def _ready_engines(order: Order, started: dict[str, Deployed], tell: Tell) -> dict[str, str]:
    """Returns the variables that name the engines' programs."""
    variables: dict[str, str] = {}
    are_all_ours = True
    for service, deployed in started.items():
        with naming_service(service):
            require_cores(deployed)
            use_data_folder(engine_folder(Path(order.root), deployed.kind))
            ensure_engine(deployed, tell)
            variables |= check_engine(deployed, Settings(), tell)
        if not (deployed.deployment.image or read_receipt(deployed.kind.name)):
            are_all_ours = False
    if are_all_ours:
        write_files({Path(order.root, order.engines_mark): ""})
    return variables


def _borrow_model(deployed: Deployed, root: Path) -> None:
    """Links the files of another version that has the same revision of the model, which spares a download."""
    model = deployed.plan.model
    revision = deployed.deployment.model.revision
    own = deployed.folder / MODEL_COPY
    if not revision or whole_copy(model, revision, own):
        return
    for other in root.glob(f"versions/*/deployment/**/{MODEL_COPY}"):
        if whole_copy(model, revision, other):
            shutil.rmtree(own, ignore_errors=True)
            shutil.copytree(other, own, copy_function=os.link)
            return


def _write_unit(order: Order, whole: DeploymentFolder, variables: dict[str, str]) -> None:
    """The data folder is the only part of a version that the user who serves may write to."""
    data_folder = order.folder / "data"
    data_folder.mkdir(exist_ok=True)
    shutil.chown(data_folder, order.user)
    provided = order.folder / "provided"
    program = Path(order.root, order.app, "current/bin/edge-tuner")
    unit = fleet_unit(
        whole.name,
        [str(program), "serve", str(whole.folder), "--allow", *order.serve_options],
        order.user,
        {"EDGE_TUNER_HOME": str(data_folder), **variables},
        version=order.version,
        endpoint=order.endpoint,
        link=(str(provided), str(Path(order.root, provided.name))) if provided.exists() else None,
        gpu=whole.uses_gpu,
        docker=whole.uses_docker,
    )
    write_files({order.folder / FLEET_UNIT: unit})
