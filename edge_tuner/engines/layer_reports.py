"""Asks an installed engine about the layers of a model that no rule here knows. Answers are kept."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.engines.queries import program_runner
from edge_tuner.kinds.installation import Installation
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.layers import LayerGroup
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder


def reported_layers(
    installation: Installation, model_path: Path, *, may_ask: bool = True
) -> tuple[LayerGroup, ...]:
    """Returns what the engine says of this file, or nothing. The first time takes a few seconds."""
    program = _layer_program(installation)
    if not program:
        return ()
    try:
        kept_path = _kept_path(Path(program), model_path)
    except OSError:
        return ()
    with suppress(OSError, ValueError, msgspec.DecodeError):  # it is only a cache
        return msgspec.json.decode(kept_path.read_bytes(), type=tuple[LayerGroup, ...])
    if not may_ask:
        return ()
    kind = installation.kind
    layers = kind.ask_for_layers(program_runner(program, kind.inspection_environment), model_path.absolute())
    if layers:  # a failure is not kept, since a lack of memory may have caused it
        with suppress(EdgeTunerError):
            write_files({kept_path: msgspec.json.encode(layers).decode()})
    return layers


def _layer_program(installation: Installation) -> str | None:
    """It must be of the same build as the engine, so it is looked for only beside the engine's real file."""
    if installation.image or not (installation.program and installation.kind.layer_program):
        return None
    return shutil.which(installation.kind.layer_program, path=Path(installation.program).resolve().parent)


def _kept_path(*files: Path) -> Path:
    """The name changes when the program or the model is replaced."""
    identities = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return data_folder() / "layers" / f"{hashlib.sha256(ascii(identities).encode()).hexdigest()[:32]}.json"
