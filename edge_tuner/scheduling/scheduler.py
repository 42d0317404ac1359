"""What every scheduler provides. Its lanes work at the same time, each on one stride."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, Stride
from edge_tuner.schema.run.records import EngineReading


class BatchOutline(NamedTuple):
    """What a quick replay must know of a scheduler that works on one continuous batch."""

    pass_tokens: int = 0  # the most in a pass that takes equally many from each job; 0 if a step is one pass
    cache_tokens: int = 0  # of earlier prompts, beyond the last one of each slot
    least_similarity: float = 0  # the share of a prompt that a slot must hold to be preferred


class Scheduler(ABC):
    """Decides what one simulated engine works on next.

    A kind or a what-if makes it. The simulated device asks each idle lane for a stride, and says when that
    stride has ended.
    """

    lane_stages: ClassVar[tuple[int, ...]] = (0,)  # the stage whose cores each lane runs on

    def __init__(self, engine: SimulatedEngine, *, jump: bool) -> None:
        self._engine = engine
        self._jump = jump  # whether a stride may repeat a decode step
        self.wake_s = math.inf  # when an idle lane wants to be asked again

    @abstractmethod
    def add(self, job: Job, now: float) -> None:
        """Takes a new job. Raises ValueError if it could never run."""

    @abstractmethod
    def abort(self, job: Job) -> None:
        """Drops a job, and does nothing if the job has ended."""

    @abstractmethod
    def begin(self, lane: int, now: float) -> Stride | None:
        """Returns an idle lane's next stride, or None if it has nothing to do."""

    @abstractmethod
    def end(self, lane: int, stride: Stride, now: float) -> list[Job]:
        """Counts a stride as done, and returns the jobs that have delivered more."""

    @abstractmethod
    def reading(self) -> EngineReading:
        """Returns what the engine's metrics would say now."""

    def outline(self) -> BatchOutline | None:
        """Returns None unless a quick replay can stand in for this scheduler."""
        return None


def delivered(jobs: list[Job]) -> list[Job]:
    """Marks all that these jobs have generated as delivered, as text is, and returns them."""
    for job in jobs:
        job.delivered = job.generated
    return jobs
