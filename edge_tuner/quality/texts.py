"""The text on which language models are scored: the bundled one, or the start of the user's own."""

import hashlib
import unicodedata
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.quality import Material
from edge_tuner.storage.files.text import open_text
from edge_tuner.storage.places import bundled

_BUNDLED = "resources/quality-text.txt"
_MOST_CHARS = 64_000  # which is several times what is ever scored


def read_sample_text(path: Path | None) -> tuple[Material, str]:
    """Returns the bundled text where there is no path.

    The same words give the same text and hash, in whatever encoding and with whatever line ends.
    """
    with open_text(path or bundled(_BUNDLED)) as file:
        text = ""
        for block in file.blocks():
            text = (text + block).lstrip()
            if len(text) >= _MOST_CHARS:
                break
    lines = unicodedata.normalize("NFC", text[:_MOST_CHARS]).split("\n")
    text = "\n".join(line.rstrip() for line in lines).rstrip()
    name = path.name if path else "the bundled text"
    return Material(name=name, sha256=hashlib.sha256(text.encode()).hexdigest()), text


def too_short(sample: Material, least_tokens: int) -> BadInputError:
    words = round(least_tokens * 0.8, -2)
    return BadInputError(
        f"{sample.name} is too short: a figure with an interval takes at least {least_tokens:,} tokens, "
        f"which is about {words:,.0f} English words. Give a longer text, or none for the bundled one."
    )
