"""Steps as vLLM forms them.

Each spends a token budget on running requests and then on waiting ones, with chunked prefill,
KV blocks, prefix reuse with LRU eviction, and preemption by recompute.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from msgspec.structs import replace

from edge_tuner.kinds.vllm.batch import batch_tokens
from edge_tuner.kinds.vllm.cache_layout import cache_layout
from edge_tuner.scheduling.batches import Batches
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, Step
from edge_tuner.scheduling.scheduler import BatchOutline
from edge_tuner.schema.plan.plan import Plan


def with_paged_cache(plan: Plan, engine: SimulatedEngine) -> SimulatedEngine:
    """Gives a simulated engine vLLM's batch budget, and a cache that holds as many users as the real one.

    The simulation has one group of layers, in which every token takes the same room.
    """
    stage = plan.first_stage
    length = engine.context_tokens
    layout = cache_layout(plan.device, plan.model, stage)
    # No prompt fills a block of the whole context, so none is reused.
    block_tokens = length if layout and not layout.reuses_prefixes else engine.block_tokens
    users_held = engine.kv_tokens / length if engine.kv_tokens else engine.max_running
    blocks_per_user = -(-length // block_tokens)
    return replace(
        engine,
        blocks=round(users_held * blocks_per_user),
        block_tokens=block_tokens,
        reused_tokens=block_tokens,
        batch_tokens=batch_tokens(plan.device, stage),
    )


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
        self.empty -= count
        while self.empty < 0:
            self.evictable.popitem(last=False)
            self.empty += 1

    def use(self, key: Hashable) -> None:
        self.evictable.pop(key, None)
        self.users[key] = self.users.get(key, 0) + 1

    def release(self, key: Hashable) -> None:
        self.users[key] -= 1
        if not self.users[key]:
            del self.users[key]
            self.evictable[key] = None


class PagedBatches(Batches):
    def __init__(self, *, blocks: int, block_tokens: int, max_running: int, batch_tokens: int) -> None:
        super().__init__(block_tokens=block_tokens, max_running=max_running, batch_tokens=batch_tokens)
        self._total_blocks = blocks
        self._blocks = _Blocks(blocks)
        self._preempted = False  # by the last step

    @classmethod
    def of(cls, engine: SimulatedEngine) -> "PagedBatches":
        return cls(
            blocks=engine.blocks,
            block_tokens=engine.block_tokens,
            max_running=engine.max_running,
            batch_tokens=engine.batch_tokens,
        )

    @property
    def kv_usage(self) -> float:
        return 1 - self._blocks.free / max(1, self._total_blocks)

    def outline(self) -> BatchOutline:
        return BatchOutline(cache_tokens=self._total_blocks * self._block_tokens)

    def add(self, job: Job) -> None:
        if self._blocks_for(job.prompt_tokens + job.output_tokens - 1) > self._total_blocks:
            raise ValueError("The request is larger than the whole KV cache.")
        super().add(job)

    def schedule(self) -> Step:
        step: dict[Job, int] = {}
        budget = self._batch_tokens
        block_tokens = self._block_tokens
        self._preempted = False
        for job in self.running:  # Preempting shortens it only at its end, which is then never reached.
            if not budget:
                break
            tokens = job.prompt_tokens + job.generated - job.computed  # `job.pending`, without its call
            if tokens > budget:
                tokens = budget
            if job.computed + tokens <= job.blocks * block_tokens or self._make_room(job, tokens):
                step[job] = tokens
                budget -= tokens
        while budget and self.waiting and len(self.running) < self._max_running and not self._preempted:
            job = self.waiting[0]
            if not (tokens := self._admit(job, budget)):
                break
            self.running.append(self.waiting.popleft())
            step[job] = tokens
            budget -= tokens
        return step

    def steady_steps(self, step: Step) -> int:
        steps = 1 if self._preempted else super().steady_steps(step)
        if steps == 1 or self._blocks.free >= len(step) * self._blocks_for(steps):
            return steps
        while steps > 1 and self._blocks.free < sum(
            self._blocks_for(job.computed + steps) - job.blocks for job in step
        ):
            steps //= 2
        return steps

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
            self._preempted = True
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
        job.computed = reused
        job.shared_blocks = len(hits)
        job.blocks = len(hits) + needed
        self.prefix_hit_tokens += reused
        return tokens

    def _note_growth(self, step: Step) -> None:
        block_tokens = self._block_tokens
        grown = 0  # blocks that a run of steady steps has filled, and that are yet to be taken
        for job in step:  # One that was aborted has nothing computed.
            if job.computed > job.blocks * block_tokens:
                blocks = -(-job.computed // block_tokens)
                grown += blocks - job.blocks
                job.blocks = blocks
            if job.prefix_keys:
                self._blocks.take(grown)
                grown = 0
                self._share_blocks(job)
        self._blocks.take(grown)

    def _share_blocks(self, job: Job) -> None:
        """Puts the whole blocks that a job has newly computed into the prefix cache."""
        for key in job.prefix_keys[job.shared_blocks : job.computed // self._block_tokens]:
            if self._blocks.holds(key):  # two jobs computed it at once, and one copy is enough
                self._blocks.empty += 1
            self._blocks.use(key)
            job.shared_blocks += 1

    def _evict(self, job: Job) -> None:
        self.running.remove(job)
        for key in reversed(job.prefix_keys[: job.shared_blocks]):  # so that a prefix loses its tail first
            self._blocks.release(key)
        self._blocks.empty += job.blocks - job.shared_blocks
        job.computed = job.shared_blocks = job.blocks = 0
