"""Every engine kind, best first."""

import re
from urllib.parse import urlsplit

from edge_tuner.kinds.faster_whisper.kind import FasterWhisper
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.llamacpp.kind import LlamaCpp
from edge_tuner.kinds.ollama.kind import Ollama
from edge_tuner.kinds.omni.kind import Omni
from edge_tuner.kinds.piper.kind import Piper
from edge_tuner.kinds.vllm.kind import Vllm
from edge_tuner.models.formats import FORMAT_NAMES
from edge_tuner.protocols.openai.protocol import OpenAi
from edge_tuner.protocols.protocol import EngineProtocol
from edge_tuner.protocols.wyoming.protocol import Wyoming
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.run.running import STAND_IN_LABELS

_BEST_FIRST: tuple[Kind, ...] = (
    Vllm(),
    Omni(),
    LlamaCpp(),
    Ollama(),
    Piper(),
    FasterWhisper(),
)

KINDS = {kind.name: kind for kind in _BEST_FIRST}

# Everything that a project's `engine` can name, with its label.
ENGINE_LABELS = {name: kind.label for name, kind in KINDS.items()} | STAND_IN_LABELS


# For simulated engines, and attached ones on HTTP. Their kind is not known, so every kind's metrics count.
ATTACHED_PROTOCOL = OpenAi(
    {
        name: field
        for kind in KINDS.values()
        if isinstance(kind.protocol, OpenAi)
        for name, field in kind.protocol.metrics.items()
    }
)


def protocol_of(url: str) -> EngineProtocol:
    """Returns how the attached engine at this URL is spoken to."""
    return Wyoming() if urlsplit(url).scheme == Wyoming.scheme else ATTACHED_PROTOCOL


def kinds_serving(model: ModelProfile) -> list[Kind]:
    """Returns the kinds that can serve a model, best first. For a stored model that is its store's own."""
    serving = (kind for kind in KINDS.values() if kind.serves(model))
    return sorted(serving, key=lambda kind: (kind.name != model.store, model.task not in kind.tasks))


def require_engine_name(name: str) -> str:
    if name not in ENGINE_LABELS:
        raise BadInputError(f"There is no engine {name!r}. {suggest(name, ENGINE_LABELS)}")
    return name


def name_of_kind(value: object) -> str:
    """The hook with which msgspec writes a kind, which is sent and stored as its name."""
    if isinstance(value, Kind):
        return value.name
    raise TypeError(f"a {type(value).__name__} does not travel")


def kind_of_name(wanted: type, name: str) -> Kind:
    """The hook with which msgspec reads a kind back."""
    if wanted is Kind and name in KINDS:
        return KINDS[name]
    raise ValueError(f"{name!r} is no {wanted.__name__}")


def check_image(image: str) -> str:
    """Returns the name of an image. It raises BadInputError for one that Docker could take for an option."""
    if not re.fullmatch(r"\w[\w./:@-]*", image, re.ASCII):
        raise BadInputError(f"{image!r} is not the name of a container image.")
    return image


def image_problem(kind: Kind, image: str) -> str:
    """Returns why a kind cannot be run in an image, as far as the image's name shows, or nothing."""
    if not kind.runs_in_containers:
        return f"{kind.label} is not run in a container, so it takes no image."
    named_for = [
        other
        for other in KINDS.values()
        if other.image_pattern and re.search(other.image_pattern, image, re.IGNORECASE)
    ]
    if not named_for or kind in named_for:
        return ""
    return f"{image} is an image of {named_for[0].label}, and this model is served by {kind.label}."


def model_form(kind: Kind) -> str:
    """Returns what a kind loads, to follow "It needs"."""
    return " or ".join(FORMAT_NAMES.get(name, f"a {name} file") for name in kind.formats)
