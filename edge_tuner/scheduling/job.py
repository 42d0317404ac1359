"""A request inside a simulated engine, and a stretch of work on several."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from edge_tuner.schema.plan.speeds import StepCost


@dataclass(eq=False, slots=True)
class Job:
    """A request inside a simulated engine. A prediction or the server makes it for a scheduler."""

    prompt_tokens: int
    output_tokens: int
    # One key for each whole block of its tokens, standing for everything up to that block's end.
    prefix_keys: Sequence[Hashable] = ()
    template_tokens: int = 0  # that come before the prompt, and are attended to but never computed
    part_ends: Sequence[int] = ()  # where in its output each sentence ends, if it is to be spoken
    generated: int = 0
    delivered: int = 0  # the tokens, or the frames of audio, that have left the engine
    computed: int = 0
    shared_blocks: int = 0  # its first blocks, which are in the prefix cache
    blocks: int = 0

    @property
    def pending(self) -> int:
        """Returns how many tokens must be computed before the next one is generated."""
        return self.prompt_tokens + self.generated - self.computed

    @property
    def finished(self) -> bool:
        return self.generated >= self.output_tokens

    def compute(self, tokens: int, repeats: int = 1) -> bool:
        """Counts `repeats` steps of this many tokens as done, and returns whether they generated anything."""
        self.computed += tokens * repeats
        if self.computed < self.prompt_tokens + self.generated:
            return False
        self.generated += repeats
        return True


def chained_keys(blocks: Iterable[Hashable]) -> list[int]:
    """Returns the `prefix_keys` of these blocks: a hash of each one together with all before it."""
    return list(accumulate(blocks, lambda before, block: hash((before, block)), initial=0))[1:]


Step = dict[Job, int]  # the tokens that each job computes


@dataclass(slots=True)
class Stride:
    """One step, or the same decode step several times over. A scheduler makes it, and the device times it.

    Its times are those of a stage that has no busy neighbour.
    """

    step: Step
    first_s: float
    growth_s: float = 0.0  # each repeat attends to one more token of each job
    repeats: int = 1
    passes: Sequence[Step] = ()  # over the weights, which together make the step

    @classmethod
    def of(cls, step: Step, cost: StepCost, repeats: int = 1, passes: Sequence[Step] = ()) -> "Stride":
        """Returns the stride of a step, which takes one pass unless `passes` are given."""
        passes = passes or (step,)
        first_s = cost.sequence_s * len(step)
        token_pair_s = cost.decode_pair_s
        in_earlier_passes: dict[Job, int] = {}  # of the jobs that need more than one token
        for one_pass in passes:
            first_s += cost.time_s(sum(one_pass.values()))
            for job, tokens in one_pass.items():
                if tokens == 1 == step[job]:  # as nearly all are, so this is kept short
                    first_s += token_pair_s * (job.template_tokens + job.computed + 0.5)
                    continue
                earlier = in_earlier_passes.get(job, 0)
                in_earlier_passes[job] = earlier + tokens
                attended = job.template_tokens + job.computed + earlier + tokens / 2
                first_s += cost.pair_s(tokens) * tokens * attended
        return cls(step, first_s, cost.decode_pair_s * len(step), repeats, passes)

    def time_s(self, repeats: int) -> float:
        """Returns how long its first `repeats` steps take."""
        return repeats * (self.first_s + self.growth_s * (repeats - 1) / 2)

    def cut(self, left_s: float) -> float:
        """Drops the steps after the one that is under way, and returns how much of that one is left."""
        done_s = self.time_s(self.repeats) - left_s
        self.repeats = 1 + bisect_left(range(1, self.repeats), done_s, key=self.time_s)
        return max(0, self.time_s(self.repeats) - done_s)
