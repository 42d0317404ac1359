"""Reads the models that the user's own Ollama has stored. Nothing here writes, or asks its server.

A manifest lists a model's layers. Each layer is a blob, a file that is named by its hash.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from edge_tuner.kinds.ollama.modelfile import instruction, parameter
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.tunables import Scalar
from edge_tuner.schema.run.workload import Message
from edge_tuner.schema.units import MIB

_LAYER_TYPE = "application/vnd.ollama.image."
_USUAL_HOST = "registry.ollama.ai"
_USUAL_NAMESPACE = "library"
_USUAL_TAG = "latest"
_SERVICE_STORE = Path("/usr/share/ollama/.ollama/models")  # of the service that its Linux installer makes
_LARGEST_TEXT_BYTES = MIB
# A plan decides these, whatever the model was stored with.
_PLANNED_PARAMETERS = ("num_ctx", "num_batch", "num_thread", "num_gpu", "main_gpu", "use_mmap")


class _Layer(msgspec.Struct, rename="camel"):
    media_type: str
    digest: Annotated[str, msgspec.Meta(pattern=r"^sha256:[0-9a-f]{64}$")]
    size: int = 0


class _Manifest(msgspec.Struct):
    config: _Layer
    layers: list[_Layer]


class _Config(msgspec.Struct):
    """Names the code in Ollama that takes the place of a template, for models that have such code."""

    renderer: str = ""
    parser: str = ""


class StoreEntry(NamedTuple):
    name: str  # as `ollama list` shows it
    store: Path
    manifest: _Manifest
    weights: _Layer

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(str(self.path_of(layer)) for layer in (self.manifest.config, *self.manifest.layers))

    def path_of(self, layer: _Layer) -> Path:
        return self.store / "blobs" / layer.digest.replace(":", "-")

    def text_of(self, layer: _Layer) -> str:
        path = self.path_of(layer)
        if path.stat().st_size > _LARGEST_TEXT_BYTES:
            raise ValueError(f"{path.name} is too large")
        return path.read_text(encoding="utf-8")


def store_entries() -> list[StoreEntry]:
    """Returns the models whose GGUF weights are on this machine. A cloud model, for one, has none."""
    entries: dict[str, StoreEntry] = {}
    for store in _stores():
        with suppress(OSError):  # the service's store is closed to users outside its group
            for path in sorted(store.glob("manifests/*/*/*/*")):
                if entry := _read_entry(store, path):
                    entries.setdefault(entry.name, entry)
    return list(entries.values())


def find_entry(reference: str) -> StoreEntry | None:
    """Takes a name as `ollama run` does, or the path of a model's weights."""
    names = (reference.lower(), f"{reference.lower()}:{_USUAL_TAG}")
    for entry in store_entries():
        if entry.name.lower() in names or entry.path_of(entry.weights) == Path(reference):
            return entry
    return None


def read_entry_model(entry: StoreEntry, kind_name: str) -> ModelProfile:
    if any(layer.media_type == f"{_LAYER_TYPE}adapter" for layer in entry.manifest.layers):
        raise BadInputError(f"Ollama's model {entry.name} has an adapter, which a plan cannot carry.")
    try:
        config = "".join(_modelfile_lines(entry))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise BadInputError(f"The settings of Ollama's model {entry.name} cannot be used: {error}.") from None
    weights = read_gguf_file(entry.path_of(entry.weights), entry.name.removesuffix(f":{_USUAL_TAG}"))
    projectors = (layer for layer in entry.manifest.layers if layer.media_type == f"{_LAYER_TYPE}projector")
    return replace(
        weights,
        store=kind_name,
        store_config=config,
        stored_projector_bytes=sum(max(0, layer.size) for layer in projectors),
    )


def _stores() -> list[Path]:
    if named := os.environ.get("OLLAMA_MODELS"):
        return [Path(named).absolute()]
    return [Path(os.path.expanduser("~/.ollama/models")), _SERVICE_STORE]  # noqa: PTH111 (pathlib may raise)


def _read_entry(store: Path, manifest_path: Path) -> StoreEntry | None:
    try:
        manifest = msgspec.json.decode(manifest_path.read_bytes(), type=_Manifest)
    except (OSError, ValueError, msgspec.DecodeError):
        return None  # Ollama passes over such a file too
    weights = next((layer for layer in manifest.layers if layer.media_type == f"{_LAYER_TYPE}model"), None)
    host, namespace, model, tag = manifest_path.parts[-4:]
    name = f"{host}/{namespace}/{model}:{tag}"
    short_name = name.removeprefix(f"{_USUAL_HOST}/{_USUAL_NAMESPACE}/").removeprefix(f"{_USUAL_HOST}/")
    return StoreEntry(short_name, store, manifest, weights) if weights else None


def _modelfile_lines(entry: StoreEntry) -> Iterator[str]:
    """Gives what makes a private copy answer as the stored model does. Only text is served, so a vision
    projector is left out."""
    config = msgspec.json.decode(entry.text_of(entry.manifest.config), type=_Config)
    if config.renderer:
        yield instruction("RENDERER", config.renderer)
    if config.parser:
        yield instruction("PARSER", config.parser)
    for layer in entry.manifest.layers:
        layer_type = layer.media_type.removeprefix(_LAYER_TYPE)
        if layer_type in ("template", "prompt"):  # the second is its old name
            yield instruction("TEMPLATE", entry.text_of(layer))
        elif layer_type == "system":
            yield instruction("SYSTEM", entry.text_of(layer))
        elif layer_type == "messages":
            for message in msgspec.json.decode(entry.text_of(layer), type=list[Message]):
                yield instruction(f"MESSAGE {message.role}", message.content)
        elif layer_type == "params":
            yield from _parameter_lines(
                msgspec.json.decode(entry.text_of(layer), type=dict[str, Scalar | list[str]])
            )


def _parameter_lines(parameters: Mapping[str, Scalar | list[str]]) -> Iterator[str]:
    for name, values in parameters.items():
        if name not in _PLANNED_PARAMETERS and name.isidentifier():
            for value in values if isinstance(values, list) else [values]:
                yield parameter(name, value)
