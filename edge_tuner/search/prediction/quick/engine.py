"""One engine of a quick replay: a continuous batch in a fixed number of slots."""

import math
from collections import deque
from functools import cache

from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.scheduler import BatchOutline
from edge_tuner.search.prediction.quick.traffic import PreparedTraffic


class StepTimes:
    """What an engine's steps take. Each shape of step is priced once, for all replays on one plan."""

    def __init__(self, engine: SimulatedEngine, outline: BatchOutline) -> None:
        self.engine = engine
        self.outline = outline
        self.cost = engine.cost
        self.pass_s = cache(engine.cost.time_s)
        self.prompt_step_s = cache(self._prompt_step_s)
        self.decode_step_s = cache(self._decode_step_s)

    def _prompt_step_s(self, *job_tokens: int) -> float:
        """Returns the time, without attention, of a step in which jobs compute these many tokens."""
        seconds = self.cost.sequence_s * len(job_tokens)
        if not self.outline.pass_tokens:
            return seconds + self.pass_s(sum(job_tokens))
        done = 0
        for position, tokens in enumerate(sorted(job_tokens)):
            jobs = len(job_tokens) - position
            most_each = max(1, self.outline.pass_tokens // jobs)
            whole_passes, rest = divmod(tokens - done, most_each)
            if whole_passes:
                seconds += whole_passes * self.pass_s(jobs * most_each)
            if rest:
                seconds += self.pass_s(jobs * rest)
            done = tokens
        return seconds

    def _decode_step_s(self, busy_slots: int) -> float:
        """Returns the same for a step that only generates. `busy_slots` has a bit for each slot."""
        jobs = busy_slots.bit_count()
        passes = map(len, f"{busy_slots:b}".replace("0", " ").split()) if self.outline.pass_tokens else [jobs]
        return self.cost.sequence_s * jobs + sum(map(self.pass_s, passes))


class OpenRequest:
    """A request that an engine has taken and not finished."""

    __slots__ = (
        "arrival_s",
        "attended",
        "first_s",
        "index",
        "slot",
        "step_tokens",
        "to_compute",
        "to_generate",
    )

    index: int
    arrival_s: float
    first_s: float
    slot: int
    attended: int  # the tokens that it has in the cache
    to_compute: int  # of its prompt
    to_generate: int
    step_tokens: int  # of its prompt, in the step that is under way


class QuickEngine:
    """Works in strides, as the full simulation does: one step with prompts, or a row of steps without.

    Its times are on the replay's work clock, which runs slower while several engines are busy.
    """

    def __init__(self, times: StepTimes, traffic: PreparedTraffic) -> None:
        self._times = times
        self._traffic = traffic
        self._waiting: deque[tuple[int, float]] = deque()
        self._running: list[OpenRequest] = []
        self._busy_slots = 0
        # The request that each free slot served last, if any. The least recently used slot comes first.
        self._free_slots: dict[int, int | None] = dict.fromkeys(reversed(range(times.engine.max_running)))
        self._cached: dict[int, int] = {}  # the tokens kept outside the slots, by request, oldest first
        self._cached_tokens = 0
        self._unfinished_prompts = 0
        self._began = 0.0
        self._repeats = 1
        self._first_step_s = 0.0
        self._growth_s = 0.0
        self.ends = math.inf  # of the stride that is under way

    @property
    def inflight(self) -> int:
        return len(self._waiting) + len(self._running)

    def add(self, index: int, arrival_s: float, clock: float) -> None:
        """Takes a request. If there is a slot for it, a row of steps ends with the one that is under way."""
        self._waiting.append((index, arrival_s))
        if not self._running:
            self._begin_stride(clock)
        elif self._free_slots and self._repeats > 1:
            begun_steps = int((clock - self._began) / self._first_step_s) + 1
            if begun_steps < self._repeats:
                self._repeat(begun_steps)
                self.ends = max(self.ends, clock)

    def end_stride(self, now_s: float) -> list[OpenRequest]:
        """Counts the stride as done, begins the next, and returns the requests that have ended."""
        ended = []
        repeats = self._repeats
        for request in self._running:
            if request.to_compute:
                request.attended += request.step_tokens
                request.to_compute -= request.step_tokens
                if request.to_compute:
                    continue
                request.first_s = now_s
                self._unfinished_prompts -= 1
            else:
                request.attended += repeats
            request.to_generate -= repeats
            if request.to_generate <= 0:
                ended.append(request)
        for request in ended:
            self._running.remove(request)
            self._busy_slots ^= 1 << request.slot
            self._free_slots[request.slot] = request.index
        self._begin_stride(self.ends)
        return ended

    def _begin_stride(self, clock: float) -> None:
        while self._waiting and self._free_slots:
            self._admit(*self._waiting.popleft())
        if not self._running:
            self.ends = math.inf
        elif self._unfinished_prompts:
            self._repeats = 1
            self.ends = clock + self._plan_prompt_step()
        else:
            self._begin_decoding(clock)

    def _plan_prompt_step(self) -> float:
        """Shares the step's budget among the prompts, in order of arrival, and returns the step's time."""
        cost = self._times.cost
        budget = self._times.engine.batch_tokens - len(self._running) + self._unfinished_prompts
        attention_s = 0.0
        job_tokens = []
        for request in self._running:
            if not request.to_compute:
                job_tokens.append(1)
                attention_s += cost.decode_pair_s * (request.attended + 0.5)
                continue
            tokens = request.step_tokens = request.to_compute if request.to_compute < budget else budget
            if tokens:
                budget -= tokens
                job_tokens.append(tokens)
                attention_s += cost.pair_s(tokens) * tokens * (request.attended + tokens / 2)
        return attention_s + self._times.prompt_step_s(*job_tokens)

    def _begin_decoding(self, clock: float) -> None:
        """Repeats one step until the first of the requests ends."""
        running = self._running
        attended = 0.5 * len(running)
        repeats = running[0].to_generate
        for request in running:
            attended += request.attended
            if request.to_generate < repeats:
                repeats = request.to_generate
        pair_s = self._times.cost.decode_pair_s
        self._began = clock
        self._first_step_s = self._times.decode_step_s(self._busy_slots) + pair_s * attended
        self._growth_s = pair_s * len(running)
        self._repeat(repeats)

    def _repeat(self, repeats: int) -> None:
        self._repeats = repeats
        self.ends = self._began + repeats * (self._first_step_s + self._growth_s * (repeats - 1) / 2)

    def _admit(self, index: int, arrival_s: float) -> None:
        job = self._traffic.jobs[index]
        if job.prefix_keys:
            slot, reused = self._slot_with_prefix(index)
        else:
            slot = min(self._free_slots) if self._is_similar(index, 0) else next(iter(self._free_slots))
            reused = 0
        del self._free_slots[slot]
        request = OpenRequest()
        request.index = index
        request.arrival_s = arrival_s
        request.slot = slot
        request.attended = job.template_tokens + reused
        request.to_compute = job.prompt_tokens - reused
        request.to_generate = job.output_tokens
        self._running.append(request)
        self._busy_slots |= 1 << slot
        self._unfinished_prompts += 1

    def _is_similar(self, index: int, kept_tokens: int) -> bool:
        """Returns whether a slot that has these tokens of a prompt is preferred to an older one."""
        job = self._traffic.jobs[index]
        least_tokens = self._times.outline.least_similarity * (job.template_tokens + job.prompt_tokens)
        return job.template_tokens + kept_tokens > least_tokens

    def _slot_with_prefix(self, index: int) -> tuple[int, int]:
        """Returns the slot for a request that may begin as an earlier one did, and the tokens to reuse."""
        reusable = self._traffic.reusable[index]
        slot = reused = -1
        for number, earlier in self._free_slots.items():
            kept = 0 if earlier is None else reusable[earlier]
            if kept > reused or (kept == reused and number < slot):
                slot = number
                reused = kept
        if not self._is_similar(index, reused):
            slot, earlier = next(iter(self._free_slots.items()))
            reused = 0 if earlier is None else reusable[earlier]
        if self._times.outline.cache_tokens:
            reused = max(reused, max(map(reusable.__getitem__, self._cached), default=0))
            self._keep_in_cache(index, reused)
        return slot, min(reused, self._traffic.jobs[index].prompt_tokens - 1)

    def _keep_in_cache(self, index: int, reused: int) -> None:
        """A request takes room only for the tokens that no earlier one has brought."""
        job = self._traffic.jobs[index]
        self._cached[index] = job.prompt_tokens + job.output_tokens - reused
        self._cached_tokens += self._cached[index]
        while self._cached_tokens > self._times.outline.cache_tokens:
            self._cached_tokens -= self._cached.pop(next(iter(self._cached)))
