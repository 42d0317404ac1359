"""Tells which files are variants of one model.

A header does not say so reliably: a base model and its tuned forms have the same sizes, and `general.name`
is often the name of a checkpoint's folder. A family is therefore the files that have the same sizes and,
once the quantization and the packaging are taken out of it, the same name.
"""

import re
from pathlib import PurePath

from edge_tuner.models.gguf.profile import model_stem
from edge_tuner.models.gguf.quantization import quantization_in, without_quantization
from edge_tuner.models.hub.cache import cached_file_at
from edge_tuner.models.speech.voice import VOICE_SUFFIX
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.plan.model import ModelProfile

_PACKAGING = re.compile(
    r"(?<![a-z0-9])(gguf|ggml|imat(rix)?|i1|awq|gptq|bnb|int[48]|fp8|w\da\d+|\dbit|ct2)(?![a-z0-9])"
    r"|^faster-(?=(distil-)?whisper)|^meta-(?=llama)",
    re.IGNORECASE,
)
_MAKER = re.compile(r"[A-Za-z][A-Za-z0-9-]*_(?=[A-Za-z])")  # as in bartowski's google_gemma-3-4b-it-GGUF
_SAYS_NOTHING = ("", "model", "unsloth")
_HUB_HOSTS = ("hf.co/", "huggingface.co/")  # as an engine's store names what it took from there


def offer_of(model: ModelProfile, reference: str) -> ModelOffer:
    """Returns an offer that says nothing yet of where the model is."""
    return ModelOffer(reference=reference, model=model, title=title_of(model), family=family_of(model))


def family_of(model: ModelProfile) -> str:
    """A store's own names, such as Ollama's `qwen3:4b`, move to newer models. They match only each other."""
    store = "" if model.name.startswith(_HUB_HOSTS) else model.store
    name = re.sub(r"[\W_]+", "", title_of(model).casefold())
    return f"{store}/{name}/{model.layer_count}x{model.hidden_size}".lstrip("/")


def title_of(model: ModelProfile) -> str:
    """Returns the model's name without its quantization. `model-f16.gguf` is named after its folder."""
    container = _container_name(model)
    if model.store:
        name = model.name.rpartition("/")[2]
    elif model.file.endswith(".gguf"):
        name = model_stem(model.file)
    elif model.file.endswith(VOICE_SUFFIX):
        name = PurePath(model.file).stem
    else:
        name = model.name if model.file else container or model.name
    maker = _MAKER.match(name)
    if maker and container.startswith(maker[0]) and container.lower().endswith("gguf"):
        name = name[maker.end() :]
    titles = (_plain(name), _plain(container))
    return next((title for title in titles if title.lower() not in _SAYS_NOTHING), model.name)


def _container_name(model: ModelProfile) -> str:
    """Returns the name of its repository, or else of its folder."""
    if model.store:
        return model.name.rpartition("/")[2].partition(":")[0]
    cached = cached_file_at(model.folder) if model.folder else None
    if hub_id := cached.hub_id if cached else model.hub_id:
        return hub_id.rpartition("/")[2]
    folder = PurePath(model.folder)
    is_named_for_quantization = quantization_in(folder.name) == folder.name.upper()
    return folder.parent.name if is_named_for_quantization else folder.name


def _plain(name: str) -> str:
    bare = _PACKAGING.sub("", without_quantization(name))
    return re.sub(r"([-_.: ])[-_.: ]+", r"\1", bare).strip("-_.: ")
