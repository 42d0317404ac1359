"""Gives a GGUF file's quantization the one name that lists, plans and runs all use."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

UNNAMED = "as stored"

# By the number in a header's `general.file_type`.
_FILE_TYPES = {
    0: "F32",
    1: "F16",
    2: "Q4_0",
    3: "Q4_1",
    4: "MXFP4",  # as Ollama numbers it
    7: "Q8_0",
    8: "Q5_0",
    9: "Q5_1",
    10: "Q2_K",
    11: "Q3_K_S",
    12: "Q3_K_M",
    13: "Q3_K_L",
    14: "Q4_K_S",
    15: "Q4_K_M",
    16: "Q5_K_S",
    17: "Q5_K_M",
    18: "Q6_K",
    19: "IQ2_XXS",
    20: "IQ2_XS",
    21: "Q2_K_S",
    22: "IQ3_XS",
    23: "IQ3_XXS",
    24: "IQ1_S",
    25: "IQ4_NL",
    26: "IQ3_S",
    27: "IQ3_M",
    28: "IQ2_S",
    29: "IQ2_M",
    30: "IQ4_XS",
    31: "IQ1_M",
    32: "BF16",
    36: "TQ1_0",
    37: "TQ2_0",
    38: "MXFP4",
    39: "NVFP4",
    40: "Q1_0",
}
_DYNAMIC = "UD-"  # Unsloth's mark for files in which each tensor has a type of its own
_QUANTIZED = re.compile(
    r"(?<![A-Z0-9])(UD[-_])?([IT]?Q\d(?:_(?:\d|NL|X{0,2}[KSMLPT]{1,3}|R\d))+|MXFP4|NVFP4)(?![A-Z0-9])"
)
_FLOAT = re.compile(r"(?<![A-Z0-9])(BF16|FP?16|FP?32)(?![A-Z0-9])")
_BITS = re.compile(r"(?<![A-Z0-9])I?Q[1-8]_?(?![A-Z0-9])")  # as people shorten it, or have typed it so far
_ANY_MENTION = re.compile("|".join(form.pattern for form in (_QUANTIZED, _FLOAT, _BITS)), re.IGNORECASE)


def quantization_in(name: str) -> str:
    """Returns the quantization that a file's name, or else its folder's, spells out. It may be empty."""
    for part in reversed(PurePosixPath(name.upper()).parts):
        if quantized := _QUANTIZED.findall(part):
            is_dynamic, tag = quantized[-1]
            return f"{_DYNAMIC if is_dynamic else ''}{tag}"
        if floats := _FLOAT.findall(part):
            return str(floats[-1]).replace("FP", "F")
    return ""


def quantization_typed(text: str) -> str:
    """Returns the quantization among a search's words, or how it begins, such as Q4. It may be empty."""
    return quantization_in(text) or next(iter(_BITS.findall(text.upper())), "")


def without_quantization(name: str) -> str:
    return _ANY_MENTION.sub("", name)


def name_quantization(name: str, file_type: object) -> str:
    """Names the quantization of a file that has this name, and this `general.file_type` in its header.

    A header can name only llama.cpp's own mixes, so a publisher's name for another mix comes first.
    Where both name one of llama.cpp's own, the header is right, since a file can be renamed.
    """
    named = quantization_in(name)
    stated = _FILE_TYPES.get(file_type, "") if type(file_type) is int else ""
    if named and named not in _FILE_TYPES.values():
        return named
    return stated or named or UNNAMED


def find_variant(names: Collection[str], variant: str) -> str | None:
    """Returns the file that `variant` asks for, by its name or its quantization. "UD-" may be left out."""
    if variant in names:
        return variant
    if not quantization_in(variant):
        return None
    spelled = re.compile(rf"(?<![a-z0-9]){re.escape(variant)}(?!\w)", re.IGNORECASE)
    matches = [name for name in names if quantization_in(name) == variant.upper()]
    return min(matches or filter(spelled.search, names), key=len, default=None)
