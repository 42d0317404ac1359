"""A kind's program for comparing what two files of one model predict for a text."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import Plan


class ChunkScore(NamedTuple):
    """The means over the scored tokens of one chunk of the text."""

    kl_divergence: float
    same_top_token: float  # a share


class Scorer(ABC):
    """A kind that can measure KL divergence has one as its `scorer`. `quality/divergence.py` runs it.

    The program first records the reference's predictions in a base file. It then reads that file once for
    each other model. A path in its arguments is the one that the program itself sees.
    """

    program: ClassVar[str]  # lies beside the kind's own
    chunk_tokens: ClassVar[int]  # The text is read in chunks of this length, each with no memory of the last.
    scored_tokens: ClassVar[int]  # of each chunk
    ignored_variables: ClassVar[tuple[str, ...]] = ()  # the beginnings of those that would change its work

    @abstractmethod
    def base_bytes(self, model: ModelProfile, chunks: int) -> int:
        """Returns the size of the base file."""

    @abstractmethod
    def working_bytes(self, model: ModelProfile) -> int:
        """Returns the memory that it takes beyond an engine with one user and a context of one chunk."""

    @abstractmethod
    def recording(self, plan: Plan, model: str, text: str, base: str, most_chunks: int) -> Sequence[str]:
        """Returns the arguments with which it writes the base file."""

    @abstractmethod
    def comparing(self, plan: Plan, model: str, base: str) -> Sequence[str]:
        """Returns the arguments with which it sets a model against the base file."""

    @abstractmethod
    def environment(self, plan: Plan) -> Mapping[str, str]:
        """Returns the variables that it is started with."""

    @abstractmethod
    def ends_chunk(self, line: str) -> bool:
        """Returns whether a line of its output says that one more chunk is done."""

    @abstractmethod
    def planned_chunks(self, base: Path) -> int | None:
        """Returns how many chunks a base file is meant to hold, or None if the text was not read yet."""

    @abstractmethod
    def scores(self, lines: Sequence[str]) -> list[ChunkScore]:
        """Returns each chunk's score, from the output of a comparison."""

    @abstractmethod
    def program_in_image(self, image: str) -> str:
        """Returns the name or the path by which a container of this image starts the program."""

    @abstractmethod
    def how_to_get(self, image: str) -> str:
        """Returns advice for a user whose engine, or whose image if there is one, lacks the program."""
