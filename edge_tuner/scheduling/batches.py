"""How an engine forms its steps. It has no clock: ask it for a step, and tell it when that is done."""

import sys
from abc import ABC, abstractmethod
from collections import deque

from edge_tuner.scheduling.job import Job, Step
from edge_tuner.scheduling.scheduler import BatchOutline


class Batches(ABC):
    """Forms the steps of one engine. A kind has a subclass, which `BatchingScheduler` asks for each step."""

    def __init__(self, *, block_tokens: int, max_running: int, batch_tokens: int) -> None:
        self._block_tokens = block_tokens
        self._max_running = max_running
        self._batch_tokens = batch_tokens
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self.preemptions = 0
        self.prefix_hit_tokens = 0
        self.prefix_query_tokens = 0

    @property
    @abstractmethod
    def kv_usage(self) -> float | None:
        """Returns the share of the KV cache that is in use, or None if the real engine does not tell it."""

    @abstractmethod
    def schedule(self) -> Step:
        """Returns the next step, which is empty when there is nothing to do."""

    @abstractmethod
    def _evict(self, job: Job) -> None:
        """Takes a job out of the running ones, and frees what it held."""

    def outline(self) -> BatchOutline | None:
        """Returns None unless a quick replay can stand in for these steps."""
        return None

    def add(self, job: Job) -> None:
        self.waiting.append(job)

    def abort(self, job: Job) -> None:
        if job in self.running:
            self._evict(job)
        elif job in self.waiting:
            self.waiting.remove(job)

    def passes(self, step: Step) -> list[Step]:
        """Returns each pass over the weights that the step takes."""
        return [step]

    def steady_steps(self, step: Step) -> int:
        """Returns how often the step just scheduled would come in a row, if no job were added."""
        return steady_steps(step)

    def complete(self, step: Step, repeats: int = 1) -> list[Job]:
        """Counts a step as done that many times, and returns the jobs that generated something."""
        running = set(self.running)
        produced = []
        finished = []
        for job, tokens in step.items():
            if job not in running:  # It was aborted while the step ran.
                continue
            # This is `Job.compute`, written out, since a simulation spends most of its time here.
            job.computed += tokens * repeats
            if job.computed >= job.prompt_tokens + job.generated:
                job.generated += repeats
                produced.append(job)
                if job.generated >= job.output_tokens:
                    finished.append(job)
        self._note_growth(step)
        for job in finished:
            self._evict(job)
        return produced

    def _note_growth(self, step: Step) -> None:  # noqa: B027 (most have nothing to note)
        """Lets a subclass react after more of a step's jobs has been computed."""


def steady_steps(step: Step) -> int:
    """Returns how many steps it takes until a job ends if all of them decode, and otherwise 1."""
    fewest = sys.maxsize
    for job in reversed(step):  # A job that is still at its prompt is usually the last.
        generated = job.generated
        if not generated or job.prompt_tokens + generated - job.computed > 1:
            return 1
        if job.output_tokens - generated < fewest:
            fewest = job.output_tokens - generated
    return fewest
