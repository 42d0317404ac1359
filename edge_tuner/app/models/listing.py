"""Which of a ranking's rows are listed, and in what order. All of it is quick enough for every keystroke."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from edge_tuner.app.models.offers.words import matches
from edge_tuner.app.models.ranking.rows import Row
from edge_tuner.schema.models.offer import ModelOffer


class Narrowing(NamedTuple):
    """What the user has asked to see. The Models page makes it from its controls."""

    words: str = ""
    family: str = ""  # only the files of this model
    is_on_device: bool = False

    def admits(self, offer: ModelOffer, found_by_hub: Collection[str] = ()) -> bool:
        """Hugging Face also finds a model by its address, so what it found needs none of the words."""
        if self.family and offer.family != self.family:
            return False
        if self.is_on_device and not (offer.on_device or offer.arrived_bytes):
            return False
        return not self.words or offer.reference in found_by_hub or matches(offer, self.words)


def best_of_each_model(rows: Iterable[Row], kept: Collection[str] = ()) -> list[Row]:
    """Returns the first row of each model, with the files that the user already has or that are `kept`."""
    families = set()
    listed = []
    for row in rows:
        offer = row.offer
        is_the_users = row.is_current or offer.on_device or offer.arrived_bytes or offer.reference in kept
        if is_the_users or offer.family not in families:
            listed.append(row)
        families.add(offer.family)
    return listed


def in_their_places(earlier: Sequence[str], listed: Sequence[str], existing: Collection[str]) -> list[str]:
    """Returns the keys of the rows to list so that none moves: the earlier ones, and after them the new."""
    return list(dict.fromkeys([*(key for key in earlier if key in existing), *listed]))
