"""How vLLM is told to guess tokens ahead, and what flags say of that."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from edge_tuner.kinds.speculation import SpeculationFlags
from edge_tuner.schema.plan.engine_report import EngineReport

_CONFIG_FLAGS = ("--speculative-config", "-sc")
_KEY_OF_FLAG = {"--spec-model": "model", "--spec-method": "method"}
_LOOKUP_METHODS = ("ngram", "[ngram]", "ngram_gpu", "suffix")  # they search the text, and load nothing
_GUESSES = {"num_speculative_tokens": 4}
_NGRAM = {"method": "ngram", **_GUESSES, "prompt_lookup_min": 3, "prompt_lookup_max": 5}


class VllmSpeculation(SpeculationFlags):
    def for_ngram(self) -> tuple[str, ...]:
        return _as_flag(_NGRAM)

    def for_draft(self, draft: str, report: EngineReport) -> tuple[str, ...]:
        return _as_flag({"method": "draft_model", "model": draft, **_GUESSES})

    def is_on_in(self, flags: Sequence[str]) -> bool:
        return read_speculation(flags).is_on

    def is_own(self, flag: str, value: str) -> bool:
        """Any other key or method needs consent: one of them names Python code to load."""
        draft = read_speculation((flag, value)).draft
        return (flag, value) in (self.for_ngram(), self.for_draft(draft, EngineReport()))


def _as_flag(config: Mapping[str, object]) -> tuple[str, str]:
    return _CONFIG_FLAGS[0], json.dumps(config, separators=(",", ":"))


class Speculation(NamedTuple):
    """The default is for flags that ask for none."""

    is_on: bool = False
    has_layers: bool = False  # a draft model's or the model's own prediction layers, which need a cache too
    draft: str = ""  # its folder or Hub id


def read_speculation(words: Sequence[str]) -> Speculation:
    settings = dict(_settings(words))
    if not settings:
        return Speculation()
    model = settings.get("model")
    if (settings.get("method") or model) in _LOOKUP_METHODS:
        return Speculation(is_on=True)
    return Speculation(is_on=True, has_layers=True, draft=model if isinstance(model, str) else "")


def _settings(words: Sequence[str]) -> Iterator[tuple[str, object]]:
    """vLLM takes them as one JSON object, as flags with a dotted key, or as flags of their own."""
    for word, next_word in zip(words, (*words[1:], ""), strict=False):
        spelled, has_value, own_value = word.partition("=")
        value = own_value if has_value else next_word
        flag, _, key = spelled.partition(".")
        flag = flag.replace("_", "-")
        if flag in _KEY_OF_FLAG:
            yield _KEY_OF_FLAG[flag], value
        elif flag in _CONFIG_FLAGS and key:
            yield key, value
        elif flag in _CONFIG_FLAGS:
            with suppress(ValueError, RecursionError):  # vLLM says itself what is wrong with it
                if isinstance(config := json.loads(value), dict):
                    yield from config.items()
