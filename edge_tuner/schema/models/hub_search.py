"""A search of Hugging Face: what is asked, and how a page of it ends."""

from enum import Enum

from msgspec import Struct

from edge_tuner.schema.models.offer import ModelOffer, Skipped
from edge_tuner.schema.plan.model import CHAT


class HubQuery(Struct, frozen=True):
    text: str  # words, a repository's id or its address. A quantization among them picks the files.
    task: str = CHAT
    formats: tuple[str, ...] = ()  # of weight files; empty for any
    page: str = ""  # the `next_page` of an earlier result


class Obstacle(Enum):
    NO_NETWORK = "no network"
    RATE_LIMIT = "rate limit"
    REFUSED = "refused"  # any other answer that is no list of models


class HubTrouble(Struct, frozen=True):
    """Why a search could not be finished."""

    obstacle: Obstacle
    message: str  # says what happened and what to do
    retry_after_s: int = 0  # for a rate limit


class HubResult(Struct, frozen=True, kw_only=True):
    """One page of a search. With trouble, it holds what was read before, or is remembered."""

    offers: tuple[ModelOffer, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    next_page: str = ""  # empty after the last page
    trouble: HubTrouble | None = None
