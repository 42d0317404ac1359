"""The bundled class table and models."""

import re
from collections.abc import Mapping
from functools import cache

from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.class_table import ClassConstants
from edge_tuner.storage.files.document import read_bundled_document
from edge_tuner.storage.places import bundled
from edge_tuner.storage.projects import read_class_table


@cache
def class_table() -> Mapping[str, ClassConstants]:
    table = read_class_table(read_bundled_document(bundled("profiles/class_table.yaml")), "classes")
    return {name: ClassConstants(**constants) for name, constants in table.items()}  # type: ignore[arg-type]


@cache
def bundled_model_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in bundled("profiles/models").glob("*.yaml")))


def plain_model_name(name: str) -> str:
    """Returns one spelling for all that differ only in their case, or in spaces, underscores and hyphens."""
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def bundled_name_spelled(text: str) -> str:
    """Returns the bundled name of which this is another spelling, or nothing. It reads no profile."""
    plain = plain_model_name(text)
    return next((name for name in bundled_model_names() if plain_model_name(name) == plain), "")


@cache
def bundled_model(name: str) -> ModelProfile:
    return read_bundled_document(bundled(f"profiles/models/{name}.yaml")).convert(ModelProfile)


@cache
def bundled_models() -> Mapping[str, ModelProfile]:
    """By the name that `--model` takes, smallest first."""
    models = {name: bundled_model(name) for name in bundled_model_names()}
    return dict(sorted(models.items(), key=lambda item: item[1].file_bytes))
