"""The bundled class table and models, and device profile files."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from edge_tuner.schema.class_table import ClassConstants
from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.model import ModelProfile
from edge_tuner.storage.document import read_document
from edge_tuner.storage.places import bundled
from edge_tuner.storage.projects import read_class_table


@cache
def class_table() -> Mapping[str, ClassConstants]:
    table = read_class_table(read_document(bundled("profiles/class_table.yaml")), "classes")
    return {name: ClassConstants(**constants) for name, constants in table.items()}  # type: ignore[arg-type]


@cache
def bundled_models() -> Mapping[str, ModelProfile]:
    """By the name that `--model` takes, smallest first."""
    paths = bundled("profiles/models").glob("*.yaml")
    models = {path.stem: read_document(path).convert(ModelProfile) for path in paths}
    return dict(sorted(models.items(), key=lambda item: item[1].file_bytes))


def read_device(path: Path) -> DeviceProfile:
    document = read_document(path)
    known = {key: value for key, value in document.data.items() if value is not None}
    device = document.convert(DeviceProfile, known)
    if not (device.arch or device.ram_total_bytes):
        raise BadInputError(f"{path}: not a device profile. Make one with: edge-tuner probe --json")
    return device
