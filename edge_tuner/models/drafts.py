"""Finds a model on this machine that could guess tokens ahead for a larger one."""

from contextlib import suppress
from pathlib import Path

from edge_tuner.models.gguf.extra_file import read_extra_file
from edge_tuner.models.hub.cache import cached_gguf_files, local_path
from edge_tuner.schema.plan.model import GGUF, ModelProfile

_LARGEST_SHARE = 0.6  # of the model's size. It lets an 8-bit file guess for a 16-bit one.
_MOST_HEADERS = 20


def find_draft(model: ModelProfile) -> str:
    """Returns the path of the smallest GGUF file of the model's architecture and vocabulary size, or nothing.

    It looks beside the model, and among the downloaded ones.
    """
    weights = local_path(model) if model.weights_format == GGUF and model.location else None
    if not (weights and model.vocabulary_size):
        return ""
    sizes: dict[Path, int] = {}
    for path in (*weights.parent.glob("*.gguf"), *cached_gguf_files()):
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    largest_bytes = _LARGEST_SHARE * model.file_bytes
    smaller = sorted((size, path) for path, size in sizes.items() if size <= largest_bytes)
    for _, path in smaller[:_MOST_HEADERS]:
        draft = read_extra_file(path).model
        if draft and draft.file_bytes <= largest_bytes and _is_of_one_family(draft, model):
            return str(path.absolute())
    return ""


def _is_of_one_family(draft: ModelProfile, model: ModelProfile) -> bool:
    return draft.model_type == model.model_type and draft.vocabulary_size == model.vocabulary_size
