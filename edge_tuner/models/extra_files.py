"""Finds and reads the files that an engine's extra flags name."""

import os
from contextlib import suppress
from pathlib import Path

from edge_tuner.models.checkpoint import CONFIG
from edge_tuner.models.folder import read_folder
from edge_tuner.models.gguf.extra_file import read_extra_file
from edge_tuner.models.hub.cache import local_path, snapshot_of
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.extra_file import ExtraFile, FoundFile
from edge_tuner.schema.plan.model import ModelProfile


def find_gguf(name: str, folder: Path, model: ModelProfile) -> FoundFile | None:
    """A relative name is sought in the folder, and then beside the model."""
    # `os.path` is used since pathlib raises for an unknown user, and where it may not look.
    typed = os.path.expanduser(name)  # noqa: PTH111
    weights = local_path(model) if model.location else None
    places = [folder / typed, *([weights.parent / typed] if weights else [])]
    path = next(filter(os.path.isfile, places), None)
    return FoundFile(str(path.absolute()), read_extra_file(path)) if path else None


def read_checkpoint(name: str) -> ExtraFile:
    """Reads a folder, a model in the Hub's cache or a bundled one. The Hub itself is not asked."""
    folder = Path(name) if Path(name).is_absolute() else snapshot_of(name)
    if folder is None:
        with suppress(BadInputError):
            return ExtraFile(model=resolve_model(name, use_hub=False))
    elif os.path.exists(folder / CONFIG):  # noqa: PTH110
        return _read_folder(folder)
    return ExtraFile(problem=f"{name} is neither a model folder's whole path nor a downloaded model.")


def _read_folder(folder: Path) -> ExtraFile:
    try:
        model = read_folder(folder)
    except BadInputError as error:
        return ExtraFile(problem=str(error))
    return ExtraFile(model=model) if model.file_bytes else ExtraFile(problem="It has no safetensors weights.")
