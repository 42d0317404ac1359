"""Reads the catalogue's models again from Hugging Face, or adds one. Only listings and headers are fetched.

A model that cannot be read keeps its file as it was, and the exit status is then 1.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from edge_tuner.models.catalogue.profiles import stored_bytes
from edge_tuner.models.gguf.header import Header
from edge_tuner.models.gguf.profile import gguf_profile, joined_header, models_among, parts_of
from edge_tuner.models.gguf.quantization import find_variant, quantization_in
from edge_tuner.models.gguf.roles import LAYER
from edge_tuner.models.hub.repository import HubCheckpoint, hub_errors
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.models.catalogue import CatalogueFile, CatalogueModel, CatalogueTensor
from edge_tuner.storage.catalogue.files import catalogue_folder, read_catalogue_model, write_catalogue_model

USUAL_QUANTIZATIONS = ("Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "MXFP4")
_SOURCE = "Read from the file's own header on Hugging Face."


class _ReadFile(NamedTuple):
    listed: CatalogueFile
    header: Header


def read_model(title: str, original_id: str, hub_id: str, quantizations: Iterable[str]) -> CatalogueModel:
    """Reads those of the quantizations that the repository has. The first is the pattern for the others."""
    with hub_errors(hub_id):
        repository = HubCheckpoint(hub_id)
        sizes = models_among(repository.files)
        names = dict.fromkeys(filter(None, (find_variant(sizes, wanted) for wanted in quantizations)))
        if not names:
            raise BadInputError(f"{hub_id} has no GGUF file of a usual quantization.")
        pattern, *others = (_read_file(repository, name) for name in names)
    profile = gguf_profile(pattern.listed.name, [pattern.header])
    if not (profile.generates and profile.layers):
        reason = profile.unknown_cache or "it is not a model that writes text"
        raise BadInputError(f"{hub_id} cannot be planned from its header: {reason}.")
    files = [pattern]
    for other in others:
        if _layout(other.header) == _layout(pattern.header):
            files.append(other)
        else:
            print(f"{other.listed.name} is left out, since its layers differ from {pattern.listed.name}'s.")
    files.sort(key=lambda file: file.listed.size_bytes)
    return CatalogueModel(
        title=title,
        original_id=original_id,
        hub_id=hub_id,
        source=_SOURCE,
        is_derived=False,
        vocabulary_size=profile.vocabulary_size,
        metadata=_kept_metadata(pattern.header),
        files=tuple(file.listed for file in files),
        tensors=folded_tensors([file.header for file in files]),
    )


def _read_file(repository: HubCheckpoint, name: str) -> _ReadFile:
    parts = parts_of(name)
    header = joined_header([repository.gguf_header(part) for part in parts])
    if unknown := [tensor.name for tensor in header.tensors if not tensor.type]:
        raise BadInputError(f"{repository.describe(name)} has {unknown[0]} in a type that is unknown here.")
    method, _, digest = repository.digest(name).partition(":")
    listed = CatalogueFile(
        quantization=quantization_in(name),
        name=name,
        size_bytes=header.file_bytes,
        header_bytes=header.file_bytes - sum(stored_bytes(each.shape, each.type) for each in header.tensors),
        sha256=digest if method == "sha256" and len(parts) == 1 else "",
    )
    return _ReadFile(listed, header)


def _kept_metadata(header: Header) -> dict[str, Any]:
    """Leaves out the tokenizer, the chat template and the model's card, of which a plan needs nothing."""
    return {
        key: value
        for key, value in header.metadata.items()
        if key == "general.architecture"
        or (key.startswith(f"{header.architecture}.") and not isinstance(value, range))
    }


def _layout(header: Header) -> object:
    """Returns all that the files of one model must have in common."""
    profile = gguf_profile("model.gguf", [header])
    return profile.layers, profile.max_positions, {tensor.name: tensor.shape for tensor in header.tensors}


def folded_tensors(headers: Sequence[Header]) -> tuple[CatalogueTensor, ...]:
    """Joins the layers in which a tensor has the same shape, and the same type in each file."""
    types_by_file = [{tensor.name: tensor.type for tensor in header.tensors} for header in headers]
    outside_layers = []
    layers_of = defaultdict(list)
    for tensor in headers[0].tensors:
        types = tuple(types_by_name[tensor.name] for types_by_name in types_by_file)
        if in_layer := LAYER.fullmatch(tensor.name):
            layers_of[in_layer[2], tensor.shape, types].append(int(in_layer[1]))
        else:
            outside_layers.append(CatalogueTensor(tensor.name, tensor.shape, types, ()))
    in_layers = (CatalogueTensor(*key, tuple(sorted(layers))) for key, layers in layers_of.items())
    return (*sorted(outside_layers), *sorted(in_layers))


def path_for(folder: Path, title: str) -> Path:
    return folder / f"{re.sub(r'[^a-z0-9.]+', '-', title.lower()).strip('-.')}.json"


def refresh(path: Path) -> None:
    """Keeps the quantizations that the model has, and adds any usual one that has been published since."""
    if not path.is_file():
        raise BadInputError(f"The catalogue has no {path.name}.")
    old = read_catalogue_model(path)
    quantizations = (file.quantization for file in (old.usual_file, *old.files))
    new = read_model(old.title, old.original_id, old.hub_id, (*quantizations, *USUAL_QUANTIZATIONS))
    _store(path, new, "unchanged" if new == old else "changed")


def add(folder: Path, title: str, original_id: str, hub_id: str) -> None:
    path = path_for(folder, title)
    for other in folder.glob("*.json"):
        if other == path or read_catalogue_model(other).hub_id == hub_id:
            raise BadInputError(f"The catalogue already has that title or repository, in {other.name}.")
    _store(path, read_model(title, original_id, hub_id, USUAL_QUANTIZATIONS), "added")


def _store(path: Path, model: CatalogueModel, outcome: str) -> None:
    write_catalogue_model(path, model)
    print(f"{path.stem}: {outcome} ({', '.join(file.quantization for file in model.files)})", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/refresh-catalogue", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a file's name without .json; default: all")
    parser.add_argument("--add", nargs=3, metavar=("TITLE", "ORIGINAL_ID", "GGUF_ID"), help="add one model")
    parser.add_argument("--folder", type=Path, default=catalogue_folder(), help="of the catalogue")
    options = parser.parse_args()
    if options.add and options.names:
        parser.error("give --add or names, not both")
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    if options.add:
        return int(not _succeeds(add, options.folder, *options.add))
    named = [options.folder / f"{name}.json" for name in options.names]
    outcomes = [_succeeds(refresh, path) for path in named or sorted(options.folder.glob("*.json"))]
    return int(not all(outcomes))


def _succeeds(work, *arguments) -> bool:
    try:
        work(*arguments)
    except EdgeTunerError as error:
        print(error, file=sys.stderr, flush=True)
        return False
    return True


if __name__ == "__main__":
    sys.exit(main())
