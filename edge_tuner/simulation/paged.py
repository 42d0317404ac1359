"""A scheduler of vLLM's shape, with no clock: ask it for a step, and tell it when the step is done.

Each step spends a token budget on running requests and then on waiting ones, with chunked prefill,
KV blocks, prefix reuse with LRU eviction, and preemption by recompute.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Job:
    prompt_tokens: int
    output_tokens: int
    # One key for each whole block of the prompt, standing for everything up to that block's end.
    prefix_keys: Sequence[Hashable] = ()
    generated: int = 0
    computed: int = 0
    shared_blocks: int = 0  # its first blocks, which are in the prefix cache
    blocks: int = 0

    @property
    def pending(self) -> int:
        return self.prompt_tokens + self.generated - self.computed

    @property
    def finished(self) -> bool:
        return self.generated >= self.output_tokens


@dataclass
class _Blocks:
    """Blocks are counted, not numbered. One that holds a prompt's prefix is known by its key."""

    empty: int
    users: dict[Hashable, int] = field(default_factory=dict)
    evictable: OrderedDict[Hashable, None] = field(default_factory=OrderedDict)  # least recently used first

    @property
    def free(self) -> int:
        return self.empty + len(self.evictable)

    def holds(self, key: Hashable) -> bool:
        return key in self.users or key in self.evictable

    def take(self, count: int) -> None:
        for _ in range(count - self.empty):
            self.evictable.popitem(last=False)
        self.empty = max(0, self.empty - count)

    def use(self, key: Hashable) -> None:
        self.evictable.pop(key, None)
        self.users[key] = self.users.get(key, 0) + 1

    def release(self, key: Hashable) -> None:
        self.users[key] -= 1
        if not self.users[key]:
            del self.users[key]
            self.evictable[key] = None


class PagedScheduler:
    def __init__(self, *, blocks: int, block_tokens: int, max_running: int, batch_tokens: int) -> None:
        self._total_blocks = blocks
        self._blocks = _Blocks(blocks)
        self._block_tokens = block_tokens
        self._max_running = max_running
        self._batch_tokens = batch_tokens
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self.preemptions = 0
        self.prefix_hit_tokens = 0
        self.prefix_query_tokens = 0

    @property
    def used_blocks(self) -> int:
        return self._total_blocks - self._blocks.free

    def add(self, job: Job) -> None:
        if self._blocks_for(job.prompt_tokens + job.output_tokens - 1) > self._total_blocks:
            raise ValueError("The request is larger than the whole KV cache.")
        self.waiting.append(job)

    def abort(self, job: Job) -> None:
        if job in self.running:
            self._evict(job)
        elif job in self.waiting:
            self.waiting.remove(job)

    def schedule(self) -> dict[Job, int]:
        """The tokens that each job computes in the next step. Empty when there is nothing to do."""
        step: dict[Job, int] = {}
        budget, preemptions = self._batch_tokens, self.preemptions
        for job in list(self.running):
            if budget and job in self.running and self._make_room(job, tokens := min(job.pending, budget)):
                step[job] = tokens
                budget -= tokens
        while (
            budget
            and self.waiting
            and len(self.running) < self._max_running
            and preemptions == self.preemptions
        ):
            job = self.waiting[0]
            if not (tokens := self._admit(job, budget)):
                break
            self.running.append(self.waiting.popleft())
            step[job] = tokens
            budget -= tokens
        return step

    def complete(self, step: dict[Job, int]) -> list[Job]:
        """Returns the jobs that produced a token."""
        produced = []
        for job, tokens in step.items():
            if job not in self.running:  # aborted while the step ran
                continue
            job.computed += tokens
            self._share_prefix(job)
            if not job.pending:
                job.generated += 1
                produced.append(job)
                if job.finished:
                    self._evict(job)
        return produced

    def _blocks_for(self, tokens: int) -> int:
        return -(-tokens // self._block_tokens)

    def _make_room(self, job: Job, tokens: int) -> bool:
        """Preempts the newest jobs until this one can grow. False if it is preempted itself."""
        needed = self._blocks_for(job.computed + tokens) - job.blocks
        while needed > self._blocks.free:
            newest = self.running[-1]
            self._evict(newest)
            self.waiting.appendleft(newest)
            self.preemptions += 1
            if newest is job:
                return False
        self._blocks.take(needed)
        job.blocks += needed
        return True

    def _admit(self, job: Job, budget: int) -> int:
        hits = []
        for key in job.prefix_keys[: (job.pending - 1) // self._block_tokens]:  # one token is always computed
            if not self._blocks.holds(key):
                break
            hits.append(key)
        reused = len(hits) * self._block_tokens
        tokens = min(job.pending - reused, budget)
        needed = self._blocks_for(tokens)
        if needed + sum(key in self._blocks.evictable for key in hits) > self._blocks.free:
            return 0
        for key in hits:
            self._blocks.use(key)
        self._blocks.take(needed)
        self.prefix_query_tokens += job.pending
        job.computed, job.shared_blocks, job.blocks = reused, len(hits), len(hits) + needed
        self.prefix_hit_tokens += reused
        return tokens

    def _share_prefix(self, job: Job) -> None:
        for key in job.prefix_keys[job.shared_blocks : job.computed // self._block_tokens]:
            self._blocks.empty += self._blocks.holds(key)  # two jobs computed it at once; one copy is enough
            self._blocks.use(key)
            job.shared_blocks += 1

    def _evict(self, job: Job) -> None:
        self.running.remove(job)
        for key in reversed(job.prefix_keys[: job.shared_blocks]):  # so that a prefix loses its tail first
            self._blocks.release(key)
        self._blocks.empty += job.blocks - job.shared_blocks
        job.computed = job.shared_blocks = job.blocks = 0
