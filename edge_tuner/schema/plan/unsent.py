"""A model that a far machine lacks, and that this computer can send it."""

from msgspec import Struct


class Unsent(Struct, frozen=True, kw_only=True):
    source: str  # a path of this computer, or the model's name on Hugging Face
    title: str
    size_bytes: int
    arrived_bytes: int = 0  # in an earlier transfer
    has_older_copy: bool = False
    hub_problem: str = ""  # why the machine cannot get it from Hugging Face by itself
