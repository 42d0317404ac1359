"""Steps as an engine with slots forms them.

Each request has a slot with a whole context, which keeps its last prompt. Prompts that are pushed out
of their slot go to a cache in RAM, if there is one. A step takes every decode, and then prompts.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import ClassVar, NamedTuple

from edge_tuner.scheduling.batches import Batches
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, Step
from edge_tuner.scheduling.scheduler import BatchOutline

COMPARED_TOKENS = 16  # real engines compare prompts token by token, and blocks of this size are near enough


class _KeptPrompt(NamedTuple):
    """The tokens that a free slot, or the cache, still has from an earlier job."""

    keys: Sequence[Hashable] = ()
    tokens: int = 0

    def common_blocks(self, job: Job) -> int:
        """Returns how many of a job's first blocks are the same as these."""
        pairs = zip(self.keys, job.prefix_keys, strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


class SlotBatches(Batches):
    """Forms steps from a fixed number of slots. A kind whose engine works that way makes or extends it."""

    kv_usage = None
    least_similarity: ClassVar[float] = 0.1  # the share of a prompt that a slot must hold to be preferred

    def __init__(
        self,
        *,
        cache_tokens: int,
        block_tokens: int,
        max_running: int,
        batch_tokens: int,
        pass_tokens: int = 0,
    ) -> None:
        super().__init__(block_tokens=block_tokens, max_running=max_running, batch_tokens=batch_tokens)
        self._cache_tokens = cache_tokens
        self._pass_tokens = pass_tokens or batch_tokens
        # By their numbers. The least recently used comes first, as it does in the cache.
        self._free_slots = dict.fromkeys(reversed(range(max_running)), _KeptPrompt())
        self._slot_of: dict[Job, int] = {}
        self._cache: deque[_KeptPrompt] = deque()
        self._cached_tokens = 0

    @classmethod
    def of(cls, engine: SimulatedEngine) -> "SlotBatches":
        return cls(
            cache_tokens=engine.prompt_cache_tokens,
            block_tokens=engine.block_tokens,
            max_running=engine.max_running,
            batch_tokens=engine.batch_tokens,
            pass_tokens=engine.pass_tokens,
        )

    def outline(self) -> BatchOutline:
        return BatchOutline(self._pass_tokens, self._cache_tokens, self.least_similarity)

    def schedule(self) -> Step:
        while self.waiting and self._free_slots:
            self._admit(self.waiting.popleft())
        return self.fill_step()

    def fill_step(self) -> Step:
        """Shares one step out among the running jobs, slot by slot, those that are generating first."""
        step = {}
        budget = self._batch_tokens
        for job in sorted(self.running, key=lambda job: (not job.generated, self._slot_of[job])):
            if budget:
                step[job] = min(job.pending, budget)
                budget -= step[job]
        return step

    def passes(self, step: Step) -> list[Step]:
        """A pass takes equally many tokens from each of its jobs, and only from slots that follow each other.

        So a gap among the busy slots costs a further pass, and so does each length of prompt.
        """
        left = dict(step)
        passes: list[Step] = []
        while left:
            together: list[Job] = []
            for job in left:
                if not together or self._slot_of[job] == self._slot_of[together[-1]] + 1:
                    together.append(job)
            tokens = min(max(1, self._pass_tokens // len(together)), *(left[job] for job in together))
            passes.append(dict.fromkeys(together, tokens))
            for job in together:
                left[job] -= tokens
                if not left[job]:
                    del left[job]
        return passes

    def _slot_for(self, job: Job) -> int:
        """Returns the first free slot that has most of the prompt, or else the least recently used."""
        kept_blocks = {
            number: kept.common_blocks(job) if job.prefix_keys else 0
            for number, kept in self._free_slots.items()
        }
        best = max(sorted(kept_blocks), key=kept_blocks.__getitem__)
        kept_tokens = job.template_tokens + kept_blocks[best] * self._block_tokens
        is_similar = kept_tokens > self.least_similarity * (job.template_tokens + job.prompt_tokens)
        return best if is_similar else next(iter(self._free_slots))

    def _admit(self, job: Job) -> None:
        """Gives a job a slot, and skips the tokens that are kept."""
        self._slot_of[job] = self._slot_for(job)
        slot = self._free_slots.pop(self._slot_of[job])
        known = (slot, *self._cache) if job.prefix_keys else (slot,)
        blocks = max(kept.common_blocks(job) for kept in known)
        if slot.common_blocks(job) < len(slot.keys) or not slot.keys:
            self._move_to_cache(slot)
        job.computed = min(job.prompt_tokens - 1, blocks * self._block_tokens)
        self.prefix_query_tokens += job.prompt_tokens
        self.prefix_hit_tokens += job.computed
        self.running.append(job)

    def _move_to_cache(self, kept: _KeptPrompt) -> None:
        if 0 < kept.tokens <= self._cache_tokens:
            self._cache.append(kept)
            self._cached_tokens += kept.tokens
        while self._cached_tokens > self._cache_tokens:
            self._cached_tokens -= self._cache.popleft().tokens

    def _evict(self, job: Job) -> None:
        self.running.remove(job)
        kept_keys = job.prefix_keys[: job.computed // self._block_tokens]
        self._free_slots[self._slot_of.pop(job)] = _KeptPrompt(kept_keys, job.computed)
