"""Reads and writes the catalogue's files. They are JSON, since YAML would slow a command's start."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.models.catalogue import CatalogueModel
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import bundled


def catalogue_folder() -> Path:
    return bundled("profiles/catalogue")


@cache
def catalogue_models() -> tuple[CatalogueModel, ...]:
    """Returns the bundled models, with the smallest usual file first."""
    models = map(read_catalogue_model, catalogue_folder().glob("*.json"))
    return tuple(sorted(models, key=lambda model: model.usual_file.size_bytes))


def read_catalogue_model(path: Path) -> CatalogueModel:
    try:
        return msgspec.json.decode(path.read_bytes(), type=CatalogueModel)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInputError(f"{path} is not a model of the catalogue: {error}.") from None


def write_catalogue_model(path: Path, model: CatalogueModel) -> None:
    """Gives each key, file and tensor a line of its own, so that a refresh can be reviewed as a diff."""
    fields = (f"{_json(key)}: {_laid_out(value)}" for key, value in msgspec.to_builtins(model).items())
    write_files({path: _block("{", fields, "}", indent="") + "\n"})


def _laid_out(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_json(key)}: {_json(item)}" for key, item in value.items())
        return _block("{", pairs, "}", indent="  ")
    if isinstance(value, list | tuple):
        return _block("[", map(_json, value), "]", indent="  ")
    return _json(value)


def _block(opening: str, lines: Iterable[str], closing: str, indent: str) -> str:
    body = ",\n".join(f"{indent}  {line}" for line in lines)
    return f"{opening}\n{body}\n{indent}{closing}"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
