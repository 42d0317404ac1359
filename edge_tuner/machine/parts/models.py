"""The models that a machine has, or can fetch.

A far machine has no current folder that the user knows of, so it is asked with `from_home`.
"""

import os
from pathlib import Path

from msgspec import Struct

from edge_tuner.engines.model_finding import attached_model, find_model, with_reported_layers
from edge_tuner.kinds.kind import StoredModel
from edge_tuner.kinds.table import KINDS
from edge_tuner.models.drafts import find_draft
from edge_tuner.models.extra_files import find_gguf, read_checkpoint
from edge_tuner.models.hub.cache import cached_models, local_path, needs_only_converting, path_to_convert
from edge_tuner.models.hub.variants import hub_id_of, variants_of
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.unsent import Unsent
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.project.project import AUTO
from edge_tuner.storage.profiles import bundled_model_names


class FoundModel(Struct, frozen=True):
    model: ModelProfile
    weights_here: bool = False
    original_here: bool = False  # the weights of the model's `original_id`, which some kinds load instead
    stored_instead: tuple[str, ...] = ()  # what the named engine has in its store, if it cannot serve this
    unsent: Unsent | None = None  # where the model was read on this computer, for a far machine
    warning: str = ""


class Models:
    def find(self, reference: str, engine: str = AUTO, *, from_home: bool = False) -> FoundModel:
        """Reads the model of a name or a path. That may mean asking Hugging Face, or an engine."""
        model = with_reported_layers(find_model(_with_whole_path(reference, from_home), engine))
        named = KINDS.get(engine)
        stored = named.stored_models() if named and not named.serves(model) else []
        return _found(model, tuple(entry.reference for entry in stored))

    def find_attached(self, reference: str, task: str) -> FoundModel:
        """Returns what is known of a model that a running server has. It asks no one."""
        return _found(attached_model(reference, task))

    def read_named(
        self, ggufs: list[str], checkpoints: list[str], model: ModelProfile, *, from_home: bool = False
    ) -> NamedFiles:
        """Reads the files that extra flags load beside a model."""
        folder = Path.home() if from_home else Path()
        return NamedFiles(
            {name: find_gguf(name, folder, model) for name in ggufs},
            {name: read_checkpoint(name) for name in checkpoints},
        )

    def find_draft(self, model: ModelProfile) -> str:
        """Returns the path of a smaller model that could guess tokens ahead for this one, or nothing."""
        return find_draft(model)

    def cached(self) -> dict[str, int]:
        """Returns the size of every downloaded model, by the name that `--model` takes."""
        return cached_models()

    def stored(self) -> dict[str, list[StoredModel]]:
        """Returns the models in the engines' own stores, by the name of their kind."""
        return {kind.name: models for kind in KINDS.values() if (models := kind.stored_models())}

    def variants(self, reference: str) -> list[Variant]:
        """Returns the quantized forms of a model from Hugging Face, smallest first."""
        return variants_of(hub_id_of(reference))


def _with_whole_path(reference: str, from_home: bool) -> str:
    """Returns a name as it is, and a path in whole. A folder does not hide a bundled model of its name."""
    if reference.startswith("~"):
        return os.path.expanduser(reference)  # noqa: PTH111 (pathlib raises for an unknown user)
    if not from_home or reference in bundled_model_names():
        return reference
    path = os.path.normpath(Path.home() / reference)
    return path if reference.startswith(".") or os.path.exists(path) else reference  # noqa: PTH110


def _found(model: ModelProfile, stored_instead: tuple[str, ...] = ()) -> FoundModel:
    weights_here = bool(model.location and (local_path(model) or needs_only_converting(model)))
    original_here = bool(model.original_id and path_to_convert(model))
    return FoundModel(model, weights_here, original_here, stored_instead)
