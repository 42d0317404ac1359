"""A model as a list shows it."""

from typing import NamedTuple


class Variant(NamedTuple):
    reference: str  # what `--model` takes
    label: str
    size_bytes: int
