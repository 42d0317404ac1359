"""A job is what a worker carries to its end by itself: a run, a series of runs, serving or a search."""

import re
import secrets
from pathlib import PurePosixPath

from msgspec import Struct

from edge_tuner.schema.project.project import Project

_PHRASES = {"series": "a series of runs of", "serving": "the serving of"}


def new_id() -> str:
    """Returns an id for a job or a client."""
    return secrets.token_hex(8)


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{16}", text) is not None


class OpenJob(Struct, frozen=True, kw_only=True):
    """What a client is told of a job, whoever started it."""

    id: str
    kind: str  # "run", "series", "serving", or the name of a search
    project: Project
    started: str  # in ISO 8601
    runs: int  # how many it is to make, or 0 for a search, whose runs are trials

    @property
    def description(self) -> str:
        """Names the job inside a sentence, as in "a run of qwen3.gguf"."""
        subject = ", ".join(self.project.services) or PurePosixPath(self.project.model).name
        phrase = _PHRASES.get(self.kind, f"a {self.kind} of")
        return f"{phrase} {subject or 'attached engines'}"


class JobPosition(Struct):
    """How much of a job a client has had. The worker goes on from here after a reconnect."""

    job: str
    run: int = 0  # the number of the first run whose end it has not had
    lines: dict[str, dict[str, int]] = {}  # of that run, by service and then by the name of the file
