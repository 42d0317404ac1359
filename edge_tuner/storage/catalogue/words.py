"""Finds catalogue models and bundled profiles by loose words, such as "qwen3 8b" or "Gemma 3 4B q8"."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import NamedTuple

from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.catalogue.files import catalogue_models
from edge_tuner.storage.profiles import bundled_model_names, bundled_name_spelled, plain_model_name

_LONGEST_TEXT = 200  # No model's name is longer, so the rest of such a text is not worth splitting.
_OPTIONAL_WORDS = frozenset(("chat", "gguf", "instruct", "it"))
_QUANTIZATION = re.compile(
    r"(?<![a-z0-9])(?:[it]?q\d(?:[-_ ]?(?:[01]|k|nl|x{0,2}[slm])){0,3}|mxfp4|bf16|fp?16)(?![a-z0-9]|\.\d)"
)
# A size keeps its letters, as in "8b", "e2b" and "a3b". A version is set apart: "qwen3" is "qwen 3".
_WORD = re.compile(r"[^\W\d_]{2,}|[a-z]?\d+(?:\.\d+)?(?:[bm](?![a-z]))?|[^\W\d_]")


class _Words(NamedTuple):
    name: tuple[str, ...]
    quantizations: tuple[str, ...]  # without separators, as in "q4km"


class _Candidate(NamedTuple):
    title: str
    title_words: tuple[str, ...]
    all_words: frozenset[str]  # with those of its maker's name for it
    usual: str  # the reference to take where no quantization is named
    references: Mapping[str, str]  # by quantization


def has_words(words: str, *names: str) -> bool:
    """Says whether each word begins a word of these names, which suits a list that narrows as one types.

    "4b" therefore finds "Qwen3-4B", and not "Qwen3-14B".
    """
    typed = _split(words)
    known = _split(" ".join(names))
    begun = (*known.name, *known.quantizations)
    return len(words) <= _LONGEST_TEXT and all(
        any(word.startswith(start) for word in begun) for start in (*typed.name, *typed.quantizations)
    )


def exact_model_name(text: str) -> str:
    """Returns the name of the one file that loose words clearly stand for. Other text comes back as it is."""
    typed = _typed_words(text)
    candidate = _clear_match(typed) if typed else None
    return (typed and candidate and _reference_of(candidate, typed)) or text


def refuse_unclear_words(text: str) -> None:
    """Raises an error that lists the models which the words could mean, if there are any."""
    if not (typed := _typed_words(text)):
        return
    if candidate := _clear_match(typed):
        choices = ", ".join(candidate.references.values()) or candidate.usual
        raise BadInputError(f"{text!r} names no one file of {candidate.title}. Choose from: {choices}")
    needed = " ".join(word for word in typed.name if word not in _OPTIONAL_WORDS)
    candidates = (*_catalogue_candidates(), *_bundled_candidates())
    if near := [candidate for candidate in candidates if has_words(needed, *candidate.all_words)]:
        lines = (f"\n  {_reference_of(candidate, typed) or candidate.usual}" for candidate in near)
        raise BadInputError(f"{text!r} names no one model. Add a word, or choose from:{''.join(lines)}")


def nearest_model_name(text: str) -> str:
    """Returns the bundled name, or the catalogue's title, of which this may be a misspelling, or nothing."""
    titles = (model.title for model in catalogue_models())
    names = {plain_model_name(name): name for name in (*titles, *bundled_model_names())}
    nearest = get_close_matches(plain_model_name(text[:_LONGEST_TEXT]), names, n=1, cutoff=0.7)
    return names[nearest[0]] if nearest else ""


def _typed_words(text: str) -> _Words | None:
    """Returns None for a path, a Hugging Face id, a bundled profile's name, or text that names nothing."""
    if len(text) > _LONGEST_TEXT or re.search(r"[/\\]|^[.~]|\.gguf$", text) or bundled_name_spelled(text):
        return None
    typed = _split(text)
    return None if _OPTIONAL_WORDS.issuperset(typed.name) else typed


def _clear_match(typed: _Words) -> _Candidate | None:
    """Prefers the catalogue, whose GGUF files run on more devices than a bundled profile's safetensors.

    A word such as "instruct" tells two models apart where it can, and is otherwise passed over.
    """
    words = set(typed.name)
    for candidates in (_catalogue_candidates(), _bundled_candidates()):
        for needed in (words, words - _OPTIONAL_WORDS):
            having = [candidate for candidate in candidates if needed <= candidate.all_words]
            if having:
                return _clearest(having, typed)
    return None


def _clearest(having: Sequence[_Candidate], typed: _Words) -> _Candidate | None:
    """Of several, it is the one whose whole title was typed: "phi 4" is Phi-4, and not Phi-4 mini."""
    words = _OPTIONAL_WORDS.union(typed.name)
    if len(having) > 1:
        having = [candidate for candidate in having if words.issuperset(candidate.title_words)]
    if len(having) > 1:
        having = [candidate for candidate in having if _reference_of(candidate, typed)]
    # Its first word must be there, or a stray "flash" or "mini" would stand for a model.
    return having[0] if len(having) == 1 and having[0].title_words[0] in words else None


def _reference_of(candidate: _Candidate, typed: _Words) -> str:
    """Returns nothing unless the words name exactly one of its files, or no quantization at all."""
    if not typed.quantizations:
        return candidate.usual
    references = [
        reference
        for quantization, reference in candidate.references.items()
        if all(map(quantization.startswith, typed.quantizations))
    ]
    return references[0] if len(references) == 1 else ""


@cache
def _catalogue_candidates() -> tuple[_Candidate, ...]:
    return tuple(
        _Candidate(
            title=model.title,
            title_words=_split(model.title).name,
            all_words=frozenset(_split(f"{model.title} {model.original_id}").name),
            usual=model.reference(model.usual_file),
            references={_squeezed(file.quantization): model.reference(file) for file in model.files},
        )
        for model in catalogue_models()
    )


@cache
def _bundled_candidates() -> tuple[_Candidate, ...]:
    words_by_name = {name: _split(name) for name in bundled_model_names()}
    return tuple(
        _Candidate(
            title=name,
            title_words=words.name,
            all_words=frozenset(words.name),
            usual=name,
            references=dict.fromkeys(words.quantizations, name),
        )
        for name, words in words_by_name.items()
    )


@lru_cache(maxsize=2048)
def _split(text: str) -> _Words:
    text = text.casefold()
    quantizations = (_squeezed(found[0]) for found in _QUANTIZATION.finditer(text))
    return _Words(tuple(_WORD.findall(_QUANTIZATION.sub(" ", text))), tuple(quantizations))


def _squeezed(quantization: str) -> str:
    return re.sub(r"[-_ ]", "", quantization.casefold()).replace("fp16", "f16")
