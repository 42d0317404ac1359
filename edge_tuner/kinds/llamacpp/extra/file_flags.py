"""The extra flags that make llama.cpp load files beside the model."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from edge_tuner.kinds.llamacpp.extra.flags import flag_name, last_value, occurrences, switch

_PROJECTOR = ("-mm", "--mmproj")
_DRAFT = ("-md", "--model-draft", "--spec-draft-model")
_ADAPTER_LISTS = ("--lora", "--lora-scaled", "--control-vector", "--control-vector-scaled")
_FETCHED_DRAFT = ("-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf")
_NAME_AND_SCALE = re.compile(r"(.*?)(:[-+.\deE]+)?", re.DOTALL)


class NamedFiles(NamedTuple):
    """The files that the engine will load, as the flags name them."""

    projector: str | None
    draft: str | None
    adapters: tuple[str, ...]  # LoRA adapters and control vectors


def named_files(words: Sequence[str]) -> NamedFiles:
    wants_projector = switch(words, on=("--mmproj-auto",), off=("--no-mmproj", "--no-mmproj-auto"))
    lists = (_entries(value) for _, value in occurrences(words, *_ADAPTER_LISTS))
    return NamedFiles(
        projector=None if wants_projector is False else last_value(words, *_PROJECTOR),
        draft=last_value(words, *_DRAFT),
        adapters=tuple(name for entries in lists for name, _ in entries),
    )


def names_a_draft(words: Sequence[str]) -> bool:
    return any(occurrences(words, *_DRAFT, *_FETCHED_DRAFT))


def with_files_located(words: Sequence[str], locate: Callable[[str], str]) -> tuple[str, ...]:
    """Returns the flags with each file's name replaced by what `locate` gives for it."""
    located = list(words)
    for index, word in enumerate(words[1:], 1):
        flag = flag_name(words[index - 1])
        if flag in (*_PROJECTOR, *_DRAFT):
            located[index] = locate(word)
        elif flag in _ADAPTER_LISTS:
            entries = _entries(word)
            found = [(locate(name), scale) for name, scale in entries]
            located[index] = word if found == entries else _list_of(found)
    return tuple(located)


def uncounted_flags(words: Sequence[str]) -> Iterator[str]:
    """Gives a sentence for each flag that takes memory which no file on this machine tells."""
    for flag, _ in occurrences(words, "-mmu", "--mmproj-url"):
        yield f"The projector that {flag} fetches is not counted. Download it, and name it with --mmproj."
    for flag, _ in occurrences(words, *_FETCHED_DRAFT):
        yield f"The draft model that {flag} fetches is not counted. Download it, and name it with -md."
    if last_value(words, "--moe-cache-mib") not in (None, "0"):
        yield "The GPU memory that --moe-cache-mib takes is not counted."


def _entries(value: str) -> list[tuple[str, str]]:
    """Splits a comma-separated list into each file's name and its scale, such as ":0.5", if it has one."""
    try:
        items = next(csv.reader([value]), [])
    except csv.Error:
        items = [value]
    matches = (_NAME_AND_SCALE.fullmatch(item) for item in items)
    return [(match[1], match[2] or "") for match in matches if match]


def _list_of(entries: Sequence[tuple[str, str]]) -> str:
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(name + scale for name, scale in entries)
    return row.getvalue()
