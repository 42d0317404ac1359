"""What a search's text asks for, and which of a repository's models answer it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from edge_tuner.models.checkpoint import CONFIG
from edge_tuner.models.gguf.profile import models_among
from edge_tuner.models.gguf.quantization import quantization_in, quantization_typed, without_quantization
from edge_tuner.models.hub.repository import HUB_REFERENCE
from edge_tuner.models.speech.ctranslate2 import ctranslate2_files
from edge_tuner.models.speech.voice import CATALOGUE, VOICE_SUFFIX, settings_file
from edge_tuner.schema.models.hub_search import HubQuery
from edge_tuner.schema.plan.model import CHAT, CTRANSLATE2, GGUF, PIPER_VOICE, SAFETENSORS, SPEAK, TRANSCRIBE

WHOLE_REPOSITORY = ""  # stands for a file's name where the repository itself is the model

_FORMATS = {
    CHAT: (GGUF, SAFETENSORS),
    SPEAK: (PIPER_VOICE, SAFETENSORS),
    TRANSCRIBE: (CTRANSLATE2, SAFETENSORS),
}
_ADDRESS = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([\w.-]+/[\w.-]+)(:\S+)?\S*")
_VOICE_PREFIX = re.compile(r"\bpiper\b-?")  # People type it, and no file of a voice has it in its name.
# In the order in which they are read. The first four span the sizes that people choose among.
_USUAL = (
    "Q4_K_M",
    "Q8_0",
    "Q6_K",
    "Q3_K_M",
    "Q5_K_M",
    "MXFP4",
    "Q4_0",
    "UD-Q4_K_XL",
    "IQ4_XS",
    "F16",
    "BF16",
)
_MOST_OF_A_REPOSITORY = 4
_MOST_WHEN_NAMED = 40
_MOST_VOICES = 12


class Wish(NamedTuple):
    words: str  # for the Hub, which searches the names of repositories
    hub_id: str  # where the text has the form of one
    quantization: str  # or how it begins, such as Q4
    task: str
    formats: tuple[str, ...]

    @classmethod
    def of(cls, query: HubQuery) -> "Wish":
        text = " ".join(query.text.split())
        if address := _ADDRESS.fullmatch(text):
            text = address[1] + (address[2] or "")
        formats = query.formats or _FORMATS.get(query.task, ())
        if named := HUB_REFERENCE.fullmatch(text):
            return cls(named[1], named[1], quantization_typed(named[2] or ""), query.task, formats)
        quantization = quantization_typed(text) if GGUF in formats else ""
        if quantization:
            formats = (GGUF,)
            text = without_quantization(text)
        words = " ".join(filter(None, (word.strip("-_.:") for word in text.removesuffix(".gguf").split())))
        return cls(words, "", quantization, query.task, formats)

    def models_in(self, hub_id: str, files: Mapping[str, int]) -> list[str]:
        """Returns the first file of each model that is worth reading, the likeliest first."""
        is_named = hub_id.lower() == self.hub_id.lower()
        found = []
        if GGUF in self.formats:
            found += self._ggufs(files)[: _MOST_WHEN_NAMED if is_named else _MOST_OF_A_REPOSITORY]
        if PIPER_VOICE in self.formats:
            found += self._voices(files, by_words=hub_id == CATALOGUE and not is_named)[:_MOST_VOICES]
        if folder_format(files) in self.formats and not self.quantization:
            found.append(WHOLE_REPOSITORY)
        return found

    def _ggufs(self, files: Mapping[str, int]) -> list[str]:
        sizes = models_among(files)
        wanted = self.quantization.removeprefix("UD-")
        order = {}
        for name, size in sizes.items():
            quantization = quantization_in(name)
            if quantization.removeprefix("UD-").startswith(wanted):
                order[name] = (_USUAL.index(quantization) if quantization in _USUAL else len(_USUAL), size)
        return sorted(order, key=order.__getitem__)

    def _voices(self, files: Mapping[str, int], *, by_words: bool) -> list[str]:
        words = _VOICE_PREFIX.sub("", self.words.lower()).split() if by_words else []
        voices = (name for name in files if name.endswith(VOICE_SUFFIX) and settings_file(name) in files)
        return [name for name in voices if all(word in name.lower() for word in words)]


def folder_format(files: Mapping[str, int]) -> str:
    """Returns the format in which a repository is one model, or nothing."""
    if ctranslate2_files(files):
        return CTRANSLATE2
    has_weights = any(name.endswith(".safetensors") and "/" not in name for name in files)
    return SAFETENSORS if has_weights and CONFIG in files else ""
