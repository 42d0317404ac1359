"""Lets a reader step over a vocabulary that it has met before.

A vocabulary is nearly all of a header: several MiB of strings, whose end is found only by reading each one.
Every quantization of a model has the same one, and so do most of its relatives.
"""

from msgspec import Struct

from edge_tuner.models.remembered import recall, remember

_MOST_WITH_ONE_OPENING = 3  # Publishers change a token here and there.


class Vocabulary(Struct, frozen=True):
    """The list of tokens, with the long lists that follow it in a header."""

    size_bytes: int
    lengths: dict[str, int]  # of each list, by its key
    next_key: str  # Finding this key at the same distance shows that a file has the same vocabulary.


class RememberedVocabularies:
    """They are known by their `opening`: the number of tokens, and the first few of them."""

    def with_opening(self, opening: bytes) -> list[Vocabulary]:
        return recall(("vocabulary", opening), list[Vocabulary]) or []

    def add(self, opening: bytes, vocabulary: Vocabulary) -> None:
        others = [known for known in self.with_opening(opening) if known != vocabulary]
        remember(("vocabulary", opening), [vocabulary, *others][:_MOST_WITH_ONE_OPENING])
