"""Speculative decoding: an engine guesses several tokens ahead, and checks them all in one step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from edge_tuner.schema.plan.engine_report import EngineReport


class SpeculationFlags(ABC):
    """How one kind is told to speculate. A kind that can has one as its `speculation`.

    The flags go before the user's extra flags, so a draft model is sized, sent and mounted as theirs are.
    """

    vocabulary_slack: ClassVar[int] = 0  # by how many entries a draft's vocabulary may differ

    @abstractmethod
    def for_ngram(self) -> tuple[str, ...]:
        """Returns the flags with which the engine guesses from the text so far."""

    @abstractmethod
    def for_draft(self, draft: str, report: EngineReport) -> tuple[str, ...]:
        """Returns the flags with which the engine has this model guess."""

    @abstractmethod
    def is_on_in(self, flags: Sequence[str]) -> bool:
        """Returns whether these flags make the engine speculate, in any way."""

    @abstractmethod
    def is_own(self, flag: str, value: str) -> bool:
        """Returns whether `for_ngram` or `for_draft` could have given this pair, which needs no consent."""
