"""How a container gets its model: fetched once into a volume, or put on the device by the user."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from edge_tuner.deploy.description.containers import HUB_TOKEN, Container, Memory, Mount
from edge_tuner.kinds.images import UNPRIVILEGED
from edge_tuner.models.checkpoint import stage_folders
from edge_tuner.models.formats import files_of
from edge_tuner.models.speech.ctranslate2 import WEIGHTS
from edge_tuner.schema.plan.model import CTRANSLATE2, ModelProfile
from edge_tuner.schema.units import MIB
from edge_tuner.storage.places import bundled

PYTHON_IMAGE = "docker.io/library/python:3.13-slim-trixie"  # also the base of Edge Tuner's own
FETCH_FOLDER = "fetch"  # of the export
FETCH_SCRIPT = "fetch_model.py"

_MODELS = "/models"
_UNPINNED = "main"
_MEMORY = Memory(expected_bytes=64 * MIB, limit_bytes=None)

MODELS_MOUNT = Mount("models", _MODELS, kind="models")
_WRITABLE_MODELS = Mount("models", _MODELS, writable=True, kind="models")

# A new volume belongs to root. This hands it over, so that nothing which is downloaded is handled by root.
OPENING_VOLUME = Container(
    name="volume",
    role="prepare",
    image=PYTHON_IMAGE,
    program="chown",
    arguments=(f"{UNPRIVILEGED.uid}:{UNPRIVILEGED.gid}", _MODELS),
    mounts=(_WRITABLE_MODELS,),
    memory=_MEMORY,
    capabilities=("CHOWN",),
)


class ModelSource(NamedTuple):
    """Where an engine finds its model, and the containers that put it there."""

    path: str
    preparing: dict[str, Container]  # by a verb for each, in their order. They have no names yet


def fetch_script() -> str:
    return bundled(f"resources/{FETCH_SCRIPT}").read_text(encoding="utf-8")


def model_source(model: ModelProfile, revision: str, own_image: str, provided: Mount) -> ModelSource:
    """`own_image` is Edge Tuner's, which only a model that has to be converted needs."""
    preparing = {}
    if model.folder:
        path = model.location
        place = f"{_MODELS}/provided/{_plain(model.folder)}"
    else:
        place = f"{_MODELS}/{model.hub_id.replace('/', '--')}/{revision or _UNPINNED}"
        path = str(PurePosixPath(place, model.file or model.subfolder))
        preparing["fetch"] = _fetching(model, revision or _UNPINNED, place)
    if not model.is_converted:
        return ModelSource(path, preparing)
    converted = f"{place}-ct2"
    preparing["convert"] = Container(
        role="prepare",
        image=own_image,
        program="python3",
        arguments=("-m", "edge_tuner.models.speech.convert_folder", path, converted),
        mounts=(_WRITABLE_MODELS, *([provided] if model.folder else [])),
        memory=_MEMORY,
        user=UNPRIVILEGED,
    )
    return ModelSource(converted, preparing)


def _fetching(model: ModelProfile, revision: str, place: str) -> Container:
    if model.file:
        wanted = [f"--file={name}" for name in files_of(model.file)]
    else:
        folders = (PurePosixPath(model.subfolder, folder) for folder in stage_folders(model.model_type))
        wanted = [f"--folder={folder}" for folder in folders]
        if model.weights_format == CTRANSLATE2 and not model.is_converted:
            wanted.append(f"--weights={WEIGHTS}")
    script = Mount(FETCH_FOLDER, f"/{FETCH_FOLDER}", kind="export", files=(FETCH_SCRIPT,))
    where = (f"--repository={model.hub_id}", f"--revision={revision}", f"--into={place}")
    return Container(
        role="prepare",
        image=PYTHON_IMAGE,
        program="python3",
        arguments=(f"{script.target}/{FETCH_SCRIPT}", *where, *wanted, f"--token-file={HUB_TOKEN.path}"),
        mounts=(script, _WRITABLE_MODELS),
        secrets=(HUB_TOKEN,),
        memory=_MEMORY,
        user=UNPRIVILEGED,
    )


def _plain(path: str) -> str:
    return re.sub(r"[^\w.-]+", "-", path).strip("-")[-100:]
