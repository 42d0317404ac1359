"""Writes the playbook, its role, and the data that tells the role what this export needs.

No text of the user's goes into a YAML file, so Ansible never reads one as a template.
"""

import functools
import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from edge_tuner import __version__
from edge_tuner.deploy.description.shipment import DEPLOYMENT_FOLDER, Shipment, ShippedService, Step
from edge_tuner.deploy.folder import Files
from edge_tuner.deploy.private_copy import on_device
from edge_tuner.deploy.private_copy.app import app_archive
from edge_tuner.deploy.private_copy.wheels import DevicePython, download_arguments, wheels_for
from edge_tuner.deploy.targets.target import Target, Written
from edge_tuner.models.formats import files_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.fingerprint import fingerprint
from edge_tuner.storage.places import bundled

_PROVIDED_FOLDER = "/opt/edge-tuner-fleet/provided"  # a link to the files of the version that is running
_ROLE_FILES = "roles/edge_tuner/files"
_PYTHON_MINORS = range(10, 15)
_MACHINES = ("aarch64", "x86_64")
_OLDEST_GLIBC = "2.28"


def _write(shipment: Shipment) -> Written:
    for service in shipment.services.values():
        if service.plan.device.host_os not in ("linux", "wsl2"):
            raise BadInputError(
                f"The playbook needs Linux with systemd, and this plan is for {service.plan.device.title}. "
                "Plan for the devices that will serve."
            )
    playbook = bundled("resources/ansible")
    files: Files = {
        path.relative_to(playbook).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(playbook.rglob("*.yaml"))
    }
    files |= {f"{DEPLOYMENT_FOLDER}/{name}": content for name, content in shipment.deployment.items()}
    files |= {
        ".gitignore": "/downloads/\n/provided/\n",
        f"{_ROLE_FILES}/export.json": json.dumps(_manifest(shipment), indent=1) + "\n",
        f"{_ROLE_FILES}/edge-tuner.zip": app_archive(),
        f"{_ROLE_FILES}/install.py": on_device.source("install"),
        f"{_ROLE_FILES}/on_control.py": Path(__file__).with_name("on_control.py").read_text(encoding="utf-8"),
    }
    return Written(files, tuple(_steps(shipment)))


def _manifest(shipment: Shipment) -> dict[str, object]:
    """Returns what `on_control.py` needs to know of the export."""
    started = [service for service in shipment.services.values() if service.running is Running.STARTED]
    return {
        "release": __version__,
        "build": fingerprint(),
        "deployment": sorted(shipment.deployment),
        "provided": [file.name for file in shipment.provided],
        "hub_models": [_hub_model(service) for service in started if not service.plan.model.folder],
        "kinds": sorted({service.plan.kind for service in started if not service.plan.image}),
        "libraries": {
            f"3.{minor}-{machine}": _libraries(minor, machine)
            for minor in _PYTHON_MINORS
            for machine in _MACHINES
        },
    }


def _hub_model(service: ShippedService) -> dict[str, object]:
    model = service.plan.model
    return {
        "hub_id": model.hub_id,
        "revision": service.revision,
        "subfolder": model.subfolder,
        "files": files_of(model.file) if model.file else [],
        "original_id": model.original_id,
    }


@functools.cache
def _libraries(minor: int, machine: str) -> dict[str, object]:
    python = DevicePython(
        path="",
        version=(3, minor, 0),
        is_ordinary=True,
        platform="linux",
        machine=machine,
        system_version=_OLDEST_GLIBC,
    )
    return {
        "pip_arguments": download_arguments(python),
        "wheels": {wheel.file_name: wheel.hashed_requirement for wheel in wheels_for(python)},
    }


def _steps(shipment: Shipment) -> Iterator[Step]:
    for file in shipment.provided:
        folder = f"provided/{file.name}".rpartition("/")[0]
        copying = (["mkdir", "-p", folder], ["cp", "-RL", file.origin, f"{folder}/"])
        yield Step(
            f"No device can download {file.name}. Put it in provided/, or set edge_tuner_provided.",
            " && ".join(map(shlex.join, copying)),
        )
    yield Step("Name your devices in an inventory.", "cp inventory.example.yaml inventory.yaml")
    yield Step(
        "Roll it out. Each device keeps the new version only if it passes edge-tuner verify.",
        "ansible-playbook -i inventory.yaml playbook.yaml",
    )


ANSIBLE = Target(
    label="An Ansible playbook",
    purpose="For many devices that you reach over SSH. It verifies each one, and rolls back one that misses.",
    write=_write,
    gist="over SSH, with a way back",
    provided_folder=_PROVIDED_FOLDER,
)
